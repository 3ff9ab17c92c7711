"""Source settings and input parse options."""

import codecs
import re
import tomllib
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    HttpUrl,
    SecretStr,
    WebsocketUrl,
    field_validator,
    model_validator,
)

from hubbub.config.area import Area, Name, Settings
from hubbub.config.kafka import Kafka
from hubbub.config.network import CommaSeparated

POST_FIELDS = (
    "id", "user", "time", "date", "timezone", "lat", "lon", "latlon", "lonlat", "point",
    "precision", "venue", "address", "title", "text", "tags", "url", "image",
)  # fmt: skip
PRESETS_PATH = Path(__file__).parent / "assets/source_presets.toml"
SINCE_PLACEHOLDERS = ("{since}", "{since_local}", "{since_epoch}")  # start time in a polled URL


class ParseOptions(Settings):
    timezone: str | None = None  # of naive timestamps; default: the area's
    columns: dict[str, str] = Field(default_factory=dict)  # post field -> input column name
    date_order: Literal["day-first", "month-first"] | None = None
    encoding: str | None = None  # default: UTF-8, UTF-16 or Windows-1252, detected

    @property
    def day_first(self) -> bool | None:
        return None if self.date_order is None else self.date_order == "day-first"

    @field_validator("timezone")
    @classmethod
    def _check_timezone(cls, name: str | None) -> str | None:
        return name and Area._check_timezone(name)

    @field_validator("columns")
    @classmethod
    def _check_column_fields(cls, columns: dict[str, str]) -> dict[str, str]:
        if unknown := columns.keys() - POST_FIELDS:
            raise ValueError(
                f"unknown field {min(unknown)!r}; expected one of {', '.join(POST_FIELDS)}"
            )
        return columns

    @field_validator("encoding")
    @classmethod
    def _normalize_encoding(cls, name: str | None) -> str | None:
        if name is None:
            return None
        try:
            "a".encode(name)
        except LookupError:
            raise ValueError(f"unknown encoding {name!r}; examples: cp1252, utf-16") from None
        return codecs.lookup(name).name.removesuffix("-sig")


class SourceSettings(ParseOptions):
    is_worldwide: ClassVar[bool] = False

    area: Annotated[tuple[Name, ...], CommaSeparated] = ()  # required if there are several areas
    lateness: float = Field(30, ge=0, le=6 * 3600)  # seconds that a tick waits for late posts
    idle_after: float = Field(120, gt=0, le=1800)  # seconds without data before an outage
    skew: float = Field(120, ge=0, le=3600)  # seconds that a post time may be in the future
    backfill: bool = False  # historical data: updates baselines, sends no alerts

    @property
    def idle_timeout_seconds(self) -> float:
        """Idle timeout in seconds: `idle_after` plus the poll interval `every`."""
        return self.idle_after + getattr(self, "every", 0)

    def resolve_timezone(self, area: Area) -> Self:
        """Return these settings with the time zone of `area`, unless `timezone` is set."""
        return self.model_copy(update={"timezone": self.timezone or area.timezone})


class FileSource(SourceSettings):
    kind: Literal["file"]
    paths: Annotated[tuple[Path, ...], CommaSeparated] = Field(min_length=1)
    speed: float | None = Field(None, gt=0)  # multiple of real time; default: unthrottled


class PushSource(SourceSettings):
    """Overrides the settings of a push source. Any source name may push without an entry."""

    kind: Literal["push"]


class KafkaSource(SourceSettings):
    kind: Literal["kafka"]
    topic: str = Field(pattern=r"^[A-Za-z0-9._-]{1,249}$")
    kafka: Kafka | None = None  # default: the deployment's brokers
    start: Literal["latest", "earliest"] = "latest"  # offset for the first run


def _check_http_url(url: SecretStr) -> SecretStr:
    if not url.get_secret_value().startswith(("http://", "https://")):
        raise ValueError("the URL must start with http:// or https://")
    return url


SecretUrl = Annotated[SecretStr, AfterValidator(_check_http_url)]  # may contain an API key
PollInterval = Annotated[float, Field(gt=0, le=900)]  # seconds
HistoryDays = Annotated[float, Field(ge=0, le=14)]  # fetched as backfill on the first run


class PolledSource(SourceSettings):
    every: PollInterval = 60
    history_days: HistoryDays = 0
    look_back_days: float = Field(3, ge=0, le=14)  # re-read hourly, for rows published late


