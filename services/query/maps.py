"""Responses computed from the stored hourly maps: area status, activity and count time series."""

import time
from collections.abc import Sequence
from functools import cached_property

import numpy as np
from sqlalchemy import Connection, func, select

from hubbub.arrays import Floats, Ints, find_sorted_indices
from hubbub.cells import OUTSIDE, CellIndex, create_cell_index
from hubbub.config.area import Area
from hubbub.gazetteer.naming import get_location_namer
from hubbub.services.query import filters
from hubbub.services.query.activity_box import estimate_box
from hubbub.services.query.errors import check_argument
from hubbub.store import activity, checkpoints, sources
from hubbub.store.activity import HourlyActivity
from hubbub.times import DAY, HOUR, floor_to_hour
from hubbub.v1.events_pb2 import Event
from hubbub.v1.query_pb2 import (
    AreaState,
    AreaStatus,
    Box,
    CellActivity,
    GetActivityMapRequest,
    GetActivityMapResponse,
    GetCellCountsRequest,
    GetCellCountsResponse,
    HourCount,
    ListCellPostsRequest,
)

INTERVAL_QUANTILES = (0.05, 0.95)
EVENT_SINK_NAME = "event-keeper"  # the key of its checkpoints
MAX_CELLS = 20_000
MAX_DAYS = 31


class AreaMaps:
    def __init__(self, area: Area) -> None:
        self.area = area
        self._activity_box: tuple[int, list[float] | None] = (0, None)  # by hour start time

    @cached_property
    def area_cells(self) -> CellIndex:
        return create_cell_index(self.area)

    def get_cell_boxes(self, cells: Sequence[int] | Ints) -> list[Box]:
        return [
            _build_box(bounds)
            for bounds in self.area_cells.get_bounds(np.array(cells, np.int64)).tolist()
        ]

    def get_status(self, db: Connection) -> AreaStatus:
        area = self.area
        status = AreaStatus(name=area.name, timezone=area.timezone, tick_minutes=area.tick)
        status.state = AreaState.AREA_STATE_NO_DATA
        box: Sequence[float] | None = area.bbox
        if hour := activity.get_latest_hour(db, area.name):
            first_time_query = select(func.min(activity.activity.c.start_time)).filter_by(
                area=area.name
            )
            status.first_time.FromSeconds(db.scalar(first_time_query) or 0)
            status.complete_time.FromSeconds(hour.end_time)
            status.state = _get_area_state(hour)
            status.coverage, status.history_hours = hour.coverage, hour.history_hours
            box = box or self._get_activity_box(db, hour)
        if classified_time := checkpoints.get_event_time(db, EVENT_SINK_NAME, area.name):
            status.classified_time.FromSeconds(classified_time)
        for name, last_batch_time, is_silent in sources.get_liveness(db, area.name, time.time()):
            status.sources.add(
                name=name, last_batch_time={"seconds": int(last_batch_time)}, silent=is_silent
            )
        if box:
            status.box.CopyFrom(_build_box(box))
        return status

    def get_activity_map(
        self, db: Connection, request: GetActivityMapRequest
    ) -> GetActivityMapResponse:
        filters.validate_box(request.box)
        view_time = filters.get_timestamp_field(request, "view_time")
        max_start_time = 2**62 if view_time is None else view_time
        hour = activity.get_latest_hour(db, self.area.name, max_start_time)
        if not hour:
            return GetActivityMapResponse(state=AreaState.AREA_STATE_NO_DATA)
        if view_time is not None and view_time > max(hour.end_time, hour.start_time + HOUR):
            return self._build_missing_hour_response(db, view_time)
        indices = rank_cells(hour)
        if request.HasField("box"):
            south, west, north, east = self.area_cells.get_bounds(hour.cells[indices]).T
            indices = indices[
                filters.is_in_box(request.box, (south + north) / 2, (west + east) / 2)
            ]
        return GetActivityMapResponse(
            start_time={"seconds": hour.start_time},
            end_time={"seconds": hour.end_time},
            state=_get_area_state(hour),
            cells=self._build_cell_activity(hour, np.sort(indices[:MAX_CELLS])),
        )

    def get_cell_counts(
        self, db: Connection, request: GetCellCountsRequest
    ) -> GetCellCountsResponse:
        cell = self.resolve_cell(request)
        start = filters.get_timestamp_field(request, "start_time")
        end = filters.get_timestamp_field(request, "end_time")
        if end is None:
            latest = activity.get_latest_hour(db, self.area.name)
            end = max(latest.end_time if latest else 0, (start or 0) + 1)
        start = end - DAY if start is None else start
        check_argument(
            start < end, f"start_time ({start}) must be before end_time ({end})", "end_time"
        )
        check_argument(
            end - start <= MAX_DAYS * DAY,
            f"end_time - start_time must be at most {MAX_DAYS} days, got {end - start} s",
            "end_time",
        )
        counts = self.get_hourly_counts(db, [cell], start, end)
        [box] = self.get_cell_boxes([cell])
        location = Event(lat=(box.south + box.north) / 2, lon=(box.west + box.east) / 2)
        if request.HasField("point"):
            location.lat, location.lon = request.point.lat, request.point.lon
        if name_location := get_location_namer(self.area):
            name_location(location)
        return GetCellCountsResponse(
            cell=cell, box=box, counts=counts, place_name=location.place_name
        )

    def get_hourly_counts(
        self, db: Connection, cells: Sequence[int], start: int, end: int
    ) -> list[HourCount]:
        """Sum the counts of `cells` for each stored hour that overlaps [`start`, `end`)."""
        cell_array = np.array(cells, np.int64)
        hours = activity.get_hours_between(
            db, self.area.name, floor_to_hour(max(start, 0), self.area.zone_info), end
        )
        return [self._build_hour_count(hour, cell_array) for hour in hours]

    def _get_activity_box(self, db: Connection, latest: HourlyActivity) -> list[float] | None:
        """Return the box of the last day's users. It is computed once per hour."""
        start_time, box = self._activity_box
        if start_time != latest.start_time or not box:
            start, end = latest.start_time - DAY, latest.start_time + 1
            hours = activity.get_hours_between(db, self.area.name, start, end)
            box = estimate_box(self.area_cells, hours)
            self._activity_box = latest.start_time, box
        return box

    def resolve_cell(self, request: GetCellCountsRequest | ListCellPostsRequest) -> int:
        check_argument(request.WhichOneof("place"), "either cell or point is required", "point")
        if request.HasField("cell"):
            check_argument(
                self._has_cell(request.cell), f"{self.area.name} has no cell {request.cell}", "cell"
            )
            return request.cell
        point = request.point
        filters.validate_coordinates(point.lat, point.lon)
        cell = int(self.area_cells.locate_points(np.array([point.lat]), np.array([point.lon]))[0])
        check_argument(
            cell != OUTSIDE, f"point {point.lat},{point.lon} is outside {self.area.name}", "point"
        )
        return cell

    def _has_cell(self, cell: int) -> bool:
        try:
            south, west, north, east = self.area_cells.get_bounds(np.array([cell])).T
        except IndexError:
            return False
        if self.area.polygons:  # a polygon's bounding-box centre may lie outside it
            return cell >= 0
        box = self.area.bbox or (-90, -180, 90, 180)  # a cell may extend beyond the bbox
        lat, lon = np.clip((south + north) / 2, *box[::2]), np.clip((west + east) / 2, *box[1::2])
        return cell >= 0 and bool(self.area_cells.locate_points(lat, lon)[0] == cell)

    def _build_missing_hour_response(
        self, db: Connection, view_time: int
    ) -> GetActivityMapResponse:
        latest = activity.get_latest_hour(db, self.area.name)
        is_past = latest and view_time < latest.end_time
        return GetActivityMapResponse(
            state=AreaState.AREA_STATE_OUTAGE if is_past else AreaState.AREA_STATE_NO_DATA
        )

    def _build_cell_activity(self, hour: HourlyActivity, indices: Ints) -> list[CellActivity]:
        users, mean, surprisals = score_cells(self.area, hour, indices)
        cells = hour.cells[indices]
        columns = (
            cells.tolist(),
            self.get_cell_boxes(cells),
            *map(_to_optional_floats, (users, mean, surprisals)),
        )
        return [
            CellActivity(
                cell=cell, box=box, users=count, expected_users=expected, surprise=surprisal
            )
            for cell, box, count, expected, surprisal in zip(*columns, strict=True)
        ]

    def _build_hour_count(self, hour: HourlyActivity, cells: Ints) -> HourCount:
        indices = find_sorted_indices(hour.cells, cells)
        indices = indices[indices < len(hour.cells)]
        users, mean, variance = (
            float(a[indices].sum()) for a in (hour.users, hour.mean, hour.variance)
        )
        count = HourCount(
            start_time={"seconds": hour.start_time},
            end_time={"seconds": hour.end_time},
            state=_get_area_state(hour),
            users=None if hour.state == "outage" or np.isnan(users) else users,
        )
        if hour.state != "warming_up" and np.isfinite(mean + variance):
            count.expected_users = mean
            interval = self.area.detection_method.distribution.compute_quantiles(
                INTERVAL_QUANTILES, mean, variance
            )
            count.low_users, count.high_users = interval
        return count


