"""Options of the commands that call the query service."""

from collections.abc import Callable, Sequence
from typing import Any

import click

from hubbub.services.app.api import calls
from hubbub.services.app.cli.options import Command, combine_options
from hubbub.services.app.cli.parameter_types import FloatFieldsType, TimestampType

CATEGORIES = ("incident", "gathering", "sport", "entertainment", "other")


def create_enum_option(
    flag: str, field: str, prefix: str, names: Sequence[str]
) -> Callable[[Command], Command]:
    """Return a repeatable option `flag` that fills the repeated enum field `field`."""
    return click.option(
        flag,
        field,
        type=click.Choice(names, case_sensitive=False),
        multiple=True,
        callback=lambda _, __, selected_names: [
            f"{prefix}_{name.upper()}" for name in selected_names
        ],
        help=f"Only with this {prefix.lower().replace('_', ' ')}. May be repeated.",
    )


area_option = click.option("--area", help="Only in this area.")
circle_option = click.option(
    "--near",
    "circle",
    type=FloatFieldsType("lat", "lon", "radius_metres"),
    help="Only in this circle.",
)
classification_options = combine_options(
    create_enum_option("--category", "categories", "CATEGORY", CATEGORIES),
    click.option(
        "--min-probability",
        type=click.FloatRange(0, 1),
        help="Only with at least this probability.",
    ),
    click.option(
        "--min-severity", type=click.IntRange(0, 100), help="Only with at least this severity."
    ),
    click.option(
        "--kind",
        "kinds",
        multiple=True,
        help="Only of this kind, such as fire, outage or protest. May be repeated.",
    ),
    click.option(
        "--recurring/--no-recurring",
        default=None,
        help="Only a location's usual crowds, or all but those.",
    ),
)
filter_options = combine_options(
    area_option,
    click.option(
        "--bbox",
        "box",
        type=FloatFieldsType("south", "west", "north", "east"),
        help="Only in this box.",
    ),
    circle_option,
    click.option(
        "--since",
        "start_time",
        type=TimestampType(),
        help="2h (ago), or 2012-12-01T18:00 in the area's zone, or with an offset.",
    ),
    click.option("--until", "end_time", type=TimestampType(), help="The same formats as --since."),
    click.option("--words", help='Search: words, "phrases", prefix*, OR, NOT or -word.'),
)
limit_option = click.option(
    "--limit",
    type=click.IntRange(0),
    default=50,
    show_default=True,
    help="Maximum results; 0 for all.",
)
posts_option = click.option(
    "--posts", type=click.IntRange(1, 1000), default=10, show_default=True, help="Maximum posts."
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON Lines.")


def check_single_region(fields: dict[str, Any]) -> dict[str, Any]:
    """Return `fields`, or raise `UsageError` if it has both a circle and a box or polygon."""
    if fields.get("circle") and (fields.get("box") or fields.get("polygon")):
        raise click.UsageError(
            f"specify --near or {'--bbox' if 'box' in fields else '--polygon'}, not both"
        )
    return fields


def build_filter_fields(filter_values: dict[str, Any], areas: Sequence[Any]) -> dict[str, Any]:
    """Convert `filter_values` to filter message fields. Naive times use the zone of `areas`."""
    fields = dict(check_single_region(filter_values))
    for name in ("start_time", "end_time"):
        if timestamp := fields[name]:
            if not (zone := timestamp.tzinfo or calls.get_common_timezone(areas)):
                raise click.UsageError(
                    "--since and --until require a UTC offset, or a known --area"
                )
            fields[name] = calls.convert_time(timestamp, zone)
    return fields
