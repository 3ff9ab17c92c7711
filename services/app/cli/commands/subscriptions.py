from textwrap import shorten
from typing import Any

import click

from hubbub.errors import InputError
from hubbub.services.app.api import calls
from hubbub.services.app.cli import query_options, terminal
from hubbub.services.app.cli.options import pass_channel
from hubbub.services.app.cli.parameter_types import (
    TimestampType,
)
from hubbub.services.app.cli.rule_options import apply_rule_options, clear_option, rule_options
from hubbub.times import format_rfc3339

slack_option = click.option(
    "--slack", is_flag=True, help="Send Slack messages. Implied by a hooks.slack.com URL."
)


@click.group("subscriptions")
def command() -> None:
    """Have alerts sent to a webhook, a chat service or a mailbox.

    \b
    Example:
      hubbub subscriptions create https://example.org/hook --near 40.758,-73.985,2000
    """


@command.command("create")
@click.argument("url")
@slack_option
@rule_options
@click.option("--request-id", help="An idempotency key: repeating the command creates no copy.")
@query_options.json_option
@pass_channel()
def create_subscription(
    channel: Any, url: str, slack: bool, request_id: str | None, as_json: bool, **options: Any
) -> None:
    """Send URL one message when an event first matches, or when a watch rule fires.

    URL is a webhook, or starts with mailtos://, workflows://, discord://, tgram:// or ntfys://.

    Example: hubbub subscriptions create https://example.org/hook --words fire --words smoke
    """
    from hubbub.v1.subscriptions_pb2 import CreateSubscriptionRequest

    request = CreateSubscriptionRequest(
        subscription={"url": url, "format": _get_format(slack)}, request_id=request_id
    )
    apply_rule_options(request.subscription, options)
    response = _create_stub(channel).CreateSubscription(request)
    if as_json:
        terminal.print_json([response])
        return
    terminal.print_fields({"Id": response.subscription.id, "Secret": response.secret})
    click.echo("The secret checks signatures, and is not shown again.", err=True)


@command.command("show")
@click.argument("subscription_id")
@query_options.json_option
@pass_channel()
def show_subscription(channel: Any, subscription_id: str, as_json: bool) -> None:
    """Show a subscription's settings and delivery counts.

    Example: hubbub subscriptions show 5be07a91c3d2
    """
    _print_subscription(_fetch_subscription(channel, subscription_id), as_json)


@command.command("update")
@click.argument("subscription_id")
@click.option("--url", help="A new receiver.")
@slack_option
@rule_options
@clear_option
@query_options.json_option
@pass_channel()
def update_subscription(
    channel: Any, subscription_id: str, url: str | None, slack: bool, as_json: bool, **options: Any
) -> None:
    """Replace the given settings of a subscription, and keep the others.

    Example: hubbub subscriptions update 5be07a91c3d2 --quiet 22:00-07:00 --clear words
    """
    subscription = _fetch_subscription(channel, subscription_id)
    subscription.url, subscription.format = url or "", _get_format(slack)
    apply_rule_options(subscription, options)
    _print_subscription(_send_update(channel, subscription_id, subscription, "*"), as_json)


@command.command("pause")
@click.argument("subscription_id")
@pass_channel()
def pause_subscription(channel: Any, subscription_id: str) -> None:
    """Stop a subscription's alerts until it is resumed.

    Example: hubbub subscriptions pause 5be07a91c3d2
    """
    _send_update(channel, subscription_id, {"paused": True}, "paused")
    click.echo(f"Paused {subscription_id}.")


@command.command("resume")
@click.argument("subscription_id")
@pass_channel()
def resume_subscription(channel: Any, subscription_id: str) -> None:
    """Resume a paused subscription.

    Example: hubbub subscriptions resume 5be07a91c3d2
    """
    _send_update(channel, subscription_id, {"paused": False}, "paused")
    click.echo(f"Resumed {subscription_id}.")


@command.command("preview")
@click.argument("subscription_id", required=False)
@rule_options
@clear_option
@click.option(
    "--since",
    "start_time",
    type=TimestampType(),
    help="2d (ago), or 2012-12-01T18:00 in the area's zone.  [default: 7 days before --until]",
)
@click.option(
    "--until",
    "end_time",
    type=TimestampType(),
    help="The same formats as --since.  [default: the last closed tick]",
)
@query_options.json_option
@pass_channel()
def preview_subscription(
    channel: Any, subscription_id: str | None, as_json: bool, **options: Any
) -> None:
    """Try a rule on last week: list the alerts that it would have sent.

    The rule is SUBSCRIPTION_ID as changed by the options, or the options alone. Nothing is saved.

    Example: hubbub subscriptions preview --watch 3/30m --words fire --words smoke
    """
    from hubbub.v1.subscriptions_pb2 import PreviewSubscriptionRequest

    interval = {name: options.pop(name) for name in ("start_time", "end_time")}
    request = PreviewSubscriptionRequest(
        subscription=_fetch_subscription(channel, subscription_id) if subscription_id else {}
    )
    apply_rule_options(request.subscription, options)
    if any(interval.values()):
        stub, area = calls.create_query_stub(channel), request.subscription.area or None
        interval = query_options.build_filter_fields(interval, calls.fetch_areas(stub, area))
        request.MergeFrom(PreviewSubscriptionRequest(**interval))
    response = _create_stub(channel).PreviewSubscription(request)
    if as_json:
        terminal.print_json([response])
        return
    if response.alerts:
        terminal.print_table(
            ("Time", "Outcome", "Users", "Title"),
            (
                (format_rfc3339(alert.alert_time.seconds), alert.outcome, alert.users, alert.title)
                for alert in response.alerts
            ),
        )
    counts = response.counts
    click.echo(
        f"{terminal.format_time_range(response)}: {counts.delivered} sent, "
        f"{counts.quiet} in quiet hours, {counts.rate_limited} over the rate limit."
    )


