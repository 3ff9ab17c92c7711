from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import click

from hubbub.services.app.api import calls
from hubbub.services.app.cli import query_options, terminal, triage_commands
from hubbub.services.app.cli.options import OUTPUT_FILE, combine_options, pass_channel

STATES = ("open", "ended", "retracted", "merged", "rejected")
LABEL_VALUES = {"real": True, "not-real": False, "none": None}

event_filter_options = combine_options(
    query_options.filter_options,
    query_options.classification_options,
    query_options.create_enum_option("--state", "states", "EVENT_STATE", STATES),
    click.option("--parent", "parent_id", help="Only the parts of the wide event with this id."),
    query_options.create_enum_option(
        "--triage", "triage_statuses", "TRIAGE_STATUS", triage_commands.STATUSES
    ),
    click.option("--owner", help="Only those assigned to this user."),
    click.option("--unseen", is_flag=True, help="Only those reported since your last mark-seen."),
    triage_commands.user_option,
)
order_option = click.option(
    "--order",
    type=click.Choice(["start-time", "severity"], case_sensitive=False),
    default="start-time",
    show_default=True,
    callback=lambda _, __, name: f"EVENT_ORDER_{name.upper().replace('-', '_')}",
    help="Latest or most severe first.",
)


@click.group("events", commands=triage_commands.COMMANDS)
def command() -> None:
    """List, watch, triage and export a running Hubbub's events.

    \b
    Examples:
      hubbub events list --since 2h --near 40.758,-73.985,1000 --words fire
      hubbub events watch --category incident
    """


@command.command("list")
@event_filter_options
@order_option
@query_options.limit_option
@query_options.json_option
@pass_channel()
def list_events(channel: Any, order: str, limit: int, as_json: bool, **filter_values: Any) -> None:
    """List events.

    Example: hubbub events list --since 1d --order severity --no-recurring
    """
    from hubbub.services.app.cli.events_table import print_events
    from hubbub.v1.query_pb2 import ListEventsRequest

    stub = calls.create_query_stub(channel)
    areas = calls.fetch_areas(stub, filter_values["area"])
    fields = _build_event_filter(channel, filter_values, areas)
    request = ListEventsRequest(filter=fields, full=as_json, order=order)
    events = calls.fetch_all_pages(stub.ListEvents, request, "events", limit)
    if as_json:
        terminal.print_json(events)
    elif events:
        print_events(events, calls.get_common_timezone(areas), show_ids=True)
    else:
        click.echo("No events match.")
    for area in areas:
        _print_area_state(area)


@command.command("show")
@click.argument("event_id")
@query_options.posts_option
@query_options.json_option
@pass_channel()
def show_event(channel: Any, event_id: str, posts: int, as_json: bool) -> None:
    """Show an event, why it was reported, and its most relevant posts.

    Example: hubbub events show 3f9c2a7e5b1d8c04
    """
    from hubbub.export import get_event_properties
    from hubbub.gazetteer import CREDIT
    from hubbub.v1.query_pb2 import GetEventRequest

    response = calls.create_query_stub(channel).GetEvent(
        GetEventRequest(id=event_id, page_size=posts)
    )
    if as_json:
        terminal.print_json([response])
        return
    event, properties = response.event, get_event_properties(response.event)
    terminal.print_fields(
        {
            "Title": event.title,
            "State": f"{properties['state']}, {properties['category']}, "
            f"probability {event.probability:.2f}",
            "Kind": ", ".join(filter(None, [event.kind, "recurring" * event.recurring])),
            "Triage": triage_commands.format_triage(event),
            "Severity": f"{event.severity} of 100",
            "Now in": event.merged_into,
            "Part of": event.parent_id,
            "When": terminal.format_time_range(event),
            "Where": f"{event.lat:.5f},{event.lon:.5f} in {event.area}",
            "Venue": event.venue,
            "Place": event.place_name and f"{event.place_name} ({CREDIT})",
            "Users": f"{event.users}, against {event.expected_users:.1f} expected",
            "Key words": ", ".join(event.keywords),
            "Why": " ".join(event.evidence.reasons),
            "Against": " ".join(event.evidence.reasons_against),
            "Label": event.HasField("real") and ("real" if event.real else "not real"),
            "Posts": f"{len(response.posts)} of {event.post_count}",
        }
    )
    terminal.print_posts(response.posts)


