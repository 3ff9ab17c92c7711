"""What the binner learns about an area's stream: source rates, rounding, centroids and subcells."""

from functools import partial

import numpy as np
from sqlalchemy import Connection

from hubbub.arrays import Floats, Ints
from hubbub.cells import CellIndex
from hubbub.config.area import Area
from hubbub.resolution import infer_coordinate_resolution, infer_time_resolution
from hubbub.services.binner import centroids, venues
from hubbub.services.binner.counter import SubcellCounter
from hubbub.services.binner.observations import Observations, find_distinct_indices
from hubbub.times import DAY, HOUR, floor_to_hour, to_local_seconds
from hubbub.v1.states_pb2 import BinnerState, TimeRounding
from hubbub.watermark import WatermarkTracker

MIN_SAMPLE_POSTS = 50
# (posts, seconds): a block that has this many posts ends at the next multiple of this many seconds.
BLOCK_LIMITS = ((10_000, HOUR), (MIN_SAMPLE_POSTS, 4 * HOUR), (1, 7 * DAY))
MAX_SAMPLE_POSTS = 200  # for inferring a resolution
RATE_HOURS = 72  # time constant of each source's baseline rate
MIN_EXPOSURE = 0.25  # of a tick that has posts; the rate of a new source is not yet known
MIN_LATTICE_DEGREES = 0.005  # on a finer lattice, a centroid still stands out
MAX_TIME = 2**40


class StreamProfile:
    """Is updated with blocks of posts that end at fixed event times, whatever the batching."""

    def __init__(self, area: Area, cells: CellIndex, state: BinnerState) -> None:
        self.area, self.state = area, state
        self.subcell_counter: SubcellCounter | None = None
        self._min_centroid_shares = centroids.PAPER_MIN_SHARES
        if not area.detection_method.follows_paper:
            self.subcell_counter = SubcellCounter(area, cells)
            self._min_centroid_shares = centroids.DEFAULT_MIN_SHARES

    @property
    def centroids(self) -> list[complex]:
        return centroids.get_centroids(self.state)

    @property
    def time_resolution_seconds(self) -> int:
        """The coarsest step among the sources whose timestamps are rounded, or 0."""
        return max((r.step_seconds for r in self.state.time_roundings.values()), default=0)

    def find_block_end(self, times: Ints) -> int:
        """Return the current block's end, which depends only on the sorted `times` before it."""
        times = times[times.searchsorted(self.state.profile_time) :]
        ends = [
            (int(times[count - 1]) // step + 1) * step
            for count, step in BLOCK_LIMITS
            if len(times) >= count
        ]
        return floor_to_hour(min(ends) + HOUR - 1, self.area.zone_info) if ends else MAX_TIME

    def add_block(
        self, observations: Observations, end: int, watermarks: WatermarkTracker, db: Connection
    ) -> bool:
        """Learn from the on-time posts up to `end`. Return True on a new centroid."""
        start, self.state.profile_time = self.state.profile_time, end
        rows = find_distinct_indices(observations.user, observations.time // HOUR)
        user_sources = observations.source[rows]
        for source, seconds in watermarks.get_covered_seconds(start, end).items():
            hours = seconds / HOUR
            if hours >= 1:
                observed_rate = np.count_nonzero(user_sources == source) / hours
                rate = self.state.rates.get(source, observed_rate)
                self.state.rates[source] = rate + (observed_rate - rate) * min(
                    hours / RATE_HOURS, 1
                )
        return self._update_profile(observations, end - start, db)

    def add_late_posts(self, observations: Observations, db: Connection) -> bool:
        """Learn from a batch of backfill. Return True on a new centroid."""
        return len(observations) >= MIN_SAMPLE_POSTS and self._update_profile(observations, 0, db)

    def compute_exposure(self, edges: Ints, coverage: Floats, times: Ints) -> Floats:
        """Return each tick's expected posts, as a multiple of its even share of the forecast.

        `edges` bound the ticks, and `times` are those of their posts, ascending.
        """
        exposure = coverage
        if coverage.min() < MIN_EXPOSURE:
            has_posts = np.diff(times.searchsorted(edges)) > 0
            floored = np.where(coverage > 0, np.maximum(coverage, MIN_EXPOSURE), 1)
            exposure = np.where(has_posts, floored, coverage)
        roundings, rates = self.state.time_roundings, self.state.rates
        total_rate = sum(rates.values()) + 1e-9
        factor = np.ones(len(coverage))
        for source, rounding in sorted(roundings.items()):
            share = rates[source] / total_rate if source in rates else 0.0
            instants = np.diff(-((rounding.phase_seconds - edges) // rounding.step_seconds))
            factor += share * (instants * rounding.step_seconds / self.area.tick_seconds - 1)
        return exposure * factor

    def _update_profile(
        self, observations: Observations, elapsed_seconds: int, db: Connection
    ) -> bool:
        time = int(observations.time.max())
        utc_offset = to_local_seconds(time, self.area.zone_info) - time
        if len(observations) >= MIN_SAMPLE_POSTS:
            self._infer_resolutions(observations, utc_offset)
        if self.subcell_counter:
            located = observations.exclude_points(self.centroids).filter_located()
            self.subcell_counter.update_baseline(located, elapsed_seconds, db)
        if self.state.coordinate_resolution_degrees >= MIN_LATTICE_DEGREES:
            del self.state.piles[:]  # every point of the lattice has the signature of a centroid
            return False
        start = time - centroids.LOOKBACK_DAYS * DAY
        is_venue = partial(venues.is_venue, db, self.area.name, start=start, end=time + 1)
        return centroids.update_centroids(
            self.state, observations, utc_offset, self._min_centroid_shares, is_venue
        )

    def _infer_resolutions(self, observations: Observations, utc_offset: int) -> None:
        sample = observations[:: len(observations) // MAX_SAMPLE_POSTS + 1]
        self.state.coordinate_resolution_degrees = infer_coordinate_resolution(sample.point)
        for source in set(sample.source):
            times = sample.time[sample.source == source]
            step = infer_time_resolution(times, utc_offset)
            previous = self.state.time_roundings.get(source)
            if step:
                phase = int(np.median(times % step))
                self.state.time_roundings[source].CopyFrom(
                    TimeRounding(step_seconds=step, phase_seconds=phase)
                )
            # A dense block has too few distinct timestamps to show their step again.
            elif (
                previous and np.mean(times % previous.step_seconds == previous.phase_seconds) < 0.5
            ):
                del self.state.time_roundings[source]
