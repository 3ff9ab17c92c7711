"""Counts distinct users in sliding windows of ticks.

Inputs are time-ordered observations: `tick` (an index, negative before the first counted tick),
`location` and `user`. An observation counts until the same user's next one at that location, or
until it leaves the window.
"""

import numpy as np

from hubbub.arrays import Ints
from hubbub.services.binner.observations import HASH_MULTIPLIER, combine_keys

NO_TICK = 2**30


def count_window_users(
    lengths: Ints, tick_count: int, tick: Ints, location: Ints, user: Ints
) -> tuple[Ints, Ints]:
    """Return the locations, and their users with shape (ticks, locations, windows)."""
    locations, index = np.unique(location, return_inverse=True)
    start = np.maximum(tick, 0)
    end = np.minimum(np.maximum(_compute_end_ticks(lengths, tick, location, user), 0), tick_count)
    shape = tick_count + 1, len(locations), len(lengths)
    offsets, stride = index * len(lengths) + np.arange(len(lengths))[:, None], shape[1] * shape[2]
    deltas = np.bincount((start * stride + offsets).ravel(), minlength=shape[0] * stride)
    deltas -= np.bincount((end * stride + offsets).ravel(), minlength=len(deltas))
    users = deltas.reshape(shape)[:-1]
    for tick_index in range(1, tick_count):  # several times faster than cumsum over axis 0
        users[tick_index] += users[tick_index - 1]
    return locations, users


def count_users_at_arrivals(
    lengths: Ints, tick: Ints, location: Ints, user: Ints
) -> tuple[Ints, Ints, Ints]:
    """Return each (tick, location) with an observation from tick 0 on, and its users per window."""
    locations, index = np.unique(location, return_inverse=True)
    margin = lengths.max()
    stride = tick.max(initial=0) + 2 * margin + 1
    base = index * stride + margin
    starts = np.sort(base + tick)
    ends = np.sort(base + _compute_end_ticks(lengths, tick, location, user))
    arrivals = starts[starts % stride >= margin]
    arrivals = arrivals[np.diff(arrivals, prepend=-1) > 0]
    ended = np.array([window_ends.searchsorted(arrivals, "right") for window_ends in ends])
    users = starts.searchsorted(arrivals, "right") - ended
    return arrivals % stride - margin, locations[arrivals // stride], users.T


def _compute_end_ticks(lengths: Ints, tick: Ints, location: Ints, user: Ints) -> Ints:
    """Return the first tick at which each observation no longer counts, as [window, row]."""
    key = combine_keys(user, location)
    # Sorting values is several times faster than a stable argsort, so the index joins the hash.
    index_mask = (1 << len(key).bit_length()) - 1
    order = np.sort(key * HASH_MULTIPLIER & ~index_mask | np.arange(len(key))) & index_mask
    sorted_key = key[order]
    repeats = np.flatnonzero(sorted_key[1:] == sorted_key[:-1])
    next_tick = np.full(len(tick), NO_TICK)
    next_tick[order[repeats]] = tick[order[repeats + 1]]
    return np.minimum(tick + lengths[:, None], next_tick)
