"""Joins disc alarms into crowd candidates, one for each crowd."""

from collections.abc import Iterable, Iterator
from hashlib import blake2b
from itertools import groupby
from math import ceil
from operator import itemgetter

import numpy as np

from hubbub.cells import METRES_PER_DEGREE, OUTSIDE, create_cell_index, project_to_metres
from hubbub.config.area import Area
from hubbub.events.posts import Point, get_distance_metres
from hubbub.services.classifier.crowds.definition import (
    CROWD_WINDOWS,
    MAX_CROWD_SIZE,
    MIN_HOURLY_RATE,
)
from hubbub.services.classifier.crowds.features import DISPERSION, WINDOW_MINUTES
from hubbub.services.classifier.crowds.history import ArrivalHistory
from hubbub.services.classifier.crowds.scan import Alarm
from hubbub.services.classifier.crowds.sites import FINE_GRID
from hubbub.times import HOUR, MINUTE
from hubbub.v1.candidates_pb2 import Candidate, Surge
from hubbub.v1.classifier_pb2 import ClassifierState, OpenCrowd

CROWD_ID_PREFIX = "crowd-"
FOCUS_RADIUS_METRES = FINE_GRID.radius_metres
JOIN_METRES = 2.2 * FOCUS_RADIUS_METRES  # discs that touch describe one crowd
FOCUS_STEP_DEGREES = 0.0001  # a focus outlives a deleted post, so it is never an exact point
MAX_FOCI = 4
MIN_FOCUS_ARRIVALS = 3  # on one site in 30 minutes, for a further focus
MIN_ACTIVE_SURPRISAL = 0.3  # in the last 30 minutes, for an alarm to extend its candidate
MIN_ACTIVE_FRACTION = 0.1  # of the crowd's highest 30-minute count, likewise
IDLE_ARRIVALS = 20  # the idle timeout is the time for so many arrivals at the peak rate
IDLE_TIMEOUT_RANGE = (45 * MINUTE, 2 * HOUR)
COOLDOWN_SECONDS = 4 * HOUR  # from an ended crowd's last activity; longer than `CROWD_WINDOWS`
MIN_RESUME_FRACTION = 0.25  # of its highest 30-minute count, for an ended crowd to resume
MIN_REOPEN_SCORE = 0.5  # crowd score of the last hour alone, to open a candidate in a cooldown
FIRST_WAVE_SECONDS = 210 * MINUTE  # from opening; a rise within it belongs to the first wave
LULL_RATIO = 4  # of the last 30 minutes' rate to that of the 150 minutes before
MAX_LULL_CROWD_SIZES = 2  # the arrivals of those 150 minutes, in multiples of the crowd size
SLOW_WAVE_RATIO = 3  # of the last 30 minutes' count to the highest one of a slow first wave
MAX_CANDIDATE_SECONDS = 24 * HOUR
# In a sparse stream one arrival is a large part of a crowd, so an open candidate may fall short.
TOLERANCE_ARRIVALS = 0.5


