"""The alert stage: consumes every shard's forecasts and emits candidates."""

from collections.abc import Iterator

from sqlalchemy import Connection

from hubbub.arrays import Ints
from hubbub.config.area import Area
from hubbub.services.alert import metrics
from hubbub.services.alert.activity_writer import ActivityWriter
from hubbub.services.alert.bypass import create_candidates_message
from hubbub.services.alert.forecast_corrector import AreaForecast
from hubbub.services.alert.shard_barrier import ShardBarrier, concatenate_counts
from hubbub.services.alert.strategy import select_strategy
from hubbub.store import retention
from hubbub.times import DAY, HOUR, floor_to_hour
from hubbub.v1.candidates_pb2 import Candidate, Candidates
from hubbub.v1.counts_pb2 import Counts
from hubbub.v1.forecasts_pb2 import Forecast
from hubbub.v1.states_pb2 import AlertState

COMPACTION_INTERVAL_RUNS = 12


class AlertStage:
    def __init__(self, area: Area) -> None:
        self.area = area
        self.strategy = select_strategy(area)
        self.scanner = self.strategy.scanner(area)
        self.corrector = self.strategy.corrector(area)
        self.barrier = ShardBarrier(area)
        self._set_state(AlertState())
        self.activity_writer = ActivityWriter(area)
        self._run_count = 0
        # Export zeros, so that the first increment is an increase.
        self._candidate_counter = metrics.CANDIDATES.labels(area.name)
        metrics.MISSING_SHARDS.labels(area.name)

    @property
    def event_time(self) -> int:
        return self.state.time

    def save_state(self) -> bytes:
        saved = AlertState(
            waiting=self.barrier.buffered_forecasts, parked=self.barrier.spilled_counts
        )
        saved.MergeFrom(self.state)
        saved.leveller = self.corrector.save_state()
        return saved.SerializeToString(deterministic=True)

    def restore_state(self, state: bytes, db: Connection) -> None:
        saved = AlertState.FromString(state)
        self.corrector.restore_state(saved.leveller)
        self.barrier = ShardBarrier(self.area, saved.waiting, saved.parked)
        self._set_state(saved)

    def _set_state(self, state: AlertState) -> None:
        """Replace the state with a copy of `state`, which frees overwritten protobuf fields."""
        self.state = AlertState(
            time=state.time,
            baseline=state.baseline,
            threshold=state.threshold,
            episodes=state.episodes,
        )
        self.baseline = self.strategy.baseline(self.area, self.state.baseline)
        self.threshold = self.strategy.threshold(self.area, self.scanner, self.state.threshold)
        self.candidate_tracker = self.strategy.candidate_tracker(self.area, self.state.episodes)

    def process_message(self, message: Forecast, db: Connection) -> Iterator[Candidates]:
        for forecasts in self.barrier.add_forecast(message, db):
            counts = forecasts[0].counts
            output = create_candidates_message(counts)
            if counts.coverage:
                output.candidates.extend(self._process_interval(forecasts, db))
            elif counts.hours:
                self.activity_writer.write_history(forecasts, db)
            output.end_time = self.event_time
            yield output

    def _process_interval(self, forecasts: list[Forecast], db: Connection) -> Iterator[Candidate]:
        counts = forecasts[0].counts
        if len(forecasts) < self.area.shards:
            metrics.MISSING_SHARDS.labels(self.area.name).inc(self.area.shards - len(forecasts))
        if counts.hourly_area_users:
            yield from self._end_all_candidates(counts)
            self.activity_writer.write_idle_block(forecasts, db)
        else:
            area_forecast = self.corrector.correct_forecasts(forecasts)
            is_scanned = area_forecast.ready and not counts.idle
            cells, users = concatenate_counts(forecasts, len(self.baseline.window_seconds))
            if counts.start_time > self.event_time or not is_scanned:
                yield from self._end_all_candidates(counts)
            if is_scanned:
                yield from self._detect_surges(forecasts, area_forecast, cells, users)
            if not counts.idle:
                self.baseline.record_users(users)
            hour_users = users[-1, :, self.baseline.hour_window_index]
            baseline = self.baseline if is_scanned else None
            self.activity_writer.write_run(counts, area_forecast, baseline, cells, hour_users, db)
        if counts.end_time // DAY > self.event_time // DAY:
            retention.expire_activity_by_event_time(db, self.area, counts.end_time - HOUR)
        self.state.time = counts.end_time
        self._run_count += 1
        if self._run_count % COMPACTION_INTERVAL_RUNS == 0:
            self._set_state(self.state)

    def _end_all_candidates(self, counts: Counts) -> Iterator[Candidate]:
        return self.candidate_tracker.end_all_candidates(counts.start_time + self.area.tick_seconds)

    def _detect_surges(
        self, forecasts: list[Forecast], area_forecast: AreaForecast, cells: Ints, users: Ints
    ) -> Iterator[Candidate]:
        counts = forecasts[0].counts
        hour_start = floor_to_hour(counts.start_time, self.area.zone_info)
        if self.baseline.set_hour_forecast(hour_start, area_forecast):
            self.threshold.begin_hour(hour_start, area_forecast, counts.coverage[0])
        window_counts = self.baseline.build_window_counts(counts, cells, users)
        subcells = [subcell for forecast in forecasts for subcell in forecast.counts.spots]
        alarms = self.scanner.scan_windows(window_counts, subcells, self.threshold.surprisal)
        self.candidate_tracker.time_resolution_seconds = counts.time_resolution_seconds
        known_ids = {entry.candidate.id for entry in self.state.episodes.open}
        for candidate in self.candidate_tracker.apply_alarms(window_counts, alarms):
            if candidate.id not in known_ids:
                self._candidate_counter.inc()
                known_ids.add(candidate.id)
            if candidate.ended:
                self.threshold.record_ended_candidate(candidate.peak.surprise)
            yield candidate
