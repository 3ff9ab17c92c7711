"""The hand-over digest: the events of the last hours by triage status, with their latest notes."""

from collections.abc import Iterator, Mapping, Sequence
from zoneinfo import ZoneInfo

from sqlalchemy import ColumnElement, Connection, func, select, union

from hubbub.events.states import OPEN, get_state_name
from hubbub.events.triage import ALL_STATUSES, get_status_name
from hubbub.export import strip_control_characters
from hubbub.gazetteer import CREDIT
from hubbub.services.query import filters
from hubbub.services.query.errors import check_argument
from hubbub.services.query.queries import QueryService, strip_large_fields
from hubbub.store import events, triage
from hubbub.times import HOUR
from hubbub.v1.events_pb2 import Event, TriageStatus
from hubbub.v1.query_pb2 import AreaState, AreaStatus, EventFilter, ListAreasRequest
from hubbub.v1.triage_pb2 import DigestSection, GetDigestRequest, GetDigestResponse, TriageAction

DEFAULT_HOURS, MAX_HOURS = 8, 168
MAX_SECTION_EVENTS, MAX_EVENT_NOTES = 50, 3
UTC = ZoneInfo("UTC")


def build_digest(queries: QueryService, request: GetDigestRequest, now: int) -> GetDigestResponse:
    """Events are selected up to the last closed tick, and actions up to the wall clock `now`."""
    queries.validate_area(request.area)
    hours = request.hours or DEFAULT_HOURS
    check_argument(hours <= MAX_HOURS, f"hours must be at most {MAX_HOURS}, got {hours}", "hours")
    all_areas = queries.list_areas(ListAreasRequest()).areas
    areas = [area for area in all_areas if request.area in ("", area.name)]
    end = max((area.complete_time.seconds for area in areas), default=0) or now
    digest = GetDigestResponse(
        start_time={"seconds": end - hours * HOUR}, end_time={"seconds": end}
    )
    with queries.engine.connect() as db:
        conditions = _build_conditions(db, areas, digest, triaged_after=now - hours * HOUR)
        digest.sections.extend(_read_section(db, status, conditions) for status in ALL_STATUSES)
        notes = {
            event.id: [a for a in triage.get_history(db, event.id) if a.note][-MAX_EVENT_NOTES:]
            for section in digest.sections
            for event in section.events
            if event.triage.note_count
        }
    all_notes = (note for event_notes in notes.values() for note in event_notes)
    digest.notes.extend(sorted(all_notes, key=lambda note: note.action_time.seconds))
    digest.text = "\n".join(map(_clean_line, _format_lines(digest, areas, notes)))
    return digest


def _build_conditions(
    db: Connection, areas: Sequence[AreaStatus], digest: GetDigestResponse, triaged_after: int
) -> list[ColumnElement[bool]]:
    table = events.events
    recent = EventFilter(start_time=digest.start_time, triage_statuses=ALL_STATUSES)
    is_recent = filters.build_event_sql(recent)
    ids = union(
        select(table.c.id).where(*is_recent),
        select(table.c.id).where(table.c.triage_time >= triaged_after),
        select(table.c.id).filter_by(state=OPEN),
    )
    has_id = events.listing.search_index.build_id_condition(db, db.scalars(ids).all())
    return [has_id, table.c.area.in_([area.name for area in areas])]


def _read_section(
    db: Connection, status: TriageStatus, conditions: Sequence[ColumnElement[bool]]
) -> DigestSection:
    table = events.events
    query = select(table.c.body, func.count().over()).filter_by(triage_status=status)
    query = query.where(*conditions).order_by(table.c.severity_key.desc(), table.c.id)
    rows = db.execute(query.limit(MAX_SECTION_EVENTS)).all()
    section = DigestSection(status=status, total_count=rows[0][1] if rows else 0)
    for body, _ in rows:
        strip_large_fields(event := Event.FromString(body))
        section.events.append(event)
    return section


def _format_lines(
    digest: GetDigestResponse,
    areas: Sequence[AreaStatus],
    notes: Mapping[str, Sequence[TriageAction]],
) -> Iterator[str]:
    zone_names = {area.timezone for area in areas}
    zone = ZoneInfo(zone_names.pop()) if len(zone_names) == 1 else UTC
    start, end = (time.ToDatetime(zone) for time in (digest.start_time, digest.end_time))
    yield f"Hand-over, {start:%Y-%m-%d %H:%M} to {end:%Y-%m-%d %H:%M} ({zone.key})"
    for area in areas:
        yield f"Area {area.name}: {_describe_area(area, zone)}"
    for section in digest.sections:
        yield from ("", f"{get_status_name(section.status).capitalize()}: {section.total_count}")
        for event in section.events:
            yield f"- {event.start_time.ToDatetime(zone):%b %d %H:%M} {event.title}"
            yield f"  {_describe_event(event)}"
            for note in notes.get(event.id, ()):
                yield f"  {note.action_time.ToDatetime(zone):%b %d %H:%M} {note.user}: {note.note}"
        if omitted_count := section.total_count - len(section.events):
            yield f"- and {omitted_count} less severe"
    if any(event.place_name for section in digest.sections for event in section.events):
        yield from ("", f"Place names: {CREDIT}")


def _describe_area(area: AreaStatus, zone: ZoneInfo) -> str:
    """`area.state` is that of the last closed tick, so an outage since then is added."""
    parts = [AreaState.Name(area.state).removeprefix("AREA_STATE_").lower().replace("_", " ")]
    if area.HasField("classified_time"):
        parts.append(f"events known up to {area.classified_time.ToDatetime(zone):%b %d %H:%M}")
    elif area.HasField("complete_time"):
        parts.append("no tick classified")
    parts += [
        f"source {source.name} silent since {source.last_batch_time.ToDatetime(zone):%b %d %H:%M}"
        for source in area.sources
        if source.silent
    ]
    return ", ".join(parts)


def _describe_event(event: Event) -> str:
    details = (
        *(event.place_name, event.area, get_state_name(event.state)),
        *(f"severity {event.severity}", f"{event.users} user{'s' * (event.users != 1)}"),
        *(event.triage.owner and f"owner {event.triage.owner}", f"id {event.id}"),
    )
    return ", ".join(filter(None, details))


def _clean_line(line: str) -> str:
    """Keep users' text on one line and free of terminal escapes, and keep the indentation."""
    return "  " * line.startswith("  ") + strip_control_characters(line)
