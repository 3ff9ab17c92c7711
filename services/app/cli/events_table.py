"""The terminal table of events."""

from collections.abc import Iterator, Sequence
from zoneinfo import ZoneInfo

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from hubbub.events.kinds import get_category_name
from hubbub.events.triage import get_status_name
from hubbub.export import strip_control_characters
from hubbub.gazetteer import CREDIT
from hubbub.v1.events_pb2 import Event

CHILD_PREFIX = "  └ "


def print_events(
    events: Sequence[Event], zone: ZoneInfo | None = None, show_ids: bool = False
) -> None:
    """Print `events` as a table, with start times in `zone` (default UTC).

    The children of a wide event follow it, indented.
    """
    zone = zone or ZoneInfo("UTC")
    has_triage = any(event.HasField("triage") for event in events)
    has_places = any(event.place_name for event in events)
    table = Table(
        *[Column("Id", no_wrap=True)] * show_ids,
        Column(f"Start ({zone.key.rpartition('/')[2].replace('_', ' ')})", no_wrap=True),
        Column("Title", ratio=1),
        *["Place"] * has_places,
        "Kind",
        *["Triage", "Owner"] * has_triage,
        *(Column(name, justify="right") for name in ("Severity", "Users", "Usual", "Prob.")),
        box=None,
    )
    for event, is_child in _nest_children(events):
        table.add_row(
            *[event.id] * show_ids,
            f"{event.start_time.ToDatetime(zone):%Y-%m-%d %H:%M}",
            Text(CHILD_PREFIX * is_child + strip_control_characters(event.title)),
            *[Text(strip_control_characters(event.place_name))] * has_places,
            Text(strip_control_characters(event.kind or get_category_name(event.category))),
            *[Text(get_status_name(event.triage.status)), Text(event.triage.owner)] * has_triage,
            str(event.severity),
            str(event.users),
            f"{event.expected_users:.1f}",
            f"{event.probability:.2f}",
        )
    console = Console()
    console.width = console.width if console.is_terminal else 160
    console.print(table)
    if has_places:
        console.print(f"Place names: {CREDIT}", highlight=False)


def _nest_children(events: Sequence[Event]) -> Iterator[tuple[Event, bool]]:
    """Yield `events` in order, but each child after its parent, and whether it is such a child."""
    children: dict[str, list[Event]] = {event.id: [] for event in events if event.id}
    for event in events:
        children.get(event.parent_id, []).append(event)
    for event in events:
        if event.parent_id not in children:
            yield event, False
            yield from ((child, True) for child in children.get(event.id, ()))
