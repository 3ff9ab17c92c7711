"""Summarizes a collection: its terms, title, location and matching term models."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from itertools import chain
from statistics import median
from typing import NamedTuple

import polars as pl

from hubbub.posts import PostKey, get_frame_keys, set_post_keys, set_title_post_key
from hubbub.services.clusterer.term_models import TermModel
from hubbub.services.clusterer.term_vectors import PRIOR_DOCUMENTS, extract_terms, join_text_fields
from hubbub.text import strip_markup
from hubbub.v1.collections_pb2 import Collection

IdfFunction = Callable[[Sequence[str]], list[float]]  # words' inverse document frequencies

MAX_SAMPLED_POSTS = 300  # sampled evenly from a large collection
MAX_SUMMARY_TERMS = 20
MAX_TITLE_LENGTH = 80


class MemberPost(NamedTuple):
    """A post as plain values. Most collections have one post, for which a frame is too slow."""

    key: PostKey
    user: int
    time: int
    lat: float
    lon: float
    lines: tuple[str, str, str]  # title, text and venue: the candidates for a collection's title
    full_text: str


def to_member_posts(posts: pl.DataFrame) -> list[MemberPost]:
    columns = (posts[name].to_list() for name in ("user", "time", "lat", "lon"))
    lines = posts.select("title", "text", "venue").rows()
    return list(map(MemberPost, get_frame_keys(posts), *columns, lines, join_text_fields(posts)))


def summarize_collection(
    posts: Sequence[MemberPost], get_idfs: IdfFunction, models: Sequence[TermModel]
) -> Collection:
    """Summarize one collection's time-ordered `posts`. The caller sets id, area and revision."""
    weights, location = _compute_top_terms(posts, get_idfs), _compute_median_location(posts)
    top_terms = list(weights)
    matched = [model for model in models if model.matches_collection(top_terms, location)]
    title, title_post_key = _select_title(_sample_posts(posts), weights)
    collection = Collection(
        title=title,
        terms=top_terms,
        types=[model.name for model in matched if model.kind == "type"],
        places=[model.name for model in matched if model.kind == "place"],
        users=len({post.user for post in posts}),
    )
    collection.start_time.seconds, collection.end_time.seconds = posts[0].time, posts[-1].time
    set_post_keys(collection, (post.key for post in posts))
    set_title_post_key(collection, title_post_key)
    if location:
        collection.lat, collection.lon = location
    return collection


def matches_all_models(
    posts: Sequence[MemberPost], get_idfs: IdfFunction, models: Sequence[TermModel]
) -> bool:
    """Return whether the summary of `posts` would list all `models`, without building it."""
    top_terms, location = list(_compute_top_terms(posts, get_idfs)), _compute_median_location(posts)
    return all(model.matches_collection(top_terms, location) for model in models)


def compute_idf(frequency: int, document_count: int) -> float:
    return max(math.log((document_count + PRIOR_DOCUMENTS + 1) / (frequency + 0.5)), 0)


def build_idf_function(posts: Sequence[MemberPost]) -> IdfFunction:
    texts = {post.full_text for post in posts}
    frequencies = Counter(chain.from_iterable(set(extract_terms(text)) for text in texts))
    get_idf = cache(lambda frequency: compute_idf(frequency, len(posts)))
    return lambda words: [get_idf(frequencies[word]) for word in words]


def _sample_posts(posts: Sequence[MemberPost]) -> Sequence[MemberPost]:
    return posts[:: math.ceil(len(posts) / MAX_SAMPLED_POSTS)]


def _compute_top_terms(posts: Sequence[MemberPost], get_idfs: IdfFunction) -> dict[str, float]:
    """Return the highest TF-IDF weights, in descending order, with equal weight per user.

    With over 2 users, a word needs at least 2.
    """
    sample = _sample_posts(posts)
    post_counts = Counter(post.user for post in sample)
    frequencies: defaultdict[str, float] = defaultdict(float)
    word_users: defaultdict[str, set[int]] = defaultdict(set)
    for post in sample:
        for word in set(extract_terms(post.full_text)):
            frequencies[word] += 1 / post_counts[post.user]
            word_users[word].add(post.user)
    min_users = 2 if len(post_counts) > 2 else 1
    words = [w for w, users in word_users.items() if len(users) >= min_users and not w.isdigit()]
    ranked = sorted(
        (-frequencies[word] * idf, word) for word, idf in zip(words, get_idfs(words), strict=True)
    )
    return {word: -negated_weight for negated_weight, word in ranked[:MAX_SUMMARY_TERMS]}


def _select_title(
    posts: Sequence[MemberPost], weights: Mapping[str, float]
) -> tuple[str, PostKey | None]:
    """Return the line with the highest length-normalized term weight, and its post key."""

    def score_line(line: str) -> float:
        words = extract_terms(line)
        return math.fsum(weights.get(word, 0) for word in set(words)) / math.sqrt(len(words) + 3)

    keys_by_line = {
        " ".join(line.split())[: 2 * MAX_TITLE_LENGTH]: post.key
        for field_lines in zip(*(post.lines for post in posts), strict=True)
        for line, post in zip(field_lines, posts, strict=True)
    }
    scores = {line: score_line(line) for line in keys_by_line if line}
    if not any(scores.values()):
        return ", ".join(list(weights)[:4]) or "Untitled", None
    best_line = max(scores, key=scores.__getitem__)
    line = strip_markup(best_line).removeprefix("RT : ")
    title = line if len(line) <= MAX_TITLE_LENGTH else line[: MAX_TITLE_LENGTH - 1] + "…"
    return title, keys_by_line[best_line]


def _compute_median_location(posts: Sequence[MemberPost]) -> tuple[float, float] | None:
    if not (points := [(post.lat, post.lon) for post in posts if not math.isnan(post.lat)]):
        return None
    lats, lons = zip(*points, strict=True)
    if max(lons) - min(lons) > 180:  # they straddle the antimeridian
        return median(lats), (median(lon % 360 for lon in lons) + 180) % 360 - 180
    return median(lats), median(lons)
