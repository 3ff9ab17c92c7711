"""Finds the terms that burst, and scores each burst as a wide event.

Evidence is measured as a margin: log10 units above the level at which chance alone would give one
report in `FALSE_BURST_DAYS`. A burst needs a temporal margin and a spatial one.
"""

from bisect import bisect_right
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import compress
from math import inf
from operator import attrgetter
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from hubbub.arrays import Floats
from hubbub.events.kinds import match_kinds
from hubbub.events.posts import Post, get_median_distance, get_median_point
from hubbub.services.classifier.wide import calibration, reporters, zones
from hubbub.services.classifier.wide.baseline import TermBaseline, compute_surprisal
from hubbub.services.classifier.wide.staff_batches import is_entered_in_sequence, is_incident
from hubbub.services.classifier.wide.terms import IndexedPost, find_term, get_type_term, hash_term
from hubbub.services.classifier.wide.window import PostWindow
from hubbub.times import HOUR, MINUTE

WINDOW_SECONDS = (15 * MINUTE, HOUR, 3 * HOUR)
MAX_WINDOW_SECONDS = WINDOW_SECONDS[-1]
MIN_BLOCKS = 6
FALSE_BURST_DAYS = 10
# About 100 circles for each of 100 bursts a day, over `FALSE_BURST_DAYS`.
MIN_CONCENTRATION = 5
# A large burst is significantly concentrated at any small bias, so the effect must be large too.
MIN_ODDS_RATIO = 5
MIN_ZONE_SHARE = 1 / 3  # of the reports in excess of the baseline
# Broadcasts and dialects are regional too, so a zone beyond this median distance needs more.
MAX_DISTRICT_METRES = 10_000
MIN_REGION_POST_SHARE = 0.2  # of the zone's posts
# These kinds can affect a whole area. Area-wide talk of any other kind is news from elsewhere.
AREA_WIDE_KINDS = frozenset({"earthquake", "storm", "flood", "outage", "pollution"})
MIN_AREA_POST_SHARE = 0.1
AREA_WIDE_MARGIN = 4  # the spatial margin of such a burst, which has no zone
MIN_EXCESS_RATIO = 5  # of a term to its baseline, at which 80% of its posts are on topic
# Until a day's routine is known, commuters and staff look like bursts. So one that is no incident
# needs this ratio to its baseline, and a request type does not qualify.
MIN_FIRST_DAY_EXCESS_RATIO = 15
MAX_BLOCK_SHARE = 0.1  # of a request type's usual rows, that one block is assumed to have
MIN_TYPE_SHARE = 0.2  # of a block's requests, for a type to be tested


@dataclass(frozen=True)
class Burst:
    term: str
    posts: list[IndexedPost]  # those of its zone, in order of tick
    reports: list[Post]  # the independent ones among them
    is_local: bool  # concentrated in a zone, rather than area-wide
    features: dict[str, float]

    @property
    def is_specific(self) -> bool:
        """Whether few of its posts are the term's everyday use."""
        expected_count = self.features["expected_reports"]
        return self.features["independent_reports"] >= MIN_EXCESS_RATIO * expected_count

    @property
    def probability(self) -> float:
        return calibration.compute_probability(get_margin(self.features))


def get_margin(features: Mapping[str, float]) -> float:
    return min(features["temporal_margin"], features["spatial_margin"])


class _TemporalTest(NamedTuple):
    """The usual count of a term in the ticks (`start`, `end`]."""

    start: int
    end: int
    mean: float
    variance: float
    threshold: float  # the surprisal of a zero margin

    def compute_margin(self, count: int) -> float:
        return float(compute_surprisal(count, self.mean, self.variance)) - self.threshold


