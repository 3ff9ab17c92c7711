"""A global grid of small squares, called sites. A disc is a set of sites, so counts add up."""

from dataclasses import dataclass

import numpy as np

from hubbub.arrays import Floats, Ints
from hubbub.cells import METRES_PER_DEGREE

COLUMN_BITS = 19  # site id = row << COLUMN_BITS | column; at most 37 bits for sites of 100 m
DISC_RADIUS_SITES = 1.9
_OFFSETS = np.arange(-2, 3)


def expand_ranges(starts: Ints, ends: Ints) -> tuple[Ints, Ints]:
    """Return (index of its range, value) for each value from `starts[i]` to before `ends[i]`."""
    lengths = ends - starts
    ranges = np.repeat(np.arange(len(starts)), lengths)
    return ranges, np.arange(len(ranges)) + (ends - lengths.cumsum())[ranges]


@dataclass(frozen=True)
class SiteGrid:
    """Each row has a whole number of columns, so discs wrap at longitude ±180."""

    size_metres: float

    @property
    def radius_metres(self) -> float:
        return DISC_RADIUS_SITES * self.size_metres

    def locate_points(self, lat: Floats, lon: Floats) -> Ints:
        """Return the site id of each point."""
        rows = ((lat + 90) * METRES_PER_DEGREE // self.size_metres).astype(np.int64)
        column_counts = self._count_columns(rows)
        columns = ((lon + 180) / 360 * column_counts).astype(np.int64) % column_counts
        return rows << COLUMN_BITS | columns

    def find_discs(self, sites: Ints) -> tuple[Ints, Ints]:
        """Return (index into `sites`, member site) for each site within `radius_metres`."""
        rows, columns = sites >> COLUMN_BITS, sites & (1 << COLUMN_BITS) - 1
        member_rows = (rows[:, None] + _OFFSETS)[:, :, None]
        column_counts = self._count_columns(member_rows)
        centres = ((columns + 0.5) / self._count_columns(rows))[:, None, None] * column_counts
        member_columns = centres.astype(np.int64) + _OFFSETS
        squared_distances = (member_columns + 0.5 - centres) ** 2 + _OFFSETS[:, None] ** 2
        is_member = squared_distances <= DISC_RADIUS_SITES**2
        members = member_rows << COLUMN_BITS | member_columns % column_counts
        return np.nonzero(is_member)[0], members[is_member]

    def _count_columns(self, rows: Ints) -> Ints:
        lat = (rows + 0.5) * self.size_metres / METRES_PER_DEGREE - 90
        circumference = 360 * METRES_PER_DEGREE * np.cos(np.radians(lat))
        return np.maximum(circumference // self.size_metres, len(_OFFSETS)).astype(np.int64)


FINE_GRID = SiteGrid(100)  # a disc holds a stadium or a square
COARSE_GRID = SiteGrid(300)  # a disc holds the surrounding streets
