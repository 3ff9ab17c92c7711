"""The options that set the fields of a subscription, in `create`, `update` and `preview`."""

from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from hubbub.errors import InputError
from hubbub.services.app.cli import query_options
from hubbub.services.app.cli.options import INPUT_FILE, combine_options
from hubbub.services.app.cli.parameter_types import (
    CountPerDurationType,
    DurationType,
)

MAX_POLYGON_BYTES = 1_000_000
# The values of `--clear`, and the field that each resets.
CLEARABLE_FIELDS = {
    "area": "area",
    "fence": "region",
    "category": "categories",
    "kind": "kinds",
    "recurring": "recurring",
    "words": "words",
    "mute": "muted_venues",
    "watch": "watch",
    "quiet": "quiet_hours",
    "rate-limit": "rate_limit",
}
QUIET_HOURS_OPTIONS = {"quiet_timezone": "timezone", "quiet_override": "override_severity"}


rule_options = combine_options(
    click.option("--name", "display_name", help="A display name."),
    query_options.area_option,
    query_options.circle_option,
    click.option(
        "--polygon",
        type=INPUT_FILE,
        help="Only inside the polygons of this GeoJSON file.",
    ),
    query_options.classification_options,
    click.option("--min-users", type=click.IntRange(0, 10**6), help="Only with this many users."),
    click.option(
        "--include-rejected/--no-include-rejected",
        help="Also rejected candidates with at least --min-probability.",
    ),
    click.option(
        "--words", multiple=True, help="Only with all of these words. Repeat it for alternatives."
    ),
    click.option(
        "--mute", "muted_venues", multiple=True, help="Never at this venue. May be repeated."
    ),
    click.option(
        "--watch",
        type=CountPerDurationType("min_users", "window"),
        help="Match posts instead of events: 3/30m is 3 users within 30 minutes.",
    ),
    click.option("--quiet", metavar="HH:MM-HH:MM", help="No alerts in these local hours."),
    click.option("--quiet-timezone", help="The time zone of --quiet.  [default: the area's]"),
    click.option(
        "--quiet-override",
        type=click.IntRange(0, 100),
        help="The severity from which an event alerts despite --quiet.",
    ),
    click.option(
        "--rate-limit",
        type=CountPerDurationType("max_alerts", "period"),
        help="5/1h is at most 5 alerts in any hour.",
    ),
    click.option(
        "--doubling/--no-doubling",
        "alert_on_doubling",
        help="Alert again whenever the user count doubles.",
    ),
    click.option(
        "--follow-up/--no-follow-up",
        help="Also notify when an event ends, merges, is retracted or reopens.",
    ),
    click.option(
        "--mute-outages/--no-mute-outages", help="Do not notify when the area goes silent."
    ),
    click.option(
        "--max-age",
        type=DurationType(),
        help="Drop alerts older than this.  [default: 1h]",
    ),
)
clear_option = click.option(
    "--clear",
    "cleared",
    type=click.Choice(list(CLEARABLE_FIELDS)),
    multiple=True,
    help="Remove this setting. May be repeated.",
)


def apply_rule_options(subscription: Any, options: dict[str, Any]) -> None:
    """Replace the fields of `subscription` whose options are on the command line."""
    get_source = click.get_current_context().get_parameter_source
    fields = {
        name: value
        for name, value in query_options.check_single_region(options).items()
        if get_source(name) != ParameterSource.DEFAULT
    }
    for name in fields.pop("cleared", ()):
        subscription.ClearField(CLEARABLE_FIELDS[name])
    if "quiet" in fields:
        start, _, end = fields.pop("quiet").partition("-")
        subscription.quiet_hours.start, subscription.quiet_hours.end = start.strip(), end.strip()
    for option in QUIET_HOURS_OPTIONS.keys() & fields.keys():
        if not subscription.HasField("quiet_hours"):
            raise click.UsageError(f"--{option.replace('_', '-')} requires --quiet")
        setattr(subscription.quiet_hours, QUIET_HOURS_OPTIONS[option], fields.pop(option))
    if "polygon" in fields:
        fields["polygon"] = _read_polygon(fields["polygon"])
    for name in fields:
        subscription.ClearField(name)
    subscription.MergeFrom(type(subscription)(**fields))


def _read_polygon(path: Path) -> str:
    if path.stat().st_size > MAX_POLYGON_BYTES:
        raise InputError(f"{path} is over 1 MB; simplify its polygons")
    try:
        return path.read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8, as GeoJSON must be") from None
