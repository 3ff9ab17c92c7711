"""Options shared by several commands: paths, post files, configuration and gRPC channels."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import reduce, wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from hubbub.services.app.api.calls import QUERY_ADDRESS

if TYPE_CHECKING:
    from sqlalchemy import Connection

    from hubbub.config.area import Area
    from hubbub.config.deployment import Config

Command = Callable[..., Any]

INPUT_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
OUTPUT_FILE = click.Path(dir_okay=False, writable=True, path_type=Path)

files_argument = click.argument(
    "files", metavar="FILE...", nargs=-1, required=True, type=click.Path(path_type=Path)
)


def combine_options(*decorators: Callable[[Command], Command]) -> Callable[[Command], Command]:
    return lambda command: reduce(
        lambda inner, decorator: decorator(inner), reversed(decorators), command
    )


def check_output_path(
    path: Path | None, inputs: Iterable[Path | None], suffixes: Collection[str] = ()
) -> None:
    """Raise `UsageError` if `path` has none of `suffixes`, no parent, or overwrites `inputs`.

    Call it before the computation, so that an invalid `path` fails early.
    """
    if path is None:
        return
    if suffixes and path.suffix.lower() not in suffixes:
        raise click.UsageError(f"{path} must end in one of {', '.join(suffixes)}")
    if not path.parent.is_dir():
        raise click.UsageError(f"the directory {path.parent} does not exist")
    if path.exists() and any(path.resolve().is_relative_to(i.resolve()) for i in inputs if i):
        raise click.UsageError(f"{path} is an input, and would be overwritten")


def check_output_paths(
    paths: Sequence[Path],
    inputs: Sequence[Path | None],
    suffixes: Collection[str],
    others: Iterable[Path | None] = (),
) -> None:
    """Call `check_output_path` on `paths` and, with any suffix, on `others`. Refuse duplicates."""
    resolved_paths = set()
    for path in (*paths, *filter(None, others)):
        check_output_path(path, inputs, suffixes if path in paths else ())
        if path.resolve() in resolved_paths:
            raise click.UsageError(f"{path} is given for two outputs")
        resolved_paths.add(path.resolve())


def _parse_column_map(
    ctx: click.Context, param: click.Parameter, pairs: Sequence[str]
) -> dict[str, str]:
    if invalid_pair := next((pair for pair in pairs if "=" not in pair), None):
        raise click.BadParameter(f"{invalid_pair!r} is not FIELD=COLUMN, as in user=account")
    return {field.strip().lower(): name for field, name in (pair.split("=", 1) for pair in pairs)}


timezone_option = click.option(
    "--timezone",
    metavar="ZONE",
    help="The local time zone, also used for timestamps without an offset."
    " Example: America/New_York.  [default: UTC]",
)
column_option = click.option(
    "--column",
    "columns",
    metavar="FIELD=COLUMN",
    multiple=True,
    callback=_parse_column_map,
    help="The column that holds a field, as in user=account. May be repeated.",
)
date_order_option = click.option(
    "--date-order",
    type=click.Choice(["day-first", "month-first"]),
    help="How to read dates like 01/02/2024, if the file is ambiguous.",
)
encoding_option = click.option(
    "--encoding", metavar="NAME", help="If it is none of UTF-8, UTF-16 and Windows-1252."
)
add_read_options = combine_options(
    timezone_option,
    column_option,
    date_order_option,
    encoding_option,
    click.option(
        "--gazetteer",
        type=INPUT_FILE,
        help="An OpenStreetMap extract, to locate posts from their text and to name locations.",
    ),
    click.option(
        "--rejects",
        type=OUTPUT_FILE,
        help="Write the rows that were skipped, each with its reason, to this CSV file.",
    ),
)


def pass_config(command: Command) -> Command:
    """Add `--config` to `command`, and pass it the validated `Config` as `config`."""

    @click.option(
        "--config",
        "config_file",
        type=INPUT_FILE,
        envvar="HUBBUB_CONFIG",
        show_envvar=True,
        help="A TOML file of settings [default: hubbub.toml]. HUBBUB_* variables override it.",
    )
    @wraps(command)
    def invoke_with_config(*arguments: Any, config_file: Path | None, **options: Any) -> Any:
        from hubbub.config.deployment import load_config

        return command(*arguments, config=load_config(config_file), **options)

    return invoke_with_config


area_option = click.option("--area", "area_name", help="Required if there are several areas.")


@contextmanager
def open_area_store(
    config: "Config", area_name: str | None
) -> Iterator[tuple["Area", "Connection"]]:
    """Yield the area `area_name` of `config` and a transaction on the store.

    `area_name` may be None if `config` has exactly one area.
    """
    from hubbub.services.app.runtime.stores import open_store

    if area_name not in config.areas and (area_name or len(config.areas) > 1):
        raise click.UsageError(f"--area must be one of {', '.join(config.areas)}")
    with open_store(config, allow_migration=False) as engine, engine.begin() as db:
        yield config.areas[area_name or next(iter(config.areas))], db


def pass_channel(default_address: str = QUERY_ADDRESS) -> Callable[[Command], Command]:
    """Return a decorator that passes a gRPC `channel`, and reports RPC errors as one line."""

    def decorate_command(command: Command) -> Command:
        @click.option(
            "--server",
            default=default_address,
            show_default=True,
            envvar="HUBBUB_SERVER" if default_address == QUERY_ADDRESS else None,
            show_envvar=True,
            help="HOST:PORT of the gRPC listener, or https://HOST:PORT for TLS.",
        )
        @click.option("--token", envvar="HUBBUB_TOKEN", show_envvar=True, help="An access token.")
        @click.option(
            "--ca-file",
            type=INPUT_FILE,
            envvar="HUBBUB_CA_FILE",
            show_envvar=True,
            help="Use TLS, and trust this certificate authority.",
        )
        @wraps(command)
        def invoke_with_channel(
            *arguments: Any, server: str, token: str | None, ca_file: Path | None, **options: Any
        ) -> Any:
            from hubbub.serving.client import open_channel

            with open_channel(server, token, ca_file) as channel:
                return command(*arguments, channel=channel, **options)

        return invoke_with_channel

    return decorate_command
