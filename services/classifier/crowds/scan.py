"""Scores the disc around each site that has just had an arrival."""

from dataclasses import dataclass, replace

import numpy as np

from hubbub.arrays import Bools, Floats, Ints
from hubbub.config.area import Area
from hubbub.services.classifier.crowds.arrivals import ArrivalIndex
from hubbub.services.classifier.crowds.definition import CROWD_WINDOWS
from hubbub.services.classifier.crowds.features import DiscCounter
from hubbub.services.classifier.crowds.network import CrowdNetwork

MIN_CROWD_SCORE = 0.2  # below it in every window, the network is not evaluated
# The minimum for a crowd that has formed, unless chance or a poor baseline could explain it.
FORMED_LOG_ODDS = 4.0
MIN_HISTORY_DAYS = 3
# Chance explains a small crowd that is spread over its disc, unless its score is high.
MIN_DIFFUSE_CROWD_SIZE, MIN_DIFFUSE_CROWD_SCORE = 11, 1.4
MIN_SITE_SHARE = 0.35  # of the disc's arrivals, for a crowd not to be diffuse


@dataclass(frozen=True)
class DiscRows:
    """One row per (tick, site), in tick order. `arrivals` holds the site's first of the tick."""

    arrivals: np.ndarray
    ticks: Ints
    features: dict[str, Floats]

    def select_rows(self, rows: np.ndarray) -> "DiscRows":
        features = {name: values[rows] for name, values in self.features.items()}
        return DiscRows(self.arrivals[rows], self.ticks[rows], features)


@dataclass(frozen=True)
class Alarm:
    """A disc that may hold a crowd."""

    tick: int
    site: int
    lat: float
    lon: float
    log_odds: float
    features: dict[str, float]


def select_discs(index: ArrivalIndex, arrivals: np.ndarray, area: Area) -> DiscRows:
    """Return the discs around `arrivals` that have the area's minimum users, with no features."""
    ticks = (arrivals["time"] // area.tick_seconds + 1) * area.tick_seconds
    order = np.lexsort((arrivals["site"], ticks))
    sites, ticks = arrivals["site"][order], ticks[order]
    is_first = np.append(True, (ticks[1:] != ticks[:-1]) | (sites[1:] != sites[:-1]))
    order, sites, ticks = order[is_first], sites[is_first], ticks[is_first]
    counts = index.count_in_discs(sites, ticks[:, None] - [CROWD_WINDOWS[-1], 0])
    has_min_users = counts[:, 1] - counts[:, 0] >= area.effective_min_users
    return DiscRows(arrivals[order[has_min_users]], ticks[has_min_users], {})


def add_features(rows: DiscRows, counter: DiscCounter) -> DiscRows:
    """Return those of the non-empty `rows` that are above their baseline, with their features."""
    rows = replace(rows, features=counter.compute_count_features(rows.arrivals, rows.ticks))
    scores = [rows.features[name] for name in ("score_10", "score_30", "crowd_score")]
    rows = rows.select_rows(np.max(scores, axis=0) > MIN_CROWD_SCORE)
    if len(rows.ticks):
        rows.features.update(
            counter.compute_location_features(rows.arrivals, rows.ticks, rows.features)
        )
    return rows


def find_alarms(rows: DiscRows, network: CrowdNetwork, min_log_odds: float) -> list[Alarm]:
    """Return the rows with at least `min_log_odds`, by tick and then by descending log odds."""
    if not len(rows.ticks):
        return []
    log_odds = network.predict_log_odds(rows.features)
    log_odds = np.where(_has_formed(rows.features), np.maximum(log_odds, FORMED_LOG_ODDS), log_odds)
    order = np.lexsort((-log_odds, rows.ticks))
    order = order[log_odds[order] >= min_log_odds]
    alarms = rows.select_rows(order)
    columns = [alarms.arrivals[name].tolist() for name in ("site", "lat", "lon")]
    feature_rows = np.column_stack(list(alarms.features.values())).round(6).tolist()
    features = [dict(zip(rows.features, values, strict=True)) for values in feature_rows]
    return list(map(Alarm, alarms.ticks.tolist(), *columns, log_odds[order].tolist(), features))


def _has_formed(features: dict[str, Floats]) -> Bools:
    is_concentrated = features["site_count_180"] >= MIN_SITE_SHARE * features["count_180"]
    is_large = features["crowd_size"] >= MIN_DIFFUSE_CROWD_SIZE
    min_score = np.where(is_concentrated | is_large, 1, MIN_DIFFUSE_CROWD_SCORE)
    return (features["history_days"] >= MIN_HISTORY_DAYS) & (features["crowd_score"] >= min_score)
