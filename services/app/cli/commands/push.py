from pathlib import Path
from typing import Any

import click

from hubbub.services.app.api.calls import COLLECTOR_ADDRESS
from hubbub.services.app.cli.options import (
    add_read_options,
    files_argument,
    pass_channel,
)


@click.command()
@files_argument
@click.option("--area", default="", help="Needed only if the deployment has several.")
@click.option("--source", default="push", show_default=True, help="The source name.")
@click.option("--backfill", is_flag=True, help="History: updates baselines, sends no alerts.")
@click.option("--live", is_flag=True, help="These are the latest posts, and more will follow.")
@add_read_options
@pass_channel(COLLECTOR_ADDRESS)
def command(
    files: tuple[Path, ...],
    area: str,
    source: str,
    backfill: bool,
    live: bool,
    channel: Any,
    **read_options: Any,
) -> None:
    """Send files of posts to a running collector.

    They are replayed in order of time. Sending a file again changes nothing.

    \b
    Example:
      hubbub push last-fortnight.csv --timezone America/New_York --backfill
    """
    from hubbub.services.app.api.reading import open_posts
    from hubbub.services.collector.client import format_receipt, push_file
    from hubbub.v1.collector_pb2 import PushPostsRequest

    with open_posts(files, pseudonymise=False, **read_options) as posts:
        click.echo(posts.summary.format_summary(), err=True)
        request_template = PushPostsRequest(area=area, source=source, backfill=backfill)
        click.echo(format_receipt(push_file(channel, posts, request_template, live)))
