"""The triage subcommands of `hubbub events`."""

from typing import Any

import click

from hubbub.services.app.cli import query_options, terminal
from hubbub.services.app.cli.options import pass_channel

STATUSES = ("new", "acknowledged", "confirmed", "dismissed")

user_option = click.option(
    "--user",
    default="",
    envvar="HUBBUB_USER",
    show_envvar=True,
    help="Your name. Default: the token's name.",
)


@click.command("triage")
@click.argument("event_id")
@click.argument("status", type=click.Choice(STATUSES, case_sensitive=False), required=False)
@click.option("--owner", help="Assign the event to this user; '' removes the owner.")
@click.option("--note", default="", help="Add this note.")
@user_option
@query_options.json_option
@pass_channel()
def triage_event(
    channel: Any, event_id: str, status: str | None, as_json: bool, **fields: Any
) -> None:
    """Set an event's status or owner, or add a note.

    Dismissing hides the event, and confirming a rejected candidate reports it. Both label it for
    `hubbub train`.

    Example: hubbub events triage 3f9c2a7e5b1d8c04 confirmed --note "Police confirm" --user Ana
    """
    from hubbub.v1.triage_pb2 import TriageEventRequest

    status_name = f"TRIAGE_STATUS_{(status or 'unspecified').upper()}"
    request = TriageEventRequest(id=event_id, status=status_name, **fields)
    response = create_triage_stub(channel).TriageEvent(request)
    if as_json:
        terminal.print_json([response])
    else:
        click.echo(f"{response.event.id}: {format_triage(response.event)}.")


@click.command("history")
@click.argument("event_id")
@query_options.json_option
@pass_channel()
def show_history(channel: Any, event_id: str, as_json: bool) -> None:
    """Show who did what to an event, with the notes.

    Example: hubbub events history 3f9c2a7e5b1d8c04
    """
    from hubbub.times import format_rfc3339
    from hubbub.v1.triage_pb2 import GetTriageHistoryRequest

    request = GetTriageHistoryRequest(id=event_id)
    history = create_triage_stub(channel).GetTriageHistory(request).history
    if as_json:
        terminal.print_json(history)
    elif history:
        terminal.print_table(
            ("Time", "User", "Token", "Change", "Note"),
            (
                (format_rfc3339(a.action_time.seconds), a.user, a.token, _format_change(a), a.note)
                for a in history
            ),
        )
    else:
        click.echo("No actions.")


@click.command("mark-seen")
@click.option("--cursor", default="", help="Only up to this cursor of a watch.")
@user_option
@pass_channel()
def mark_seen(channel: Any, cursor: str, user: str) -> None:
    """Mark the events of all areas as seen, so that `list --unseen` shows only later ones.

    Example: hubbub events mark-seen --user Ana
    """
    from hubbub.v1.triage_pb2 import MarkSeenRequest

    response = create_triage_stub(channel).MarkSeen(MarkSeenRequest(user=user, cursor=cursor))
    click.echo(f"Seen up to cursor {response.cursor}.")


@click.command("digest")
@query_options.area_option
@click.option(
    "--hours", type=click.IntRange(1), default=8, show_default=True, help="The hours to cover."
)
@query_options.json_option
@pass_channel()
def show_digest(channel: Any, area: str | None, hours: int, as_json: bool) -> None:
    """Summarize the last hours for a hand-over: events by triage status, owners and notes.

    Example: hubbub events digest --hours 12
    """
    from hubbub.v1.triage_pb2 import GetDigestRequest

    request = GetDigestRequest(area=area, hours=min(hours, 2**32 - 1))
    digest = create_triage_stub(channel).GetDigest(request)
    if as_json:
        terminal.print_json([digest])
    else:
        click.echo(digest.text)


COMMANDS = (triage_event, show_history, mark_seen, show_digest)


def create_triage_stub(channel: Any) -> Any:
    from hubbub.v1.triage_pb2_grpc import TriageServiceStub

    return TriageServiceStub(channel)


def fetch_seen_cursor(channel: Any, user: str) -> int:
    from hubbub.v1.triage_pb2 import GetLastSeenRequest

    return int(create_triage_stub(channel).GetLastSeen(GetLastSeenRequest(user=user)).cursor)


def format_triage(event: Any) -> str:
    from hubbub.events.triage import get_status_name

    owner, note_count = event.triage.owner, event.triage.note_count
    parts = (
        get_status_name(event.triage.status),
        owner and f"owner {owner}",
        note_count and f"{note_count} note{'s' * (note_count > 1)}",
    )
    return ", ".join(filter(None, parts))


def _format_change(action: Any) -> str:
    from hubbub.events.triage import get_status_name

    changes = [get_status_name(action.status)] if action.status else []
    if action.HasField("owner"):
        changes.append(f"owner {action.owner}" if action.owner else "no owner")
    return ", ".join(changes)