class FlickrSource(PolledSource):
    kind: Literal["flickr"]
    key: SecretStr
    url: HttpUrl = HttpUrl("https://www.flickr.com/services/rest/")
    lateness: float = Field(300, ge=0, le=6 * 3600)  # Flickr indexes photos with a delay


class DatasetSource(PolledSource):
    """A table that is queried by its time column."""

    url: HttpUrl
    token: SecretStr | None = None
    where: str | None = None  # an additional condition, in the service's query language
    history_days: HistoryDays = 14

    @model_validator(mode="after")
    def _require_time_column(self) -> Self:
        if not re.fullmatch(r":?\w+", self.columns.get("time", "")):
            raise ValueError('name the time column, as in columns = { time = "created_date" }')
        return self


class SocrataSource(DatasetSource):
    kind: Literal["socrata"]


class ArcGisSource(DatasetSource):
    kind: Literal["arcgis"]
    local_times: bool = False  # the layer stores wall-clock time as if it were UTC


class Open311Source(PolledSource):
    kind: Literal["open311"]
    url: HttpUrl
    history_days: HistoryDays = 14


class FeedSource(SourceSettings):
    kind: Literal["feed"]
    url: SecretUrl
    every: PollInterval = 60


class WorldwideSource(SourceSettings):
    """A feed of text from anywhere, with no coordinates and with the whole network's deletions."""

    is_worldwide: ClassVar[bool] = True


class BlueskySource(WorldwideSource):
    kind: Literal["bluesky"]
    url: WebsocketUrl = WebsocketUrl("wss://jetstream.us-east.bsky.network/subscribe")
    profiles_url: HttpUrl = HttpUrl("https://public.api.bsky.app/xrpc/app.bsky.actor.getProfiles")
    history_hours: float = Field(0, ge=0, le=36)  # replayed as backfill on the first run


class MastodonSource(WorldwideSource):
    kind: Literal["mastodon"]
    url: HttpUrl
    token: SecretStr | None = None
    tag: str | None = None  # default: the public timeline
    local: bool = False  # only the server's own accounts
    every: PollInterval = 20


class XSource(SourceSettings):
    kind: Literal["x"]
    token: SecretStr
    url: HttpUrl = HttpUrl("https://api.x.com")
    backfill_minutes: int = Field(0, ge=0, le=5)  # requested on reconnect, if the plan allows
    monthly_budget: float = Field(100, gt=0)  # US dollars per calendar month
    post_price: float = Field(0.005, ge=0)  # US dollars per post read


class UrlSource(PolledSource):
    kind: Literal["url"]
    url: SecretUrl  # may contain any of `SINCE_PLACEHOLDERS`
    headers: dict[str, SecretStr] = Field(default_factory=dict)
    items: str | None = None  # dotted path to the list of posts; default: auto-detected
    next: str | None = None  # dotted path to the URL of the next page

    @field_validator("url")
    @classmethod
    def _check_placeholders(cls, url: SecretStr) -> SecretStr:
        if set(re.findall(r"{since\w*}", url.get_secret_value())) - set(SINCE_PLACEHOLDERS):
            raise ValueError(
                f"unknown placeholder; expected one of {', '.join(SINCE_PLACEHOLDERS)}"
            )
        return url


class PythonSource(SourceSettings):
    kind: Literal["python"]
    factory: str = Field(pattern=r"^[\w.]+:\w+$")  # module:Class
    options: dict[str, Any] = Field(default_factory=dict)  # keyword arguments for `factory`


def _apply_preset(values: Any) -> Any:
    """Merge the preset that `values` names under its other keys."""
    if not (isinstance(values, dict) and "preset" in values):
        return values
    presets = tomllib.loads(PRESETS_PATH.read_text("utf-8"))
    overrides = dict(values)
    if (name := str(overrides.pop("preset"))) not in presets:
        raise ValueError(f"unknown preset {name!r}; expected one of {', '.join(presets)}")
    if isinstance(columns := overrides.get("columns"), dict):
        overrides["columns"] = presets[name].get("columns", {}) | columns
    return presets[name] | overrides


SourceKinds = (
    ArcGisSource
    | BlueskySource
    | FeedSource
    | FileSource
    | FlickrSource
    | KafkaSource
    | MastodonSource
    | Open311Source
    | PushSource
    | PythonSource
    | SocrataSource
    | UrlSource
    | XSource
)
Source = Annotated[SourceKinds, Field(discriminator="kind"), BeforeValidator(_apply_preset)]
