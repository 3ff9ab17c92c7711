"""Sliding windows of the posts that match each watch rule. It does not access the store."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

from hubbub.events.posts import Post
from hubbub.posts import PostKey
from hubbub.services.query.notifications.rule_index import RuleIndex
from hubbub.services.query.notifications.rules import (
    MAX_WINDOW_SECONDS,
    Rule,
    WatchedPost,
)
from hubbub.times import HOUR

MAX_LATENESS_SECONDS = HOUR  # from a post's time to its tick; a later post is ignored
REPEAT_SECONDS = MAX_WINDOW_SECONDS  # between the alerts of a rule that keeps matching


class WatchMatch(NamedTuple):
    """A window with at least the rule's minimum of users, and a post that `tick` admitted."""

    rule: Rule
    tick: int
    posts: Sequence[Post]  # in time order
    is_continued: bool  # the minimum was also reached within one window before the new posts

    @property
    def cooldown_start(self) -> int:
        """An alert after this time already covers this match."""
        return self.tick - (REPEAT_SECONDS if self.is_continued else self.rule.window_seconds)


class PostWindows:
    """The recent posts that match each rule of one area, in time order."""

    def __init__(self, area: str) -> None:
        self.area = area
        self.posts_by_rule: dict[Rule, list[Post]] = defaultdict(list)

    def add_posts(self, index: RuleIndex, new_posts: Iterable[WatchedPost]) -> None:
        for rule, matching in self._group_by_rule(index, new_posts).items():
            self.posts_by_rule[rule] = sorted(self.posts_by_rule[rule] + matching)

    def scan_ticks(
        self, index: RuleIndex, new_posts: Iterable[WatchedPost]
    ) -> Iterator[WatchMatch]:
        """Add `new_posts`, which are in tick and time order, and yield the matches of each tick."""
        for tick, tick_posts in groupby(new_posts, attrgetter("tick")):
            for rule, added in self._group_by_rule(index, tick_posts).items():
                min_time = tick - get_lookback_seconds(rule.window_seconds)
                earlier = _get_posts_since(self.posts_by_rule[rule], min_time)
                self.posts_by_rule[rule] = recent = sorted(earlier + added)
                if window := _find_fullest_window(rule, recent, added[0].time):
                    is_continued = rule.subscription.watch.min_users > 1 and bool(
                        _find_fullest_window(rule, earlier, added[0].time - rule.window_seconds)
                    )
                    yield WatchMatch(rule, tick, window, is_continued)

    def remove_posts(self, keys: Collection[PostKey]) -> None:
        ids = {key.id for key in keys}
        for rule_posts in self.posts_by_rule.values():
            rule_posts[:] = [p for p in rule_posts if not (p.id in ids and p.key.is_in(keys))]

    def _group_by_rule(
        self, index: RuleIndex, new_posts: Iterable[WatchedPost]
    ) -> dict[Rule, list[Post]]:
        matching = defaultdict(list)
        for watched in new_posts:
            post = watched.post
            for rule in index.find_rules(self.area, watched.document, post.lat, post.lon):
                if rule.matches_post(watched):
                    matching[rule].append(post)
        return matching


def get_lookback_seconds(window_seconds: int) -> int:
    """Return the age of the oldest post that can affect a match."""
    return MAX_LATENESS_SECONDS + 2 * window_seconds


def _get_posts_since(sorted_posts: list[Post], min_time: int) -> list[Post]:
    return sorted_posts[bisect_left(sorted_posts, (min_time,)) :]


def _find_fullest_window(rule: Rule, recent: list[Post], min_end_time: int) -> list[Post]:
    """Return the window with the most users that ends at or after `min_end_time`, if it fires."""
    best_users, best = rule.subscription.watch.min_users, slice(0)
    recent = _get_posts_since(recent, min_end_time - rule.window_seconds)
    if len(recent) < best_users:
        return []
    post_counts: dict[int, int] = defaultdict(int)
    start = 0
    for end, post in enumerate(recent, 1):
        post_counts[post.user] += 1
        while (oldest := recent[start]).time < post.time - rule.window_seconds:
            start += 1
            post_counts[oldest.user] -= 1
            if not post_counts[oldest.user]:
                del post_counts[oldest.user]
        if post.time >= min_end_time and len(post_counts) >= best_users:
            best_users, best = len(post_counts), slice(start, end)
    return recent[best]
