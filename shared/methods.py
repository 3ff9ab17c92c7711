"""The detection methods, and the properties of each that more than one stage depends on."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from hubbub.distributions import CountDistribution

MethodName = Literal["default", "paper", "hourly-window"]


@dataclass(frozen=True)
class DetectionMethod:
    """A value of the `method` setting. A stage reads it once, to choose its strategy."""

    window_minutes: tuple[int, ...]  # the scanned windows, unless `window` is set
    min_users: int  # per candidate, unless `min_users` is set
    min_history_days: int  # before the first forecast
    shard_count: int  # unless `shards` is set; each adds a cost per tick, and divides the fits
    follows_paper: bool  # scans and classifies as Xie et al. (2013) do

    @property
    def distribution(self) -> "CountDistribution":
        """The distribution of a count, given its forecast mean and variance."""
        from hubbub import distributions  # SciPy is slow to import

        return distributions.Gaussian() if self.follows_paper else distributions.NegativeBinomial()


_PAPER = DetectionMethod((15,), min_users=8, min_history_days=3, shard_count=8, follows_paper=True)
METHODS: dict[MethodName, DetectionMethod] = {
    "default": DetectionMethod(
        (5, 15, 30, 60, 180), min_users=3, min_history_days=1, shard_count=2, follows_paper=False
    ),
    "paper": _PAPER,
    "hourly-window": _PAPER,  # differs only in its forecaster
}
