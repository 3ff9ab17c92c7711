"""Background word frequencies: in the area's past week, in given cells, and in recent posts."""

from collections import Counter, OrderedDict, defaultdict
from collections.abc import Callable, Hashable, Sequence
from functools import cached_property
from itertools import chain
from typing import Any, TypeVar

import numpy as np

from hubbub.arrays import Floats
from hubbub.authorless import is_authorless
from hubbub.cells import project_to_metres
from hubbub.events.kinds import match_categories
from hubbub.events.posts import Point, Post, get_first_posts
from hubbub.services.classifier.post_reader import (
    BACKGROUND_DAYS,
    EXCLUDED_RECENT_HOURS,
    PostReader,
)
from hubbub.text import fold_text
from hubbub.times import DAY, HOUR, MINUTE
from hubbub.v1.candidates_pb2 import Candidate

Value = TypeVar("Value")

PRIOR_CAPTIONS = 15  # pseudo-count of captions without the word, for small samples
MIN_WORD_FREQUENCY = 0.0002  # a floor, because acquaintances share rare words
MIN_CATEGORY_FREQUENCY = 0.005
MIN_TREND_DISTANCE_METRES = 1000
SAMPLE_INTERVAL_SECONDS = 5 * HOUR  # coprime with 24 hours, so every hour of the day is sampled
TREND_INTERVAL_SECONDS = 30 * MINUTE
BLOCK_DEGREES = 0.004
MAX_CACHED_SAMPLES = 600
MAX_UNUSED_SECONDS = DAY  # of event time; each key contains a time, so few are used for longer


class PostSample:
    """Posts that are tokenised lazily, only if a queried word occurs in them as a substring."""

    def __init__(self, posts: Sequence[Post]) -> None:
        self.posts = posts
        self.captioned = [post for post in posts if post.text]
        self._posts_by_word: dict[str, list[Post]] = {}

    @cached_property
    def _folded_text(self) -> str:
        # Folding each caption alone lets the ASCII ones skip Unicode normalization.
        return "\0".join(fold_text(post.text.replace("\0", " ")) for post in self.captioned)

    @cached_property
    def post_coordinates(self) -> Floats:
        return np.array([(post.lat, post.lon) for post in self.posts]).reshape(-1, 2)

    @cached_property
    def category_counts(self) -> Counter[str]:
        return Counter(name for post in self.captioned for name in match_categories(post.text))

    @cached_property
    def venue_counts(self) -> Counter[str]:
        return Counter(post.venue for post in self.posts)

    @cached_property
    def posts_by_user(self) -> dict[int, list[Post]]:
        grouped: dict[int, list[Post]] = {}
        for post in self.captioned:
            grouped.setdefault(post.user, []).append(post)
        return grouped

    def find_posts_with(self, word: str) -> list[Post]:
        if word not in self._posts_by_word:
            matches, row = {}, 0
            for prefix in self._folded_text.split(word)[:-1]:
                row += prefix.count("\0")
                matches[row] = self.captioned[row]
            self._posts_by_word[word] = [
                post for post in matches.values() if word in post.distinct_words
            ]
        return self._posts_by_word[word]


class AreaSample:
    """Counts over the area's latest posts at one time, using each user's first post."""

    def __init__(self, posts: Sequence[Post]) -> None:
        captioned = [post for post in get_first_posts(posts) if post.text]
        self.captions = [post.text for post in captioned]
        # A word counts once per block, so that past events do not inflate its frequency.
        words_by_block: dict[Point, set[str]] = defaultdict(set)
        for post in captioned:
            block = post.lat // BLOCK_DEGREES, post.lon // BLOCK_DEGREES
            words_by_block[block].update(post.distinct_words)
        self.word_counts = Counter(chain.from_iterable(words_by_block.values()))
        self.total_words = self.word_counts.total()

    @cached_property
    def category_counts(self) -> Counter[str]:
        return Counter(chain.from_iterable(map(match_categories, self.captions)))


class AreaStatistics:
    """The sums over several samples. A word's count is summed only when it is queried."""

    def __init__(self, samples: Sequence[AreaSample]) -> None:
        self._samples = samples
        self._word_counts: dict[str, int] = {}
        self.caption_count = sum(len(sample.captions) for sample in samples)
        self.total_words = sum(sample.total_words for sample in samples)

    def count_word(self, word: str) -> int:
        if word not in self._word_counts:
            self._word_counts[word] = sum(s.word_counts.get(word, 0) for s in self._samples)
        return self._word_counts[word]

    def count_category(self, category: str) -> int:
        return sum(sample.category_counts[category] for sample in self._samples)


class SampleCache:
    """An LRU cache. Each sample depends only on its key, so eviction changes no result."""

    def __init__(self) -> None:
        self._entries: OrderedDict[Hashable, tuple[int, Any]] = OrderedDict()  # with its last use

    def get_or_create(self, key: Hashable, tick: int, create: Callable[[], Value]) -> Value:
        _, value = self._entries.pop(key, None) or (tick, create())
        self._entries[key] = tick, value
        return value

    def evict_samples(self, tick: int) -> None:
        """Evict the samples beyond the limit, and those unused for `MAX_UNUSED_SECONDS`."""
        entries, min_tick = self._entries, tick - MAX_UNUSED_SECONDS
        while len(entries) > MAX_CACHED_SAMPLES or (
            entries and next(iter(entries.values()))[0] < min_tick
        ):
            entries.popitem(last=False)