@command.command("watch")
@event_filter_options
@click.option("--cursor", default="", help="Resume after this cursor; 0 is before the first event.")
@query_options.json_option
@pass_channel()
def watch_events(channel: Any, cursor: str, as_json: bool, **filter_values: Any) -> None:
    """Print events as they appear and change. A lost connection is resumed with no gap.

    Example: hubbub events watch --area nyc --json
    """
    from hubbub.export import get_event_properties, strip_control_characters
    from hubbub.times import format_rfc3339
    from hubbub.v1.query_pb2 import WatchEventsRequest

    stub = calls.create_query_stub(channel)
    areas = calls.fetch_areas(stub, filter_values["area"])
    fields = _build_event_filter(channel, filter_values, areas)
    request = WatchEventsRequest(filter=fields, cursor=cursor, full=as_json)
    for response in calls.watch_with_reconnect(stub, request, partial(click.echo, err=True)):
        if as_json:
            terminal.print_json([response])
            continue
        event, state = response.event, get_event_properties(response.event)["state"]
        summary = f"{state:<9}  {event.probability:.2f}  {event.users:>4} users"
        summary += f"  severity {event.severity:>3}"
        if event.HasField("triage"):
            summary += f"  [{triage_commands.format_triage(event)}]"
        update_time = format_rfc3339(event.update_time.seconds)
        click.echo(f"{update_time}  {event.id}  {summary}  {strip_control_characters(event.title)}")


@command.command("label")
@click.argument("event_id")
@click.argument("label", type=click.Choice(list(LABEL_VALUES), case_sensitive=False))
@pass_channel()
def label_event(channel: Any, event_id: str, label: str) -> None:
    """Mark an event or a rejected candidate as real or not, for `hubbub train`.

    Example: hubbub events label 3f9c2a7e5b1d8c04 not-real
    """
    from hubbub.v1.query_pb2 import LabelEventRequest

    calls.create_query_stub(channel).LabelEvent(
        LabelEventRequest(id=event_id, real=LABEL_VALUES[label])
    )
    click.echo(
        f"{event_id} has no label." if label == "none" else f"{event_id} is labelled {label}."
    )


@command.command("export")
@click.option(
    "--out",
    "event_paths",
    type=OUTPUT_FILE,
    multiple=True,
    help="Write the events. May be repeated.",
)
@click.option(
    "--posts-out",
    "post_paths",
    type=OUTPUT_FILE,
    multiple=True,
    help="Write their posts, likewise.",
)
@event_filter_options
@order_option
@pass_channel()
def export_events(
    channel: Any, event_paths: list[Path], post_paths: list[Path], order: str, **filter_values: Any
) -> None:
    """Write the listed events or their posts as .csv, .geojson, .jsonl, .parquet, .gpkg or .xlsx.

    Example: hubbub events export --since 7d --words fire --out fires.xlsx --posts-out posts.csv
    """
    from hubbub.v1.query_pb2 import ExportEventsRequest

    all_paths = [*event_paths, *post_paths]
    if not all_paths:
        raise click.UsageError("specify --out or --posts-out")
    if len({path.resolve() for path in all_paths}) < len(all_paths):
        raise click.UsageError("each --out and --posts-out must be a different file")
    stub = calls.create_query_stub(channel)
    areas = calls.fetch_areas(stub, filter_values["area"])
    fields = _build_event_filter(channel, filter_values, areas)
    for path in all_paths:
        request = ExportEventsRequest(filter=fields, order=order, posts=path in post_paths)
        request.format = path.suffix.removeprefix(".") or path.name
        parts = list(stub.ExportEvents(request))  # a failed download leaves `path` unchanged
        path.write_bytes(b"".join(part.data for part in parts))
        click.echo(f"{path}: {parts[0].row_count} {'post' if request.posts else 'event'} rows.")


def _build_event_filter(
    channel: Any, filter_values: dict[str, Any], areas: Sequence[Any]
) -> dict[str, Any]:
    fields = query_options.build_filter_fields(filter_values, areas)
    user = fields.pop("user")
    if fields.pop("unseen"):
        fields["reported_after"] = triage_commands.fetch_seen_cursor(channel, user)
    return fields


def _print_area_state(area: Any) -> None:
    """Print the state of `area` unless it is watching, since that can explain an empty list."""
    from hubbub.v1.query_pb2 import AreaState

    if area.state != AreaState.AREA_STATE_WATCHING:
        state = AreaState.Name(area.state).removeprefix("AREA_STATE_").lower().replace("_", " ")
        click.echo(f"Area {area.name}: {state}.", err=True)