@command.command("list")
@query_options.json_option
@pass_channel()
def list_subscriptions(channel: Any, as_json: bool) -> None:
    """List subscriptions, with their delivery counts.

    Example: hubbub subscriptions list --json
    """
    from hubbub.v1.subscriptions_pb2 import ListSubscriptionsRequest

    rpc = _create_stub(channel).ListSubscriptions
    subscriptions = calls.fetch_all_pages(rpc, ListSubscriptionsRequest(), "subscriptions")
    if as_json:
        terminal.print_json(subscriptions)
    elif subscriptions:
        headings = (
            "Id",
            "Name",
            "Receiver",
            "State",
            "Delivered",
            "Pending",
            "Too old",
            "Muted",
            "Last error",
        )
        terminal.print_table(headings, map(_format_row, subscriptions))
    else:
        click.echo("There are no subscriptions.")


@command.command("delete")
@click.argument("subscription_id")
@pass_channel()
def delete_subscription(channel: Any, subscription_id: str) -> None:
    """Delete a subscription and its pending alerts.

    Example: hubbub subscriptions delete 5be07a91c3d2
    """
    from hubbub.v1.subscriptions_pb2 import DeleteSubscriptionRequest

    _create_stub(channel).DeleteSubscription(DeleteSubscriptionRequest(id=subscription_id))
    click.echo(f"Deleted {subscription_id}.")


@command.command("mute")
@click.argument("subscription_id")
@click.argument("venue")
@click.option("--undo", is_flag=True, help="Unmute the venue.")
@pass_channel()
def mute_venue(channel: Any, subscription_id: str, venue: str, undo: bool) -> None:
    """Stop a subscription's alerts about one venue.

    Example: hubbub subscriptions mute 5be07a91c3d2 "Madison Square Garden"
    """
    from hubbub.v1.subscriptions_pb2 import MuteVenueRequest

    response = _create_stub(channel).MuteVenue(
        MuteVenueRequest(id=subscription_id, venue=venue, unmute=undo)
    )
    terminal.print_fields({"Muted": ", ".join(response.subscription.muted_venues) or "nothing"})


@command.command("test")
@click.argument("subscription_id")
@pass_channel()
def send_test_message(channel: Any, subscription_id: str) -> None:
    """Send a test message now.

    Example: hubbub subscriptions test 5be07a91c3d2
    """
    from hubbub.v1.subscriptions_pb2 import TestSubscriptionRequest

    response = _create_stub(channel).TestSubscription(TestSubscriptionRequest(id=subscription_id))
    if not response.delivered:
        raise InputError(f"not delivered: {response.error}")
    click.echo("Delivered.")


def _create_stub(channel: Any) -> Any:
    from hubbub.v1.subscriptions_pb2_grpc import SubscriptionServiceStub

    return SubscriptionServiceStub(channel)


def _get_format(is_slack: bool) -> Any:
    from hubbub.v1.subscriptions_pb2 import ALERT_FORMAT_SLACK, ALERT_FORMAT_UNSPECIFIED

    return ALERT_FORMAT_SLACK if is_slack else ALERT_FORMAT_UNSPECIFIED


def _fetch_subscription(channel: Any, subscription_id: str) -> Any:
    from hubbub.v1.subscriptions_pb2 import GetSubscriptionRequest

    request = GetSubscriptionRequest(id=subscription_id)
    return _create_stub(channel).GetSubscription(request).subscription


def _send_update(channel: Any, subscription_id: str, subscription: Any, path: str) -> Any:
    from hubbub.v1.subscriptions_pb2 import UpdateSubscriptionRequest

    request = UpdateSubscriptionRequest(
        id=subscription_id, subscription=subscription, update_mask={"paths": [path]}
    )
    return _create_stub(channel).UpdateSubscription(request).subscription


def _print_subscription(subscription: Any, as_json: bool) -> None:
    from google.protobuf.json_format import MessageToDict

    if as_json:
        terminal.print_json([subscription])
        return
    fields = MessageToDict(subscription, preserving_proto_field_name=True)
    rows = [(name, _format_value(value)) for name, value in fields.items()]
    terminal.print_table(("Setting", "Value"), rows)


def _format_value(value: object) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{name} {item}" for name, item in value.items())
    return ", ".join(map(str, value)) if isinstance(value, list) else shorten(str(value), 200)


def _format_row(subscription: Any) -> tuple[object, ...]:
    counts = subscription.deliveries
    delivery_counts = counts.delivered, counts.pending, counts.too_old
    muted_venues = ", ".join(subscription.muted_venues)
    return (
        subscription.id,
        subscription.display_name,
        subscription.url,
        "paused" if subscription.paused else "active",
        *delivery_counts,
        muted_venues,
        counts.last_error,
    )