class Background:
    """The background of one candidate at one tick. Posts are read lazily."""

    def __init__(self, candidate: Candidate, reader: PostReader, cache: SampleCache) -> None:
        self.candidate, self.reader, self.cache = candidate, reader, cache
        cache.evict_samples(candidate.tick_time)

    @cached_property
    def area_statistics(self) -> AreaStatistics:
        """The area's counts over the past week."""
        end = (
            (self.candidate.start_time - EXCLUDED_RECENT_HOURS * HOUR)
            // SAMPLE_INTERVAL_SECONDS
            * SAMPLE_INTERVAL_SECONDS
        )
        return self._get_or_create(("week", end), lambda: self._aggregate_week(end))

    @cached_property
    def words_per_caption(self) -> float:
        return (self.area_statistics.total_words + 5 * PRIOR_CAPTIONS) / (
            self.area_statistics.caption_count + PRIOR_CAPTIONS
        )

    def get_venue_frequency(self, venue: str) -> float:
        return (sum(cell.venue_counts[venue] for cell in self._cell_samples) + 1) / (
            len(self._post_coordinates) + 4
        )

    def get_area_frequency(self, word: str) -> float:
        return self._min_frequency + self.area_statistics.count_word(word) / (
            self.area_statistics.caption_count + PRIOR_CAPTIONS
        )

    def get_local_frequency(self, word: str) -> float:
        count = sum(len(cell.find_posts_with(word)) for cell in self._cell_samples)
        return self._min_frequency + count / (self._local_caption_count + PRIOR_CAPTIONS)

    def get_trend_frequency(self, word: str, point: Point) -> float:
        """Return the recent frequency of `word` far from `point`, as in rain or a broadcast."""
        matching = self._trend_sample.find_posts_with(word)
        distant_users = {
            post.user
            for post in matching
            if post.get_distance_to(point) > MIN_TREND_DISTANCE_METRES
        }
        return self._min_frequency + len(distant_users) / (
            len(self._trend_sample.posts_by_user) + PRIOR_CAPTIONS
        )

    def get_category_frequency(self, category: str) -> float:
        area_frequency = (self.area_statistics.count_category(category) + 1) / (
            self.area_statistics.caption_count + PRIOR_CAPTIONS
        )
        local_count = sum(cell.category_counts[category] for cell in self._cell_samples)
        return (
            max(area_frequency, local_count / (self._local_caption_count + PRIOR_CAPTIONS))
            + MIN_CATEGORY_FREQUENCY
        )

    def get_radius_probability(self, point: Point, radius: float, prior: float) -> float:
        """Return the fraction of background posts within `radius` of `point`, shrunk to `prior`."""
        distances = np.hypot(
            *project_to_metres(self._post_coordinates[:, 0], self._post_coordinates[:, 1], *point)
        )
        return (int(np.count_nonzero(distances <= radius)) + 4 * prior) / (len(distances) + 4)

    def get_user_history(self, user: int) -> list[Post]:
        if is_authorless(user):  # each row is its own reporter
            return []
        return [post for cell in self._cell_samples for post in cell.posts_by_user.get(user, ())]

    @cached_property
    def _min_frequency(self) -> float:
        return MIN_WORD_FREQUENCY + 0.5 / (self.area_statistics.caption_count + 50)

    @cached_property
    def _cell_samples(self) -> list[PostSample]:
        return [self._get_cell_sample(cell) for cell in self.candidate.cells]

    @cached_property
    def _local_caption_count(self) -> int:
        return sum(len(cell.captioned) for cell in self._cell_samples)

    @cached_property
    def _post_coordinates(self) -> Floats:
        return np.concatenate([cell.post_coordinates for cell in self._cell_samples])

    @cached_property
    def _trend_sample(self) -> PostSample:
        end = self.candidate.tick_time // TREND_INTERVAL_SECONDS * TREND_INTERVAL_SECONDS
        return self._get_or_create(
            ("trend", end),
            lambda: PostSample(self.reader.read_latest_posts(end, SAMPLE_INTERVAL_SECONDS)),
        )

    def _get_or_create(self, key: Hashable, create: Callable[[], Value]) -> Value:
        return self.cache.get_or_create(key, self.candidate.tick_time, create)

    def _get_cell_sample(self, cell: int) -> PostSample:
        end = (self.candidate.start_time - EXCLUDED_RECENT_HOURS * HOUR) // DAY * DAY
        return self._get_or_create(
            (cell, end), lambda: PostSample(self.reader.sample_cell_background(cell, end))
        )

    def _aggregate_week(self, end: int) -> AreaStatistics:
        sample_ends = range(end, end - BACKGROUND_DAYS * DAY, -SAMPLE_INTERVAL_SECONDS)
        return AreaStatistics(list(map(self._get_area_sample, sample_ends)))

    def _get_area_sample(self, end: int) -> AreaSample:
        return self._get_or_create(
            ("slice", end),
            lambda: AreaSample(self.reader.read_latest_posts(end, SAMPLE_INTERVAL_SECONDS)),
        )
