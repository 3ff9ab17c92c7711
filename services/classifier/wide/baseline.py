"""Each term's usual share of the posts, and how much its hourly count varies."""

from functools import cache

import numpy as np
from numpy.typing import ArrayLike

from hubbub.arrays import Floats, Ints
from hubbub.distributions import NegativeBinomial
from hubbub.events.kinds import get_incident_keywords
from hubbub.services.classifier.wide.terms import hash_terms
from hubbub.v1.wide_pb2 import TermBaselineState

MAX_TERMS = 8192  # the rarest terms are evicted beyond it
HOURLY_DECAY = 0.5 ** (1 / (14 * 24))  # a half-life of 14 days with posts
# In its first hours the baseline may consist of the burst, so an incident keyword has a prior too.
PRIOR_HOURS = 6
MAX_KEYWORD_SHARE, KEYWORD_DISPERSION = 0.005, 2  # of the posts; its variance / mean
DEFAULT_TERMS_PER_POST = 8
DAILY_CYCLE_HOURS = 20  # with posts, for the baseline to have seen a day's routine
PRIOR_COUNT = 0.5  # Jeffreys prior of a Poisson rate
MIN_TAIL_PROBABILITY = 1e-300

_ROW_TYPE = np.dtype([("hash", "<u4"), ("count", "<f4"), ("squared_error", "<f4")])


class TermBaseline:
    """Exponentially decayed sums over hours, in a table sorted by term hash."""

    def __init__(self, state: TermBaselineState) -> None:
        self.post_count, self.term_count = state.post_count, state.term_count
        self.hour_count, self.evicted_count = state.hour_count, state.evicted_count
        rows = np.frombuffer(state.rows, _ROW_TYPE)
        self._set_columns(rows["hash"], rows["count"], rows["squared_error"])

    def save_state(self) -> TermBaselineState:
        columns = [self._hashes[:-1], self._totals[:-1], self._squared_errors[:-1]]
        return TermBaselineState(
            post_count=self.post_count,
            term_count=self.term_count,
            hour_count=self.hour_count,
            evicted_count=self.evicted_count,
            rows=np.rec.fromarrays(columns, _ROW_TYPE).tobytes(),
        )

    def count_daily_terms(self, hourly_post_count: ArrayLike) -> Floats:
        """Return the terms per day, at `hourly_post_count` or the mean rate if that is higher."""
        if not self.post_count:
            return np.maximum(24 * np.asarray(hourly_post_count) * DEFAULT_TERMS_PER_POST, 1)
        hourly_post_count = np.maximum(hourly_post_count, self.post_count / self.hour_count)
        return np.maximum(24 * hourly_post_count * self.term_count / self.post_count, 1)

    @property
    def has_daily_cycle(self) -> bool:
        return self.hour_count >= DAILY_CYCLE_HOURS

    def add_period(self, hashes: Ints, counts: Ints, post_count: int, hour_count: int) -> None:
        """Add `post_count` posts of `hour_count` hours, with `counts` of the sorted `hashes`."""
        decay = HOURLY_DECAY**hour_count
        self.post_count = decay * self.post_count + post_count
        self.term_count = decay * self.term_count + int(counts.sum())
        self.hour_count = decay * self.hour_count + hour_count
        self.evicted_count *= decay

        columns = [self._hashes[:-1], decay * self._totals[:-1], decay * self._squared_errors[:-1]]
        new_hashes = hashes[self._hashes[self._hashes.searchsorted(hashes)] != hashes]
        if len(new_hashes):
            order = np.append(columns[0], new_hashes).argsort(kind="stable")  # merges two runs
            additions = new_hashes, np.zeros(len(new_hashes)), np.zeros(len(new_hashes))
            columns = [np.append(*pair)[order] for pair in zip(columns, additions, strict=True)]
        merged_hashes, totals, squared_errors = columns
        period_counts = np.zeros(len(merged_hashes))
        period_counts[merged_hashes.searchsorted(hashes)] = counts
        totals += period_counts
        squared_errors += (period_counts - totals * (post_count / self.post_count)) ** 2
        if len(totals) > MAX_TERMS:
            cutoff = float(np.partition(totals, -MAX_TERMS - 1)[-MAX_TERMS - 1])
            self.evicted_count = max(self.evicted_count, cutoff)
            columns = [column[totals > cutoff] for column in columns]
        self._set_columns(*columns)

    def predict_counts(self, hashes: ArrayLike, post_counts: ArrayLike) -> tuple[Floats, Floats]:
        """Return the mean and variance of each term's count among `post_counts` posts."""
        totals, squared_errors = self._look_up(np.asarray(hashes))
        exposure = np.asarray(post_counts) / max(self.post_count, 1)
        totals = totals + PRIOR_COUNT + self.evicted_count
        mean, dispersion = totals * exposure, np.maximum(squared_errors / totals, 1)
        # `exposure` is the variance that estimating the share adds: large on a cold start.
        variance = mean * (dispersion + exposure)
        if self.hour_count >= PRIOR_HOURS:
            return mean, variance
        is_keyword = np.isin(hashes, _hash_incident_keywords())
        max_mean = np.where(is_keyword, MAX_KEYWORD_SHARE * np.asarray(post_counts), np.inf)
        return np.minimum(mean, max_mean), np.minimum(variance, KEYWORD_DISPERSION * max_mean)

    def _set_columns(self, hashes: Ints, totals: Floats, squared_errors: Floats) -> None:
        """Keep the columns at their saved precision, with a sentinel row for absent terms."""
        self._hashes = np.append(hashes.astype(np.int64), 1 << 32)
        self._totals = np.append(totals.astype(np.float32), 0.0)
        self._squared_errors = np.append(squared_errors.astype(np.float32), 0.0)

    def _look_up(self, hashes: Ints) -> tuple[Floats, Floats]:
        indices = np.searchsorted(self._hashes, hashes)
        indices = np.where(self._hashes[indices] == hashes, indices, -1)
        return self._totals[indices], self._squared_errors[indices]


@cache
def _hash_incident_keywords() -> Ints:
    return hash_terms(get_incident_keywords())


def compute_surprisal(counts: ArrayLike, mean: ArrayLike, variance: ArrayLike) -> Floats:
    """Return -log10 P(X >= `counts`) for a negative binomial X."""
    tail = NegativeBinomial().compute_tail_probability(counts, mean, variance)
    return -np.log10(np.maximum(tail, MIN_TAIL_PROBABILITY))
