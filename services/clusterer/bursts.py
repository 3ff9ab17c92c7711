"""Burst detection, which limits live clustering to event-related posts.

A burst is a word that several users have recently used in one grid square, far more often than the
rest of the area or the square's own history predicts. The words of a venue name are always local,
so they never form a burst in the venue's square.
"""

import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import polars as pl

from hubbub.arrays import UINT32, Bools, Ints, pack_array, unpack_array
from hubbub.cells import OUTSIDE, GlobeGrid
from hubbub.services.clusterer.bucket_counts import BucketCounts
from hubbub.services.clusterer.summaries import compute_idf
from hubbub.services.clusterer.term_vectors import (
    MAX_CHARACTERS,
    MAX_WORDS,
    extract_terms,
    join_text_fields,
)

SQUARE_METRES = 1000
BURST_GRID = GlobeGrid(SQUARE_METRES, (-90, -180, 90, 180))
MAX_CACHED_TOKENS = 200_000

RECENT, EARLIER = 0, 1
MIN_USERS = 3
MIN_AREA_RATIO, MIN_HISTORY_RATIO = 20, 5  # observed / expected users
MIN_LOG_LIKELIHOOD_RATIO = 12  # Poisson: 3 users if 0.02 are expected, or 10 if 1.3 are
PRIOR_POSTS = 1000  # pseudo-count outside the square, so that a stream's first event is detected
HASH_BITS = 22
WILDCARD = -2  # matches any word or any square


def hash_word(word: str) -> int:
    return zlib.crc32(word.encode())


class _TokenHashCache(dict[str, bytes]):
    """Bounded cache of the packed word hashes of each whitespace-delimited token."""

    def __missing__(self, token: str) -> bytes:
        if len(self) >= MAX_CACHED_TOKENS:
            self.clear()
        hashes = self[token] = pack_array(
            [hash_word(w) for w in extract_terms(token) if not w.isdigit()], UINT32
        )
        return hashes


_get_token_hashes = _TokenHashCache().__getitem__


def hash_post_words(posts: pl.DataFrame) -> pl.Series:
    """Return each post's packed word hashes, as the column `codes`."""
    return pl.Series("codes", _pack_word_hashes(join_text_fields(posts)), pl.Binary)


def _pack_word_hashes(texts: Iterable[str]) -> list[bytes]:
    token_lists = (text[:MAX_CHARACTERS].split() for text in texts)
    return [b"".join(map(_get_token_hashes, tokens))[: 4 * MAX_WORDS] for tokens in token_lists]


def _unpack_word_hashes(packed: Sequence[bytes]) -> tuple[Ints, Ints]:
    """Return the row index and the hash of each distinct word in each row of `packed`."""
    row = np.repeat(np.arange(len(packed)), np.fromiter(map(len, packed), int) // 4)
    keys = np.sort(row << 32 | unpack_array(b"".join(packed), UINT32))
    keys = keys[np.diff(keys, prepend=-1) > 0]
    return (keys >> 32).astype(np.int32), keys.astype(np.uint32)


@dataclass(frozen=True)
class Mentions:
    square: Ints  # per post; OUTSIDE if its location is missing or imprecise
    post: Ints  # per mention; a word counts once per post
    word: Ints
    venue_word: Ints  # per word of a venue name
    venue_square: Ints

    @classmethod
    def from_posts(cls, posts: pl.DataFrame) -> Self:
        square = BURST_GRID.locate_points(posts["lat"].to_numpy(), posts["lon"].to_numpy())
        square[posts["precision"].to_numpy() > SQUARE_METRES] = OUTSIDE
        venues = dict.fromkeys(zip(posts["venue"].to_list(), square.tolist(), strict=True))
        venue, word = _unpack_word_hashes(_pack_word_hashes(name for name, _ in venues))
        venue_squares = np.array([venue_square for _, venue_square in venues], int)[venue]
        return cls(square, *_unpack_word_hashes(posts["codes"].to_list()), word, venue_squares)


class BurstCounter:
    """Post counts by word, by square and by (word, square), in fixed-size hashed counters."""

    def __init__(self) -> None:
        self.counts = [BucketCounts(1 << HASH_BITS) for _ in (RECENT, EARLIER)]
        self.venue_counts = BucketCounts(1 << HASH_BITS)  # venue names per (word, square)
        self.post_counts = [0, 0]

    def add_mentions(self, mentions: Mentions, period: int, delta: int) -> None:
        self.post_counts[period] += delta * len(mentions.square)
        word, square = mentions.word, mentions.square
        buckets = (
            _hash_to_bucket(word, square[mentions.post]),
            _hash_to_bucket(word, WILDCARD),
            _hash_to_bucket(WILDCARD, square),
        )
        self.counts[period].add_delta(np.concatenate(buckets), delta)
        self.venue_counts.add_delta(
            _hash_to_bucket(mentions.venue_word, mentions.venue_square), delta
        )

    def compute_word_idfs(self, words: Sequence[str]) -> list[float]:
        buckets = _hash_to_bucket([hash_word(word) for word in words], WILDCARD)
        return [
            compute_idf(frequency, sum(self.post_counts))
            for frequency in (self.counts[RECENT][buckets] + self.counts[EARLIER][buckets]).tolist()
        ]

    def is_burst(self, word: Ints, square: Ints, users: Ints | None = None) -> Bools:
        """Test each (word, square). Without `users` it counts posts: no false negatives."""
        recent, earlier = self.counts
        by_pair, by_word, by_square = (
            _hash_to_bucket(word, square),
            _hash_to_bucket(word, WILDCARD),
            _hash_to_bucket(WILDCARD, square),
        )
        posts, square_posts = recent[by_pair], recent[by_square]
        other_uses = np.maximum(recent[by_word] + earlier[by_word] - posts, 0) + 0.5
        other_posts = np.maximum(sum(self.post_counts) - square_posts, 0) + PRIOR_POSTS
        area_expected = square_posts * other_uses / other_posts
        history_expected = (
            earlier[by_pair] * self.post_counts[RECENT] / max(self.post_counts[EARLIER], 1)
        )
        observed, expected = (
            posts if users is None else users,
            np.maximum(area_expected, history_expected),
        )
        log_ratio = observed * np.log(observed / expected) - observed + expected
        min_users = np.maximum(
            MIN_USERS,
            np.maximum(MIN_AREA_RATIO * area_expected, MIN_HISTORY_RATIO * history_expected),
        )
        return (
            (observed >= min_users)
            & (log_ratio >= MIN_LOG_LIKELIHOOD_RATIO)
            & (self.venue_counts[by_pair] == 0)
        )


def compute_burst_keys(word: Any, square: Any) -> Ints:
    """Return a 64-bit hash of each (`word`, `square`) pair."""
    return np.asarray(word, np.int64) + np.atleast_1d(square) * 0x2545F4914F6CDD1D


def _hash_to_bucket(word: Any, square: Any) -> Ints:
    return (compute_burst_keys(word, square) * -0x61C8864680B583EB) >> (64 - HASH_BITS) & (
        (1 << HASH_BITS) - 1
    )