class BurstScanner:
    def __init__(self, window: PostWindow, baseline: TermBaseline, min_probability: float) -> None:
        self.window, self.baseline = window, baseline
        self.min_margin = calibration.compute_min_margin(min_probability)

    def screen_terms(self, start: int, end: int) -> dict[int, list[int]]:
        """Return, by tick in (`start`, `end`], the hashes of the terms that may burst.

        It counts posts, an upper bound of independent reports. The highest margin comes first.
        """
        if self.window.count_posts(start - MAX_WINDOW_SECONDS, end) < MIN_BLOCKS:
            return {}
        hashes, ticks = self.window.find_frequent_terms(start, end, MIN_BLOCKS)
        if not len(hashes):
            return {}
        starts = ticks - np.array(WINDOW_SECONDS)[:, None]
        counts, post_counts = self.window.count_term_posts(hashes, starts, ticks)
        mean, variance = self.baseline.predict_counts(hashes, post_counts)
        is_high = (counts >= MIN_BLOCKS) & (counts > mean + 2 * np.sqrt(variance))
        surprisal = np.full(counts.shape, -inf)
        surprisal[is_high] = compute_surprisal(counts[is_high], mean[is_high], variance[is_high])
        margins = surprisal.max(axis=0) - self._compute_threshold(post_counts[-1])
        indices = np.flatnonzero(margins >= self.min_margin)
        hashes_by_tick: dict[int, list[int]] = {}
        for index in indices[np.argsort(-margins[indices], kind="stable")]:
            hashes_by_tick.setdefault(int(ticks[index]), []).append(int(hashes[index]))
        return hashes_by_tick

    def find_burst(self, term_hash: int, posts: list[IndexedPost], tick: int) -> Burst | None:
        """Return the most probable reportable burst among `posts`, which have the term."""
        if len(posts) < MIN_BLOCKS:
            return None
        starts = [tick - seconds for seconds in WINDOW_SECONDS]
        post_counts = [self.window.count_posts(start, tick) for start in starts]
        means, variances = self.baseline.predict_counts(term_hash, post_counts)
        threshold = float(self._compute_threshold(post_counts[-1]))
        first_indices = [bisect_right(posts, start, key=attrgetter("tick")) for start in starts]
        counts = [len(posts) - index for index in first_indices]
        max_margins = compute_surprisal(counts, means, variances) - threshold
        bursts = []
        for index, previous_count in enumerate([0, *counts[:-1]]):
            # A longer window with the same posts has a higher expectation.
            has_posts = counts[index] >= max(MIN_BLOCKS, previous_count + 1)
            if has_posts and max_margins[index] >= self.min_margin:
                test = _TemporalTest(starts[index], tick, means[index], variances[index], threshold)
                bursts.append(self._score_window(term_hash, posts[first_indices[index] :], test))
        return max(filter(None, bursts), key=lambda burst: burst.probability, default=None)

    def is_routine(self, posts: Sequence[Post], tick: int) -> bool:
        """Return whether the count of one block's authorless `posts` is usual for their types."""
        if is_incident(posts):
            return False
        keys, start = {post.key for post in posts}, max(posts[0].time, tick - MAX_WINDOW_SECONDS)
        recent = self.window.get_posts(start, tick)
        types = Counter(p.request_type for p in recent if p.request_type and p.post.key in keys)
        if not types:
            return False
        if not self.baseline.post_count:
            return True
        # A type that staff enter in batches has a high variance, so its batches are no surprise.
        min_count = min(MIN_TYPE_SHARE * types.total(), max(types.values()))
        counts = {hash_term(get_type_term(name)): n for name, n in types.items() if n >= min_count}
        mean, variance = (
            MAX_BLOCK_SHARE * moments.sum()
            for moments in self.baseline.predict_counts(list(counts), len(recent))
        )
        surprisal = compute_surprisal(sum(counts.values()), mean, variance)
        return bool(surprisal < self._compute_threshold(0))

    def _compute_threshold(self, max_window_post_count: ArrayLike) -> Floats:
        """Return the surprisal of a zero margin. Each use of a term is one test."""
        hourly_post_count = np.asarray(max_window_post_count) * HOUR / MAX_WINDOW_SECONDS
        return np.log10(FALSE_BURST_DAYS * self.baseline.count_daily_terms(hourly_post_count))

    def _select_reports(self, posts: list[IndexedPost], test: _TemporalTest) -> list[Post]:
        """Return the independent reports among `posts`, or none if they are too few to burst."""

        def has_enough(reports: Sequence[IndexedPost]) -> bool:
            return (
                len(reports) >= MIN_BLOCKS and test.compute_margin(len(reports)) >= self.min_margin
            )

        reports = reporters.select_independent_posts(posts)
        if not (has_enough(reports) and zones.covers_blocks((p.post for p in reports), MIN_BLOCKS)):
            return []
        points = zones.to_points(indexed.post for indexed in reports)
        reports = list(compress(reports, zones.collapse_hotspots(points)))
        if not has_enough(reports):
            return []
        users = [indexed.post.user for indexed in reports]
        user_posts = self.window.group_by_user(users, test.end - MAX_WINDOW_SECONDS, test.end)
        return [
            p.post for p in reports if not reporters.repeats_template(p, user_posts[p.post.user])
        ]

    def _score_window(
        self, term_hash: int, posts: list[IndexedPost], test: _TemporalTest
    ) -> Burst | None:
        reports = self._select_reports(posts, test)
        if not zones.covers_blocks(reports, MIN_BLOCKS):
            return None
        if (margin := test.compute_margin(len(reports))) < self.min_margin:
            return None

        if not (self.baseline.has_daily_cycle or is_incident(reports)) and (
            posts[0].request_type or len(reports) < MIN_FIRST_DAY_EXCESS_RATIO * test.mean
        ):
            return None

        post_count = self.window.count_posts(test.start, test.end)
        background = self.window.sample_other_points(
            term_hash, test.end - MAX_WINDOW_SECONDS, test.end
        )
        zone = zones.find_zone(zones.to_points(reports), background)
        zone_reports = list(compress(reports, zone.is_inside))
        is_local = _is_local(zone, zone_reports, len(reports) - test.mean, post_count - len(posts))
        spatial_margin = zone.concentration - MIN_CONCENTRATION if is_local else -inf
        is_request = bool(posts[0].request_type)
        if is_local := is_local and spatial_margin >= self.min_margin:
            posts = _select_nearby(posts, zone_reports)
        else:
            zone_reports = reports
        if _is_area_wide_incident(reports, post_count, is_request):
            spatial_margin = max(spatial_margin, AREA_WIDE_MARGIN)
        if spatial_margin < self.min_margin:
            return None
        if is_request and is_entered_in_sequence(
            sorted(p.post for p in posts), is_incident(reports)
        ):
            return None
        features = {
            "temporal_margin": margin,
            "spatial_margin": float(spatial_margin),
            "independent_reports": len(reports),
            "expected_reports": test.mean,
            "window_minutes": (test.end - test.start) / MINUTE,
        }
        return Burst(find_term(posts[0], term_hash), posts, zone_reports, is_local, features)


