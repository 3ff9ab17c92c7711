"""The deployment configuration, loaded from a TOML file and `HUBBUB_*` environment variables."""

import json
import os
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, SecretStr, field_validator, model_validator
from pydantic_settings import BaseSettings, EnvSettingsSource, SettingsConfigDict

from hubbub.config.area import Area, Name, Settings
from hubbub.config.kafka import Kafka
from hubbub.config.network import Access, Listeners, Tls
from hubbub.config.sources import Source
from hubbub.config.validation import validate_settings
from hubbub.errors import InputError

DEFAULT_FILE = Path("hubbub.toml")
ORIGIN = re.compile(r"https?://[a-z0-9.-]+(:\d+)?(?=/)", re.IGNORECASE)
PREFIX, NESTING = "HUBBUB_", "__"
# Pydantic puts the kind of a source into the path of an error, after its name.
_SOURCE_KIND = re.compile(r"^(sources\.[^.]+)\.[^.]+")
OPTION_VARIABLES = {f"{PREFIX}{name}" for name in ("CONFIG", "SERVER", "TOKEN", "CA_FILE", "USER")}

LogLevel = Literal["debug", "info", "warning", "error"]


class AlertSettings(Settings):
    """Alert delivery settings of the query service."""

    # Public URL of the map. Alerts link to their event under it.
    map_url: str | None = Field(None, pattern=r"^https?://[^\s<>|#]+$")
    # Allows receivers with loopback, private and link-local addresses.
    allow_private: bool = False
    timeout: float = Field(10, gt=0, le=60)  # seconds per delivery attempt
    first_retry: float = Field(2, gt=0, le=300)  # seconds; doubles with each retry
    silence_after: float = Field(900, ge=1)  # seconds without a live tick before an outage alert


class Basemap(Settings):
    """A map background to use instead of the gazetteers' streets."""

    tiles: str | None = None  # URL template of 256-pixel raster tiles, with {z}, {x} and {y}
    pmtiles: Path | None = None  # a PMTiles file, which the query service serves
    style: str | None = None  # URL of a MapLibre style
    # Origins of the style's tiles, glyphs and sprites, other than that of `style`
    origins: tuple[Annotated[str, Field(pattern=r"^https?://[a-zA-Z0-9.-]+(:\d+)?$")], ...] = ()
    credit: str = Field("", max_length=200)  # attribution shown on the map

    @field_validator("tiles")
    @classmethod
    def _check_tile_template(cls, url: str | None) -> str | None:
        if url and not all(placeholder in url for placeholder in ("{z}", "{x}", "{y}")):
            raise ValueError("the tile URL must contain {z}, {x} and {y}")
        return url

    @model_validator(mode="after")
    def _check_source(self) -> Self:
        if sum(map(bool, (self.tiles, self.pmtiles, self.style))) > 1:
            raise ValueError("tiles, pmtiles and style are mutually exclusive")
        for name, url in (("tile", self.tiles), ("style", self.style)):
            if url and not ORIGIN.match(url):
                raise ValueError(
                    f"the {name} URL must start with http:// or https:// and a fixed host"
                )
        return self

    def get_origins(self) -> list[str]:
        """Return the origins that a browser contacts for this background."""
        match = ORIGIN.match(self.tiles or self.style or "")
        return [match[0], *self.origins] if match else []


class Config(Settings):
    areas: dict[Name, Area] = Field(default_factory=lambda: {"default": Area()}, min_length=1)
    sources: dict[Name, Source] = Field(default_factory=dict)

    data: Path = Path("hubbub-data")  # directory of the embedded store and its pseudonym key
    store: SecretStr | None = None  # database URL; may contain a password
    pseudonym_key: SecretStr | None = Field(None, min_length=16)
    kafka: Kafka = Field(default_factory=Kafka)

    listen: Listeners = Field(default_factory=Listeners)
    advertised_host: str | None = None  # at which the other collector replicas reach this one
    access: Access = Field(default_factory=Access)
    tls: Tls | None = None
    post_links: bool = True  # whether to expose post URLs, which identify their authors
    alerts: AlertSettings = Field(default_factory=AlertSettings)
    map: Basemap = Field(default_factory=Basemap)
    log_level: Annotated[LogLevel, BeforeValidator(lambda name: str(name).lower())] = "info"

    @property
    def store_url(self) -> str:
        return self.store.get_secret_value() if self.store else f"sqlite:///{self.data}/hubbub.db"

    @field_validator("areas", mode="before")
    @classmethod
    def _set_area_names(cls, areas: Any) -> Any:
        if not isinstance(areas, Mapping):
            raise ValueError("expected one table per area, as in [areas.nyc]")
        return {
            name: {"name": name, **area} if isinstance(area, Mapping) else area
            for name, area in areas.items()
        }

    @field_validator("areas")
    @classmethod
    def _check_area_names(cls, areas: dict[str, Area]) -> dict[str, Area]:
        if mismatched := next((name for name, area in areas.items() if area.name != name), None):
            raise ValueError(f"the table key is the area name; remove `name` from {mismatched}")
        return areas

    @field_validator("store")
    @classmethod
    def _check_store_url(cls, url: SecretStr | None) -> SecretStr | None:
        if url and not url.get_secret_value().startswith(("sqlite:///", "postgresql://")):
            raise ValueError("expected sqlite:///FILE or postgresql://USER:PASSWORD@HOST/NAME")
        return url

    @model_validator(mode="after")
    def _check_token_areas(self) -> Self:
        for name, token in self.access.tokens.items():
            if unknown := set(token.areas or ()) - self.areas.keys():
                raise ValueError(f"access.tokens.{name}.areas: there is no area {min(unknown)}")
        return self


