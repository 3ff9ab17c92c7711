"""Selects the posts of the sliding window that take part in a burst."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import polars as pl

from hubbub.arrays import Ints
from hubbub.cells import OUTSIDE
from hubbub.services.clusterer.bursts import BURST_GRID, BurstCounter, compute_burst_keys
from hubbub.services.clusterer.window import WindowStep

FILTER_MASK = (1 << 16) - 1  # low bits of a word hash, which index the mention prefilter


def select_burst_posts(
    dirty: Sequence[WindowStep], recent: Sequence[WindowStep], counter: BurstCounter
) -> pl.DataFrame | None:
    """Return the `recent` posts that use a burst's word in its square or an adjacent one.

    The added column `words` holds the hashes of those words. Return None if there is no burst.
    """
    candidates = {key for step in dirty for key in _find_burst_candidates(step, counter)}
    if not candidates:
        return None
    word, square = np.array(list(candidates)).T
    post, used_words, used_squares = _find_mentions(recent, word)
    posts = pl.concat([step.posts for step in recent], rechunk=False)
    users = _count_distinct_users(
        compute_burst_keys(word, square),
        compute_burst_keys(used_words, used_squares),
        posts["user"].to_numpy()[post],
    )
    bursting = counter.is_burst(word, square, np.maximum(users, 1))
    if not bursting.any():
        return None
    word, square = word[bursting], square[bursting]
    adjacent = np.where(square[:, None] == OUTSIDE, OUTSIDE, BURST_GRID.get_neighbours(square))
    adjacent = np.column_stack([square, np.where(adjacent == OUTSIDE, square[:, None], adjacent)])
    near = np.isin(
        compute_burst_keys(used_words, used_squares), compute_burst_keys(word[:, None], adjacent)
    )
    rows, starts = np.unique(post[near], return_index=True)
    word_list, offsets = used_words[near].tolist(), [*starts.tolist(), int(near.sum())]
    words = [word_list[start:end] for start, end in pairwise(offsets)]
    return posts[rows].with_columns(words=pl.Series(words, dtype=pl.List(pl.UInt32)))


def _find_burst_candidates(step: WindowStep, counter: BurstCounter) -> list[tuple[int, int]]:
    word, square = step.mentions.word, step.mentions.square[step.mentions.post]
    is_candidate = counter.is_burst(word, square)
    return list(zip(word[is_candidate].tolist(), square[is_candidate].tolist(), strict=True))


def _find_mentions(steps: Sequence[WindowStep], words: Ints) -> tuple[Ints, Ints, Ints]:
    """Return the row, word and square of each mention of `words`, with some false positives."""
    hash_filter = np.zeros(FILTER_MASK + 1, bool)
    hash_filter[words & FILTER_MASK] = True
    matches, first_row = [], 0
    for mentions in (step.mentions for step in steps):
        indices = np.flatnonzero(hash_filter.take(mentions.word & FILTER_MASK))
        post = mentions.post[indices]
        matches.append((first_row + post, mentions.word[indices], mentions.square[post]))
        first_row += len(mentions.square)
    post, word, square = map(np.concatenate, zip(*matches, strict=True))
    return post, word, square


def _count_distinct_users(query_keys: Ints, mention_keys: Ints, users: Ints) -> Ints:
    """Return the number of distinct `users` for each of `query_keys`."""
    order = np.lexsort((users, mention_keys))
    mention_keys, users = mention_keys[order], users[order]
    mention_keys = mention_keys[
        np.append(True, (mention_keys[1:] != mention_keys[:-1]) | (users[1:] != users[:-1]))
    ]
    return np.searchsorted(mention_keys, query_keys, "right") - np.searchsorted(
        mention_keys, query_keys
    )
