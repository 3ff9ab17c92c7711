"""Per-area settings: geometry, detection method, models and retention."""

from pathlib import Path
from typing import Annotated, Literal, Self
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from hubbub.config.validation import NAME_PATTERN
from hubbub.methods import METHODS, DetectionMethod, MethodName
from hubbub.times import MINUTE

Name = Annotated[str, Field(pattern=NAME_PATTERN)]
Box = tuple[float, float, float, float]  # south, west, north, east, in degrees


class Settings(BaseModel):
    """Base class of configuration sections: immutable, and unknown keys are errors."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


def check_box(box: Box) -> Box:
    south, west, north, east = box
    if not (-90 <= south < north <= 90 and -180 <= west < east <= 180):
        raise ValueError("expected south,west,north,east in degrees, south < north, west < east")
    return box


class Area(Settings):
    name: Name = "default"
    timezone: str = "UTC"

    bbox: Box | None = None
    grid: tuple[Annotated[int, Field(ge=1, le=100_000)], ...] | None = Field(
        None, min_length=2, max_length=2
    )
    cell_size: float = Field(500, ge=20, le=100_000)  # metres
    polygons: Path | None = None

    gazetteer: Path | None = None  # an OpenStreetMap extract
    keywords: tuple[str, ...] = ()  # further names of the area, for worldwide feeds

    method: MethodName = "default"
    tick: Literal[1, 3, 5] = 5  # minutes; each divides every zone's UTC offset
    shards: int = Field(
        default_factory=lambda area: METHODS[area["method"]].shard_count, ge=1, le=256
    )

    # The forecaster
    engine: Literal["toeplitz", "gpy"] = "toeplitz"
    kernel: str | None = None  # "module:function" that returns a GPy kernel

    # The alert stage
    window: int | None = Field(None, ge=1, le=360)  # minutes
    min_users: int | None = Field(None, ge=1)
    false_candidates: float = Field(120, gt=0, le=1000)  # per day

    # The classifier
    model: Path | None = None
    min_probability: float | None = Field(None, ge=0, le=1)

    # The clusterer
    cluster_hours: int = Field(48, ge=1, le=24 * 14)
    pair_model: Path | None = None
    term_models: tuple[Path, ...] = ()

    # Retention, in days of event time or since ingestion, whichever ends first
    post_days: int = Field(30, ge=9)
    event_days: int = Field(365, ge=1)
    tombstone_days: int = Field(365, ge=1)  # since the deletion

    @property
    def zone_info(self) -> ZoneInfo:
        return ZoneInfo(self.timezone)

    @property
    def tick_seconds(self) -> int:
        return self.tick * MINUTE

    @property
    def scanned_windows(self) -> tuple[int, ...]:
        """The window lengths, in minutes, that the alert stage scans for surges."""
        if self.window:
            return (self.window,)
        windows = self.detection_method.window_minutes
        return tuple(minutes + -minutes % self.tick for minutes in windows)  # whole ticks

    @property
    def counted_windows(self) -> tuple[int, ...]:
        """The window lengths, in minutes, that the binner counts: `scanned_windows` and 60."""
        return tuple(sorted({*self.scanned_windows, 60}))

    @property
    def effective_min_users(self) -> int:
        return self.min_users or self.detection_method.min_users

    @property
    def detection_method(self) -> DetectionMethod:
        return METHODS[self.method]

    @field_validator("tick", mode="before")
    @classmethod
    def _parse_tick(cls, tick: object) -> object:
        return int(tick) if isinstance(tick, str) and tick.isdecimal() else tick

    @field_validator("timezone")
    @classmethod
    def _check_timezone(cls, name: str) -> str:
        try:
            ZoneInfo(name)
        except (ZoneInfoNotFoundError, ValueError, OSError):
            raise ValueError(f"unknown time zone {name!r}; example: America/New_York") from None
        return name

    @field_validator("bbox")
    @classmethod
    def _check_bbox(cls, box: Box | None) -> Box | None:
        return box and check_box(box)

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        if self.grid and not self.bbox:
            raise ValueError("grid requires bbox")
        if self.grid and self.polygons:
            raise ValueError("grid and polygons are mutually exclusive")
        if self.window and self.window % self.tick:
            raise ValueError(
                f"window {self.window} is not a multiple of the {self.tick}-minute tick"
            )
        if self.kernel and self.engine != "gpy":
            raise ValueError(f"kernel requires engine 'gpy', got {self.engine!r}")
        return self
