"""The bounding box of an area that has no `bbox`, from where its users are."""

from collections.abc import Iterable

import numpy as np

from hubbub.cells import CellIndex
from hubbub.store.activity import HourlyActivity

TRIM_FRACTION = 0.02  # of users, excluded on each side
OUTLIER_DISTANCE_RATIO = 4  # to the distance from the centre that holds 75% of the users
MIN_OUTLIER_DEGREES = 0.5


def estimate_box(cell_index: CellIndex, hours: Iterable[HourlyActivity]) -> list[float] | None:
    """Return south, west, north and east: user-weighted quantiles, which exclude outliers."""
    columns = [
        (hour.cells, np.nan_to_num(hour.mean if np.nansum(hour.mean) > 0 else hour.users))
        for hour in hours
    ]
    cells, weights = map(np.concatenate, zip(*columns, strict=True))
    if not weights.any():
        return None
    levels = (TRIM_FRACTION,) * 2 + (1 - TRIM_FRACTION,) * 2
    bounds = cell_index.get_bounds(cells)
    # A national feed can have more users abroad than the trim removes.
    centre = [_get_quantile(side, 0.5, weights) for side in bounds.T[:2]]
    distances = np.hypot(*(bounds[:, :2] - centre).T)
    max_distance = OUTLIER_DISTANCE_RATIO * _get_quantile(distances, 0.75, weights)
    weights = weights * (distances <= max(max_distance, MIN_OUTLIER_DEGREES))
    return [_get_quantile(s, level, weights) for s, level in zip(bounds.T, levels, strict=True)]


def _get_quantile(values: np.ndarray, level: float, weights: np.ndarray) -> float:
    return float(np.quantile(values, level, weights=weights, method="inverted_cdf"))