class CrowdTracker:
    """Updates `state.crowds`, and yields a candidate whenever one opens, grows or ends."""

    def __init__(self, area: Area, history: ArrivalHistory, opening_log_odds: float) -> None:
        """An alarm under `opening_log_odds` can only extend a candidate."""
        self.area, self.history, self.cells = area, history, create_cell_index(area)
        self.opening_log_odds = opening_log_odds

    def process_alarms(
        self, state: ClassifierState, alarms: Iterable[Alarm]
    ) -> Iterator[Candidate]:
        """Process the ticks up to the last of `alarms`, which is sorted by tick."""
        for tick, tick_alarms in groupby(alarms, lambda alarm: alarm.tick):
            yield from self.expire_crowds(state, tick)
            for alarm in tick_alarms:
                yield from self._apply_alarm(state, alarm)
            for crowd in state.crowds:
                if crowd.candidate.end_time == tick and not crowd.candidate.ended:
                    yield _snapshot_candidate(crowd, tick)

    def expire_crowds(self, state: ClassifierState, end: int) -> Iterator[Candidate]:
        """End and evict the crowds that time out by the tick `end`, each at its own tick."""
        step = self.area.tick_seconds
        expiries = [
            (ceil(_get_expiry_time(crowd) / step) * step, crowd)
            for crowd in state.crowds
            if not crowd.candidate.ended
        ]
        for tick, crowd in sorted(expiries, key=itemgetter(0)):
            if tick <= end:
                yield _end_crowd(crowd, tick)
        for crowd in list(state.crowds):
            if crowd.candidate.ended and end - crowd.candidate.end_time >= COOLDOWN_SECONDS:
                state.crowds.remove(crowd)

    def _apply_alarm(self, state: ClassifierState, alarm: Alarm) -> Iterator[Candidate]:
        """Apply `alarm` to the nearest crowd or open one. Yield a candidate that this ends."""
        can_open = alarm.log_odds >= self.opening_log_odds
        nearby = [crowd for crowd in state.crowds if _is_near(crowd, alarm)]
        open_crowds = [crowd for crowd in nearby if not crowd.candidate.ended]
        if crowds := open_crowds or [
            crowd for crowd in nearby if self._is_resumed_by(crowd, alarm)
        ]:
            crowd = min(crowds, key=lambda crowd: _get_distance(crowd, alarm))
            if not (can_open and _is_second_wave(crowd, alarm)):
                crowd.candidate.ended = False
                self._extend_crowd(crowd, alarm)
                return
            if not crowd.candidate.ended:
                yield _end_crowd(crowd, alarm.tick)
            state.crowds.remove(crowd)
            self._open_crowd(state, alarm, alarm.tick - 30 * MINUTE)
            state.crowds[-1].candidate.crowd.is_second_wave = True
            return
        cooling = [c.candidate for c in nearby if c.candidate.crowd.crowd_score >= 1]
        if can_open and (not cooling or alarm.features["score_60"] >= MIN_REOPEN_SCORE):
            self._open_crowd(state, alarm, max((c.end_time for c in cooling), default=0))

    def _is_resumed_by(self, crowd: OpenCrowd, alarm: Alarm) -> bool:
        """Return whether `alarm` ends a lull in `crowd`. Where there are captions, they decide."""
        return (
            _is_active(alarm, MIN_RESUME_FRACTION * crowd.peak_count)
            and alarm.tick - crowd.candidate.start_time < MAX_CANDIDATE_SECONDS
            and not self.history.has_recent_captions(alarm.tick)
        )

    def _open_crowd(self, state: ClassifierState, alarm: Alarm, min_start_time: int) -> None:
        digest = blake2b(f"{self.area.name} {alarm.site} {alarm.tick}".encode(), digest_size=8)
        crowd = state.crowds.add(open_time=alarm.tick)
        crowd.candidate.id = CROWD_ID_PREFIX + digest.hexdigest()
        self._locate_onset(crowd.candidate, alarm, min_start_time)
        self._record_alarm(crowd, alarm)

    def _extend_crowd(self, crowd: OpenCrowd, alarm: Alarm) -> None:
        evidence = crowd.candidate.crowd
        is_stronger = alarm.log_odds > evidence.log_odds
        if alarm.log_odds >= self.opening_log_odds and _needs_focus(crowd, alarm):
            self._add_focus(crowd.candidate, (alarm.lat, alarm.lon))
        is_active = _is_active(alarm, MIN_ACTIVE_FRACTION * crowd.peak_count)
        if is_active or is_stronger or _get_crowd_score(alarm) > evidence.crowd_score:
            self._record_alarm(crowd, alarm)

    def _record_alarm(self, crowd: OpenCrowd, alarm: Alarm) -> None:
        candidate, features = crowd.candidate, alarm.features
        evidence = candidate.crowd
        if not candidate.end_time or alarm.log_odds > evidence.log_odds:
            evidence.log_odds = alarm.log_odds
        evidence.crowd_score = max(evidence.crowd_score, _get_crowd_score(alarm))
        crowd.peak_count = max(crowd.peak_count, int(features["count_30"]))
        if alarm.tick - crowd.open_time < FIRST_WAVE_SECONDS:
            crowd.first_wave_peak_count = crowd.peak_count
        minutes = max(WINDOW_MINUTES, key=lambda minutes: features[f"surprisal_{minutes}"])
        if features[f"surprisal_{minutes}"] >= candidate.peak.surprise:
            candidate.peak.CopyFrom(_create_surge(features, minutes))
        if candidate.end_time != alarm.tick:
            seconds = alarm.tick - (candidate.end_time or candidate.start_time)
            candidate.expected_users += _get_baseline_rate(alarm) * seconds
            candidate.end_time = alarm.tick

    def _locate_onset(self, candidate: Candidate, alarm: Alarm, min_start_time: int) -> None:
        """Centre `candidate` on the arrivals since the most likely onset near `alarm`."""
        arrivals = self.history.arrivals
        start = max(alarm.tick - int(CROWD_WINDOWS[-1]), min_start_time)
        start = min(start, alarm.tick - self.area.tick_seconds)  # include the alarm's own arrival
        recent = arrivals[slice(*np.searchsorted(arrivals["time"], [start, alarm.tick]))]
        east, north = project_to_metres(recent["lat"], recent["lon"], alarm.lat, alarm.lon)
        nearby = np.flatnonzero(np.hypot(east, north) <= FOCUS_RADIUS_METRES)
        counts = np.arange(len(nearby), 0, -1)
        rate = _get_baseline_rate(alarm)
        expected = (alarm.tick - recent["time"][nearby]) * (rate + MIN_HOURLY_RATE / HOUR) + 0.1
        log_ratios = counts * np.log(np.maximum(counts / expected, 1)) - np.maximum(
            counts - expected, 0
        )
        onset_count = max(len(nearby) - self.area.effective_min_users + 1, 1)
        nearby = nearby[log_ratios[:onset_count].round(6).argmax() :]
        centre = nearby[
            np.hypot(*(axis[nearby] - np.median(axis[nearby]) for axis in (east, north))).argmin()
        ]
        candidate.start_time = int(recent["time"][nearby[0]])
        # A beach is nearly a crowd on many fine days, so two busy days count as one with a crowd.
        crowd_days = max(alarm.features["crowd_days"], alarm.features["busy_days"] / 2)
        candidate.crowd.prior_crowd_days = int(crowd_days)
        candidate.crowd.median_arrivals = int(alarm.features["median_arrivals"])
        self._add_focus(candidate, (float(recent["lat"][centre]), float(recent["lon"][centre])))

    def _add_focus(self, candidate: Candidate, point: Point) -> None:
        """Add `point`, and the cells that its disc touches, the nearest first."""
        lat, lon = ((degrees // FOCUS_STEP_DEGREES + 0.5) * FOCUS_STEP_DEGREES for degrees in point)
        candidate.crowd.foci.add(lat=lat, lon=lon)
        step_count = int(2 * FOCUS_RADIUS_METRES / min(self.area.cell_size, 100)) + 1
        steps = np.arange(-step_count, step_count + 1) / step_count
        offsets = (steps[:, None] + 1j * steps).ravel()
        offsets = offsets[np.argsort(abs(offsets), kind="stable")][: (abs(offsets) <= 1).sum()]
        degrees = offsets * FOCUS_RADIUS_METRES / METRES_PER_DEGREE
        longitudes = lon + degrees.imag / np.cos(np.radians(lat))
        cells = self.cells.locate_points(lat + degrees.real, (longitudes + 180) % 360 - 180)
        candidate.cells[:] = dict.fromkeys([*candidate.cells, *cells[cells != OUTSIDE].tolist()])


def _get_expiry_time(crowd: OpenCrowd) -> float:
    timeout = IDLE_ARRIVALS * 30 * MINUTE / max(crowd.peak_count, 1)
    timeout = min(max(timeout, IDLE_TIMEOUT_RANGE[0]), IDLE_TIMEOUT_RANGE[1])
    candidate = crowd.candidate
    return min(candidate.end_time + timeout, candidate.start_time + MAX_CANDIDATE_SECONDS)


def _is_active(alarm: Alarm, min_count: float) -> bool:
    features = alarm.features
    return features["surprisal_30"] >= MIN_ACTIVE_SURPRISAL and features["count_30"] >= min_count


def _get_crowd_score(alarm: Alarm) -> float:
    size = alarm.features["crowd_size"]
    return alarm.features["crowd_score"] + min(TOLERANCE_ARRIVALS, MAX_CROWD_SIZE - size) / size


def _get_baseline_rate(alarm: Alarm) -> float:
    return alarm.features["expected_60"] / HOUR


def _get_distance(crowd: OpenCrowd, alarm: Alarm) -> float:
    first = crowd.candidate.crowd.foci[0]
    return get_distance_metres((first.lat, first.lon), (alarm.lat, alarm.lon))


def _is_near(crowd: OpenCrowd, alarm: Alarm) -> bool:
    north_metres = (crowd.candidate.crowd.foci[0].lat - alarm.lat) * METRES_PER_DEGREE
    return abs(north_metres) <= JOIN_METRES and _get_distance(crowd, alarm) <= JOIN_METRES


def _needs_focus(crowd: OpenCrowd, alarm: Alarm) -> bool:
    """Return whether `alarm` is at a busy site that no focus covers, such as a second gate."""
    foci, features = crowd.candidate.crowd.foci, alarm.features
    return (
        len(foci) < MAX_FOCI
        and features["site_count_30"] >= max(MIN_FOCUS_ARRIVALS, features["count_30"] / 2)
        and all(
            get_distance_metres((focus.lat, focus.lon), (alarm.lat, alarm.lon))
            > FOCUS_RADIUS_METRES
            for focus in foci
        )
    )


def _is_second_wave(crowd: OpenCrowd, alarm: Alarm) -> bool:
    """Return whether a new crowd has begun, such as a game after a day of ticket sales.

    The surge as a large crowd leaves is none: it follows neither a lull nor a slow first wave.
    """
    features = alarm.features
    if alarm.tick - crowd.open_time < FIRST_WAVE_SECONDS or features["score_30"] < MIN_REOPEN_SCORE:
        return False
    recent, size = features["count_30"], features["crowd_size"]
    earlier = features["count_180"] - recent
    follows_lull = earlier < MAX_LULL_CROWD_SIZES * size and recent >= LULL_RATIO * earlier / 5
    first_peak = crowd.first_wave_peak_count
    return follows_lull or (first_peak < size and recent >= SLOW_WAVE_RATIO * first_peak)


def _create_surge(features: dict[str, float], minutes: int) -> Surge:
    expected = features[f"expected_{minutes}"]
    return Surge(
        window_minutes=minutes,
        users=int(features[f"count_{minutes}"]),
        expected_users=expected,
        expected_std=(expected + expected**2 / DISPERSION) ** 0.5,
        surprise=features[f"surprisal_{minutes}"],
    )


def _end_crowd(crowd: OpenCrowd, tick: int) -> Candidate:
    crowd.candidate.ended = True
    return _snapshot_candidate(crowd, tick)


def _snapshot_candidate(crowd: OpenCrowd, tick: int) -> Candidate:
    snapshot = Candidate(tick_time=tick)
    snapshot.MergeFrom(crowd.candidate)
    return snapshot
