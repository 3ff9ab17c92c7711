"""The classifier's own source of candidates, which needs no forecast and no text."""

from math import log

import numpy as np
from sqlalchemy import Connection

from hubbub.config.area import Area
from hubbub.services.classifier.crowds.candidates import CrowdTracker
from hubbub.services.classifier.crowds.definition import CROWD_WINDOWS
from hubbub.services.classifier.crowds.history import ArrivalHistory
from hubbub.services.classifier.crowds.network import load_bundled_network
from hubbub.services.classifier.crowds.scan import Alarm, add_features, find_alarms, select_discs
from hubbub.v1.candidates_pb2 import Candidate
from hubbub.v1.classifier_pb2 import ClassifierState

OPENING_LOG_ODDS = 0.15  # of an alarm, to open a candidate
EXTENDING_LOG_ODDS = -2.0  # of an alarm, to extend one
# An area's `min_probability`, clipped to this range, lowers both limits by its own log odds.
MIN_PROBABILITY_RANGE = (0.02, 0.5)


class CrowdDetector:
    def __init__(self, area: Area, is_read_only: bool = False) -> None:
        low, high = MIN_PROBABILITY_RANGE
        configured = high if area.min_probability is None else area.min_probability
        probability = min(max(configured, low), high)
        offset = log(probability / (1 - probability))
        self.area, self.network = area, load_bundled_network()
        self.history = ArrivalHistory(area, is_read_only)
        self.tracker = CrowdTracker(area, self.history, OPENING_LOG_ODDS + offset)
        self.min_log_odds = EXTENDING_LOG_ODDS + offset

    def find_candidates(self, state: ClassifierState, end: int, db: Connection) -> list[Candidate]:
        """Return the crowd candidates of the ticks after `state.time`, up to `end`, in order."""
        candidates: list[Candidate] = []
        for arrivals in self.history.iter_segments(db, state.time, end):
            candidates += self.tracker.process_alarms(state, self._find_alarms(arrivals))
        return [*candidates, *self.tracker.expire_crowds(state, end)]

    def _find_alarms(self, arrivals: np.ndarray) -> list[Alarm]:
        index = self.history.create_index(int(arrivals["time"][0]))
        if not index.has_burst(self.area.effective_min_users, CROWD_WINDOWS[-1]):
            return []
        rows = select_discs(index, arrivals, self.area)
        if len(rows.ticks):
            rows = add_features(rows, self.history.create_counter(index))
        return find_alarms(rows, self.network, self.min_log_odds)