def _is_local(
    zone: zones.Zone, zone_reports: list[Post], excess_count: float, other_post_count: int
) -> bool:
    """Return whether `zone` is wider than a few blocks, and accounts for the burst."""
    if zone.odds_ratio < MIN_ODDS_RATIO or len(zone_reports) < MIN_ZONE_SHARE * excess_count:
        return False
    if not zones.covers_blocks(zone_reports, MIN_BLOCKS):
        return False
    zone_post_count = len(zone_reports) + zone.background_share * other_post_count
    return (
        get_median_distance(zone_reports, get_median_point(zone_reports)) <= MAX_DISTRICT_METRES
        or len(zone_reports) >= MIN_REGION_POST_SHARE * zone_post_count
        or is_incident(zone_reports)
    )


def _is_area_wide_incident(reports: Sequence[Post], post_count: int, is_request: bool) -> bool:
    if len(reports) < MIN_AREA_POST_SHARE * post_count:
        return False
    if is_request:  # nobody files a request about the news
        return is_incident(reports)
    first_hand_count = sum(
        "://" not in post.text and not AREA_WIDE_KINDS.isdisjoint(match_kinds(post.text))
        for post in reports
    )
    return 2 * first_hand_count > len(reports)


def _select_nearby(posts: list[IndexedPost], reports: Sequence[Post]) -> list[IndexedPost]:
    """Return the `posts` that are no farther from the centre of `reports` than any of those."""
    centre = get_median_point(reports)
    radius = max(post.get_distance_to(centre) for post in reports)
    return [indexed for indexed in posts if indexed.post.get_distance_to(centre) <= radius]
