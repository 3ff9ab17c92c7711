"""A binner for runs that need no forecast."""

from collections.abc import Iterator

from sqlalchemy import Connection

from hubbub.config.area import Area
from hubbub.services.binner.stage import Binner
from hubbub.v1.counts_pb2 import Counts


class UncountedBinner(Binner):
    """Stores the same posts and closes the same ticks as `Binner`, but counts no users."""

    def __init__(self, area: Area) -> None:
        super().__init__(area.model_copy(update={"shards": 1}))
        self.profile.subcell_counter = None

    def _close_run(self, end: int, db: Connection) -> Iterator[Counts]:
        start = self.event_time
        if not self._skip_gap(end):
            self._unassign_centroid_posts(start, end, db)
            self.state.time = end
            coverage = self._compute_coverage(start, end)
            yield from self._create_messages(start, end, coverage=coverage.tolist())