def rank_cells(hour: HourlyActivity) -> Ints:
    """Return the indices of the cells of `hour`, with the most observed or expected users first."""
    return np.argsort(-np.fmax(hour.users, hour.mean), kind="stable")


def score_cells(area: Area, hour: HourlyActivity, indices: Ints) -> tuple[Floats, Floats, Floats]:
    """Return the users, the expected users and the surprisal, which is NaN without a forecast."""
    users, mean, variance = (
        a[indices].astype(float) for a in (hour.users, hour.mean, hour.variance)
    )
    surprisals = np.full(len(indices), np.nan)
    is_finite = np.isfinite(users + mean + variance)
    tail_probability = area.detection_method.distribution.compute_tail_probability(
        users[is_finite], mean[is_finite], variance[is_finite]
    )
    surprisals[is_finite] = np.abs(np.log10(np.maximum(tail_probability, 1e-300)))
    return users, mean, surprisals


def _get_area_state(hour: HourlyActivity) -> AreaState:
    return getattr(AreaState, f"AREA_STATE_{hour.state.upper()}")


def _build_box(bounds: Sequence[float]) -> Box:
    return Box(south=bounds[0], west=bounds[1], north=bounds[2], east=bounds[3])


def _to_optional_floats(values: Floats) -> list[float | None]:
    return [None if value != value else round(value, 3) for value in values.tolist()]
