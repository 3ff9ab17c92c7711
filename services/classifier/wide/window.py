"""The last hours' posts with text, and an inverted index of their terms."""

from bisect import bisect_right
from collections.abc import Collection, Sequence
from itertools import compress

import numpy as np
from numpy.typing import ArrayLike

from hubbub.arrays import Floats, Ints
from hubbub.events.posts import Point
from hubbub.services.classifier.wide.terms import IndexedPost, hash_post_terms
from hubbub.services.classifier.wide.zones import compute_distances, sample_rows, to_points

MAX_SAMPLED_POINTS = 400

_INDEX_BITS = 31
_INDEX_MASK = (1 << _INDEX_BITS) - 1


class PostWindow:
    """Posts in order of tick. An interval (`start`, `end`] selects posts by their tick."""

    def __init__(self) -> None:
        self.posts: list[IndexedPost] = []
        self._ticks: list[int] = []
        # The arrays cover the first posts only, until `_update_index` is called.
        self._points: Floats = np.empty((0, 2))
        self._users: Ints = np.empty(0, np.int64)
        self._tick_array: Ints = np.empty(0, np.int64)
        # Sorted values of term hash << _INDEX_BITS | index in `posts`.
        self._postings: Ints = np.empty(0, np.int64)

    def append_posts(self, posts: Sequence[IndexedPost]) -> None:
        self._ticks += [indexed.tick for indexed in posts]
        self.posts += posts

    def evict_posts(self, last_tick: int) -> None:
        if count := bisect_right(self._ticks, last_tick):
            self._postings = self._postings[self._postings & _INDEX_MASK >= count] - count
            self._points, self._users = self._points[count:], self._users[count:]
            self._tick_array = self._tick_array[count:]
            del self.posts[:count], self._ticks[:count]

    def get_first_ticks(self, start: int, max_count: int) -> list[int]:
        """Return the ticks of the first `max_count` posts after the tick `start`."""
        first = bisect_right(self._ticks, start)
        return self._ticks[first : first + max_count]

    def select_inside(
        self, start: int, end: int, centre: Point, radius: float
    ) -> list[IndexedPost]:
        """Return the posts of the interval within `radius` metres of `centre`."""
        indices = self._get_slice(start, end)
        distances = compute_distances(np.array([centre]), self._points[indices])[0]
        return list(compress(self.posts[indices], (distances <= radius).tolist()))

    def get_posts(self, start: int, end: int) -> list[IndexedPost]:
        return self.posts[bisect_right(self._ticks, start) : bisect_right(self._ticks, end)]

    def group_by_user(
        self, users: Collection[int], start: int, end: int
    ) -> dict[int, list[IndexedPost]]:
        """Return the posts of each of `users` in the interval."""
        indices, sorted_users = self._get_slice(start, end), np.sort(list(users))
        window_users = self._users[indices]
        matches = sorted_users.take(sorted_users.searchsorted(window_users), mode="clip")
        groups: dict[int, list[IndexedPost]] = {user: [] for user in users}
        for index in (np.flatnonzero(matches == window_users) + indices.start).tolist():
            groups[self.posts[index].post.user].append(self.posts[index])
        return groups

    def sample_other_points(self, term_hash: int, start: int, end: int) -> Floats:
        """Return rows of (latitude, longitude): a sample of the posts without the term."""
        indices = self._get_slice(start, end)
        is_other = np.ones(indices.stop - indices.start, bool)
        is_other[self._find_term_indices(term_hash, indices) - indices.start] = False
        return self._points[indices][sample_rows(np.flatnonzero(is_other), MAX_SAMPLED_POINTS)]

    def count_posts(self, start: int, end: int) -> int:
        return bisect_right(self._ticks, end) - bisect_right(self._ticks, start)

    def count_term(self, term_hash: int, start: int, end: int) -> int:
        return len(self._find_term_indices(term_hash, self._get_slice(start, end)))

    def get_term_posts(self, term_hash: int, start: int, end: int) -> list[IndexedPost]:
        indices = self._find_term_indices(term_hash, self._get_slice(start, end))
        return [self.posts[index] for index in indices.tolist()]

    def count_terms(self, start: int, end: int) -> tuple[Ints, Ints]:
        """Return the sorted, distinct term hashes of the interval, and their post counts."""
        indices = self._get_slice(start, end)
        postings = _filter_postings(self._postings, indices)
        return np.unique(postings >> _INDEX_BITS, return_counts=True)

    def find_frequent_terms(self, start: int, end: int, min_count: int) -> tuple[Ints, Ints]:
        """Return the hash and the tick of each use of a term in the interval, once per tick.

        Uses before a term's `min_count`th in the window are omitted.
        """
        indices = self._get_slice(start, end)
        hashes = self._postings >> _INDEX_BITS
        is_frequent = hashes[min_count - 1 :] == hashes[: max(len(hashes) - min_count + 1, 0)]
        postings = _filter_postings(self._postings[min_count - 1 :][is_frequent], indices)
        hashes = postings >> _INDEX_BITS
        ticks = self._tick_array[postings & _INDEX_MASK]
        is_first = np.ones(len(hashes), bool)
        is_first[1:] = (hashes[1:] != hashes[:-1]) | (ticks[1:] != ticks[:-1])
        return hashes[is_first], ticks[is_first]

    def count_term_posts(
        self, hashes: ArrayLike, starts: ArrayLike, ends: ArrayLike
    ) -> tuple[Ints, Ints]:
        """Return the counts of posts with each term, and of all posts. Arguments broadcast."""
        self._update_index()
        ticks, prefixes = self._tick_array, np.asarray(hashes, np.int64) << _INDEX_BITS
        first, stop = (ticks.searchsorted(bound, "right") for bound in (starts, ends))
        search = self._postings.searchsorted
        return search(prefixes | stop) - search(prefixes | first), stop - first

    def _update_index(self) -> None:
        """Index the appended posts. Most hours of a sparse stream never need it."""
        if not (new_posts := self.posts[len(self._users) :]):
            return
        hashes, indices = hash_post_terms(new_posts)
        postings = np.sort(hashes << _INDEX_BITS | indices + len(self._users))
        postings = np.append(postings[:1], postings[1:][postings[1:] != postings[:-1]])
        self._postings = np.sort(np.append(self._postings, postings))
        posts = [indexed.post for indexed in new_posts]
        self._points = np.concatenate([self._points, to_points(posts)])
        self._tick_array = np.append(self._tick_array, self._ticks[len(self._users) :])
        self._users = np.append(self._users, [post.user for post in posts])

    def _get_slice(self, start: int, end: int) -> slice:
        """Return the indices of the interval, and make the arrays cover them."""
        self._update_index()
        return slice(bisect_right(self._ticks, start), bisect_right(self._ticks, end))

    def _find_term_indices(self, term_hash: int, indices: slice) -> Ints:
        prefix = term_hash << _INDEX_BITS
        first, stop = self._postings.searchsorted([prefix | indices.start, prefix | indices.stop])
        return self._postings[first:stop] & _INDEX_MASK


def _filter_postings(postings: Ints, indices: slice) -> Ints:
    post_indices = postings & _INDEX_MASK
    return postings[(post_indices >= indices.start) & (post_indices < indices.stop)]
