from typing import Any

import click

from hubbub.services.app.api.calls import COLLECTOR_ADDRESS
from hubbub.services.app.cli.options import pass_channel


@click.command("demo-feed")
@click.option("--area", default="", help="Needed only if the deployment has several.")
@click.option(
    "--days",
    type=click.IntRange(2, 30),
    default=8,
    show_default=True,
    help="Past days to send first. All but the last are backfill, which sends no alerts.",
)
@click.option("--posts-per-day", type=click.IntRange(1, 1_000_000), default=6000, show_default=True)
@pass_channel(COLLECTOR_ADDRESS)
def command(area: str, days: int, posts_per_day: int, channel: Any) -> None:
    """Push a simulated city to a running collector.

    It continues in real time. Use a dedicated area. After a restart it sends the same posts,
    which are deduplicated.

    \b
    Example:
      hubbub demo-feed --area demo
    """
    from hubbub.services.app.cli.demo_source import push_simulated_posts

    push_simulated_posts(channel, area, days, posts_per_day)