class _EnvironmentSchema(Config, BaseSettings):
    """Describes the variables to pydantic-settings. `Config()` never reads the environment."""

    model_config = SettingsConfigDict(env_prefix=PREFIX, env_nested_delimiter=NESTING)


class _VariableSource(EnvSettingsSource):
    """Reads `variables`, decoding JSON by the value's syntax instead of the field's type.

    The default decoding requires JSON for every tuple, which would reject `a:1,b:2`.
    """

    def __init__(self, variables: Mapping[str, str]) -> None:
        super().__init__(_EnvironmentSchema)
        self.env_vars = {name.lower(): _parse_value(text) for name, text in variables.items()}

    def decode_complex_value(self, field_name: str, field: Any, value: Any) -> Any:
        return value


def load_config(path: Path | None = None) -> Config:
    """Load `path` (default: `hubbub.toml`, if it exists). Environment variables override it."""
    path = path or (DEFAULT_FILE if DEFAULT_FILE.exists() else None)
    variables = {
        name: text
        for name, text in sorted(os.environ.items())
        if name.startswith(PREFIX) and name not in OPTION_VARIABLES and text
    }
    values = _merge_settings(_read_toml(path) if path else {}, _read_variables(variables))

    def format_setting(setting: str) -> str:
        setting = _SOURCE_KIND.sub(r"\1", setting)
        file_label = f"{path}: {setting}" if path else setting
        return _find_variable(setting, variables) or file_label

    return validate_settings(Config, values, format_setting)


def _read_toml(path: Path) -> dict[str, Any]:
    """Parse `path`. Unlike the TOML source of pydantic-settings, accept a byte-order mark."""
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except UnicodeDecodeError:
        raise InputError(f"{path}: not UTF-8 text; save it as UTF-8") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{path}: invalid TOML: {error}") from None


def _read_variables(variables: Mapping[str, str]) -> dict[str, Any]:
    """Map `HUBBUB_KAFKA__SERVERS=x` to `{"kafka": {"servers": "x"}}`.

    Raises `InputError` for a variable that matches no setting, which pydantic-settings ignores.
    """
    values = _VariableSource(variables)()
    for name in variables:
        section = values
        for key in _split_name(name):
            if not isinstance(section, dict) or key not in section:
                raise InputError(f"{name}: unknown setting")
            section = section[key]
    return values


def _merge_settings(base: Any, override: Any) -> Any:
    if not (isinstance(base, dict) and isinstance(override, dict)):
        return override
    return base | {key: _merge_settings(base.get(key), value) for key, value in override.items()}


def _find_variable(setting: str, variables: Mapping[str, str]) -> str | None:
    """Return the environment variable that set the dotted path `setting`, if exactly one did."""
    setting_keys = setting.split(".")
    matches = [
        name
        for name in variables
        if _split_name(name)[: len(setting_keys)] == setting_keys[: len(_split_name(name))]
    ]
    return matches[0] if len(matches) == 1 else None


def _split_name(name: str) -> list[str]:
    return name.removeprefix(PREFIX).lower().split(NESTING)


def _parse_value(text: str) -> Any:
    """Decode JSON lists and objects. Return other values, such as `[::1]:8080`, unchanged."""
    try:
        return json.loads(text) if text.startswith(("[", "{")) else text
    except (ValueError, RecursionError):
        return text
