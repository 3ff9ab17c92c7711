"""The forecaster stage: attaches the forecast of the current hour to each `Counts` message."""

from collections.abc import Iterable
from copy import deepcopy

import numpy as np
from sqlalchemy import Connection

from hubbub.arrays import FLOAT32, INT64, UINT32, Ints, pack_array, unpack_array
from hubbub.config.area import Area
from hubbub.services.forecaster import metrics
from hubbub.services.forecaster.history import History, HistoryTable
from hubbub.services.forecaster.hourly_window import HourlyWindowMethod
from hubbub.services.forecaster.method import HOURS_PER_DAY, DailyForecast, ForecastMethod
from hubbub.services.forecaster.seasonal.method import SeasonalMethod
from hubbub.store import history
from hubbub.times import HOUR, to_local_seconds
from hubbub.v1.counts_pb2 import Counts, Hour
from hubbub.v1.forecasts_pb2 import Forecast, ForecasterState

MIN_LATE_CHANGE = 0.25  # relative change in a recomputed hour's users that counts as backfill


class Forecaster:
    """Fits once per local day, after idle ticks, and after a day of past hours is backfilled.

    The history is too large to checkpoint at every tick, so it moves to the store a day at a time.
    """

    def __init__(self, area: Area, shard: int, refine_all_cells: bool = False) -> None:
        """Create the stage for one `shard` of `area`.

        The paper's Gaussian process is fitted to a cell once the cell has enough users to alert, or
        immediately if `refine_all_cells` is set.
        """
        self.area, self.shard, self.event_time = area, shard, 0
        self._zone = area.zone_info
        self._refine_all_cells = refine_all_cells
        follows_paper = area.detection_method.follows_paper
        self._method: ForecastMethod = (
            HourlyWindowMethod() if follows_paper else SeasonalMethod(area.name)
        )
        self._min_history_hours = area.detection_method.min_history_days * HOURS_PER_DAY
        self._refiner = None
        if area.method == "paper":
            # Imported lazily, because Numba is slow to import.
            from hubbub.services.forecaster.paper.method import GaussianProcessRefiner

            self._refiner = GaussianProcessRefiner(area)
        self._history = History()
        self._daily_forecast: DailyForecast | None = None
        self._late_hours = 0
        self._is_idle = False
        self._idle_blocks: list[Counts] = []
        self._unsaved_hours: dict[int, Hour] = {}
        self._fit_seconds = metrics.FIT_SECONDS.labels(area.name)
        self._age_gauge = metrics.FORECAST_AGE.create_sample(area.name, shard)
        self._cell_count_gauge = metrics.FORECAST_CELLS.create_sample(area.name, shard)

    def process_message(self, message: Counts, db: Connection | None = None) -> list[Forecast]:
        forecast = Forecast(counts=message)
        hour = self._to_local_hour(message.start_time)
        if message.hourly_area_users:
            self._record_idle_block(forecast, hour, db)
        elif message.start_time < message.end_time:
            self._attach_forecast(forecast, hour, db)
        else:  # tombstones or recomputed history
            self._record_hours(message.hours, hour, db)
            forecast.history_hours = len(self._history)
            return [forecast]
        self.event_time, self._is_idle = message.end_time, message.idle
        return [forecast]

    def save_state(self) -> bytes:
        return ForecasterState(
            time=self.event_time,
            outlook=self._daily_forecast.to_bytes() if self._daily_forecast else b"",
            late_hours=self._late_hours,
            idle=self._is_idle,
            idle_blocks=self._idle_blocks,
            unsaved_hours=self._unsaved_hours.values(),
        ).SerializeToString()

    def restore_state(self, state: bytes, db: Connection) -> None:
        checkpoint = ForecasterState.FromString(state)
        self.event_time, self._late_hours = checkpoint.time, checkpoint.late_hours
        self._is_idle, self._idle_blocks = checkpoint.idle, list(checkpoint.idle_blocks)
        self._daily_forecast = (
            DailyForecast.from_bytes(checkpoint.outlook) if checkpoint.outlook else None
        )
        self._unsaved_hours = {
            self._to_local_hour(hour.start_time): hour for hour in checkpoint.unsaved_hours
        }
        for block in self._idle_blocks:
            self._history.add_idle_block(self._to_local_hour(block.start_time), block)
        stored_hours = history.get_shard_hours(db, self.area.name, self.shard)
        for hour, hour_counts in (stored_hours | self._unsaved_hours).items():
            self._history.set_hour(hour, hour_counts)

    def _attach_forecast(self, forecast: Forecast, hour: int, db: Connection | None) -> None:
        counts = forecast.counts
        if self._is_fit_due(hour, counts) and (self._daily_forecast or self._has_enough_history()):
            self._fit_forecast(hour, db)
        if self._daily_forecast and not (self._refiner and counts.backfill):
            self._daily_forecast = self._refine_forecast(self._daily_forecast, counts)
        if self._daily_forecast:
            _populate_forecast(forecast, self._daily_forecast, hour)
        self._age_gauge.set_value(
            (hour - self._daily_forecast.first_hour) * HOUR if self._daily_forecast else np.inf
        )
        self._record_hours(counts.hours, hour, db)
        forecast.history_hours = len(self._history)

    def _record_idle_block(self, forecast: Forecast, hour: int, db: Connection | None) -> None:
        """Add the block to the history with no fit, since its ticks are not scanned."""
        counts = forecast.counts
        block = Counts(
            start_time=counts.start_time,
            end_time=counts.end_time,
            coverage=counts.coverage,
            hourly_area_users=counts.hourly_area_users,
        )
        self._idle_blocks.append(block)
        self._history.add_idle_block(hour, block)
        self._record_hours(counts.hours, hour, db)
        if len(self._history) > 2 * self._method.history_days * HOURS_PER_DAY:
            self._evict_history(hour, db)
        self._daily_forecast = None
        forecast.ready, forecast.history_hours = self._has_enough_history(), len(self._history)
        forecast.mean = forecast.variance = pack_array([np.nan], FLOAT32)

    def _to_local_hour(self, time: int) -> int:
        return to_local_seconds(time, self._zone) // HOUR

    def _get_history_end(self, hour: int) -> int:
        """Return the end of the history that a fit at `hour` reads."""
        return hour - hour % HOURS_PER_DAY if self._method.fits_at_midnight else hour

    def _has_enough_history(self) -> bool:
        return len(self._history) >= self._min_history_hours

    def _is_fit_due(self, hour: int, counts: Counts) -> bool:
        if not self._daily_forecast:
            return True
        first_hour = self._daily_forecast.first_hour
        # Idle ticks get a fit only if they are not sent as a block, so it must not outlast them.
        if self._is_idle and not counts.idle and first_hour != self._get_history_end(hour):
            return True
        if self._to_local_hour(self.event_time - 1) == hour:  # the alert stage caches an hour
            return False
        is_current = hour - hour % HOURS_PER_DAY <= first_hour <= hour
        return not is_current or self._late_hours >= HOURS_PER_DAY

    def _fit_forecast(self, hour: int, db: Connection | None) -> None:
        end_hour = self._get_history_end(hour)
        self._evict_history(end_hour, db)
        self._daily_forecast, self._late_hours = None, 0
        table = self._build_table(end_hour)
        if np.count_nonzero(table.coverage) >= self._min_history_hours:
            with self._fit_seconds.time():
                self._daily_forecast = self._method.fit_forecast(table)
            self._cell_count_gauge.set_value(len(self._daily_forecast.cells))

    def _evict_history(self, end_hour: int, db: Connection | None) -> None:
        first_hour = end_hour - self._method.history_days * HOURS_PER_DAY
        self._history.evict_hours(before=first_hour)
        self._idle_blocks = [
            block for block in self._idle_blocks if self._to_local_hour(block.end_time) > first_hour
        ]
        self._unsaved_hours = {h: c for h, c in self._unsaved_hours.items() if h >= first_hour}
        if db:
            history.evict_hours(db, self.area.name, self.shard, before=first_hour)

    def _build_table(self, end_hour: int) -> HistoryTable:
        return self._history.build_table(
            end_hour - self._method.history_days * HOURS_PER_DAY, end_hour
        )

    def _refine_forecast(self, daily_forecast: DailyForecast, counts: Counts) -> DailyForecast:
        if not self._refiner:
            return daily_forecast
        requested = (
            daily_forecast.cells if self._refine_all_cells else self._find_alertable_cells(counts)
        )
        if not len(requested) or not len(
            cells := np.setdiff1d(requested, daily_forecast.refined_cells)
        ):
            return daily_forecast
        with self._fit_seconds.time():
            return self._refiner.refine_forecast(
                daily_forecast, self._build_table(daily_forecast.first_hour), cells
            )

    def _find_alertable_cells(self, counts: Counts) -> Ints:
        cells, windows = unpack_array(counts.cells, INT64), self.area.counted_windows
        users = unpack_array(counts.users, UINT32).reshape(len(counts.coverage), -1, len(windows))
        window_users = users[:, :, windows.index(self.area.scanned_windows[0])]
        return cells[window_users.max(axis=0) >= self.area.effective_min_users]

    def _record_hours(
        self, hours: Iterable[Hour], current_hour: int, db: Connection | None
    ) -> None:
        for hour_counts in hours:
            hour = self._to_local_hour(hour_counts.start_time)
            previous_users, users = self._history.get_area_users(hour), hour_counts.area_users
            is_expired = hour < current_hour - (self._method.history_days + 1) * HOURS_PER_DAY
            if is_expired or (hour_counts.is_lower_bound and users < (previous_users or 0)):
                continue
            if hour < current_hour and hour_counts.coverage > 0:
                self._late_hours += (
                    previous_users is None
                    or abs(users - previous_users) > MIN_LATE_CHANGE * previous_users
                )
            self._history.set_hour(hour, hour_counts)
            self._unsaved_hours[hour] = deepcopy(hour_counts)  # a reference would keep its message
        if len(self._unsaved_hours) >= HOURS_PER_DAY:
            if db:
                history.upsert_hours(db, self.area.name, self.shard, self._unsaved_hours)
            self._unsaved_hours = {}


def _populate_forecast(forecast: Forecast, daily_forecast: DailyForecast, hour: int) -> None:
    forecast.ready = True
    forecast.cells = pack_array(daily_forecast.cells, INT64)
    forecast.mean = pack_array(daily_forecast.mean[hour - daily_forecast.first_hour], FLOAT32)
    forecast.variance = pack_array(
        daily_forecast.variance[hour - daily_forecast.first_hour], FLOAT32
    )
    forecast.rate = pack_array(daily_forecast.rate, FLOAT32)
    forecast.clumping = daily_forecast.overdispersion
    if daily_forecast.recurring is not None:
        recurring = daily_forecast.recurring[hour - daily_forecast.first_hour]
        forecast.recurring = pack_array(recurring, FLOAT32) if recurring.any() else b""
