from typing import Any

import click

from hubbub.services.app.api.calls import COLLECTOR_ADDRESS
from hubbub.services.app.cli.options import pass_channel

MAX_LISTED_IDS = 10


@click.command()
@click.argument("ids", nargs=-1)
@click.option("--source", default="", help="[default: the one source that has each id]")
@click.option("--author", "authors", multiple=True, help="Delete all of this author's posts.")
@click.option("--area", default="", help="[default: every area]")
@pass_channel(COLLECTOR_ADDRESS)
def command(
    ids: tuple[str, ...], source: str, authors: tuple[str, ...], area: str, channel: Any
) -> None:
    """Delete posts by id or by author, permanently.

    They are removed from the store and from every event, and a replay does not restore them.

    \b
    Examples:
      hubbub delete --source x 1249702384659554308
      hubbub delete --source app --author ann
    """
    from hubbub.services.collector.client import delete_posts
    from hubbub.services.collector.files.summary import format_count

    if not ids and not authors:
        raise click.UsageError("expected post ids or --author")
    if authors and not source:
        raise click.UsageError("--author requires --source")
    unmatched_ids = delete_posts(channel, ids, authors, source, area)
    if ids:
        click.echo(f"Deleted {format_count(len(ids) - len(unmatched_ids), 'post')}.")
    if unmatched_ids:
        listed = ", ".join(map(repr, unmatched_ids[:MAX_LISTED_IDS]))
        click.echo(
            f"No post matched {format_count(len(unmatched_ids), 'id')}, such as {listed}. "
            "Such a post is suppressed if it arrives later."
        )
    if authors:
        click.echo(f"Deleted all posts of {format_count(len(authors), 'author')}.")
