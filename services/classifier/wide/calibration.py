"""Converts a burst's margin to a probability. `benchmarks.accuracy.wide_events` fits the curve."""

from math import exp, inf, log

LOG_ODDS_AT_ZERO_MARGIN = -0.19
LOG_ODDS_PER_MARGIN = 1.06
MIN_PROBABILITY, MAX_PROBABILITY = 0.01, 0.99  # the fit has no data beyond them


def compute_probability(margin: float) -> float:
    log_odds = LOG_ODDS_AT_ZERO_MARGIN + LOG_ODDS_PER_MARGIN * margin
    return min(1 / (1 + exp(-log_odds)), MAX_PROBABILITY)


def compute_min_margin(min_probability: float) -> float:
    """Return the lowest margin with `min_probability`, or infinity if none has it."""
    if min_probability > MAX_PROBABILITY:
        return inf
    probability = max(min_probability, MIN_PROBABILITY)
    return (log(probability / (1 - probability)) - LOG_ODDS_AT_ZERO_MARGIN) / LOG_ODDS_PER_MARGIN
