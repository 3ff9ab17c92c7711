from typing import Any

import click

from hubbub.services.app.api import calls
from hubbub.services.app.cli import query_options, terminal
from hubbub.services.app.cli.options import pass_channel
from hubbub.times import format_rfc3339


@click.group("collections")
def command() -> None:
    """Search the collections of a running Hubbub.

    Example: hubbub collections list --type football --place hamburg
    """


@command.command("list")
@click.option("--type", help="Only those that match this term model of a type.")
@click.option("--place", help="Only those that match this term model of a place.")
@query_options.filter_options
@click.option(
    "--min-users", type=click.IntRange(0, 10**9), help="Only with this many users or more."
)
@click.option("--event", "event_id", help="Only those that share posts with this event.")
@query_options.limit_option
@query_options.json_option
@pass_channel()
def list_collections(channel: Any, limit: int, as_json: bool, **filter_values: Any) -> None:
    """List collections, latest first.

    Example: hubbub collections list --words concert --since 7d
    """
    from hubbub.v1.query_pb2 import ListCollectionsRequest

    stub = calls.create_query_stub(channel)
    fields = query_options.build_filter_fields(
        filter_values, calls.fetch_areas(stub, filter_values["area"])
    )
    request = ListCollectionsRequest(filter=fields, full=as_json)
    collections = calls.fetch_all_pages(stub.ListCollections, request, "collections", limit)
    if as_json:
        terminal.print_json(collections)
    elif collections:
        terminal.print_table(
            ("Id", "Start", "Title", "Posts", "Users", "Matches"), map(_format_row, collections)
        )
    else:
        click.echo("No collections match.")


@command.command("show")
@click.argument("collection_id")
@query_options.posts_option
@query_options.json_option
@pass_channel()
def show_collection(channel: Any, collection_id: str, posts: int, as_json: bool) -> None:
    """Show a collection and its first posts.

    Example: hubbub collections show 8d41c07be2a9f356
    """
    from hubbub.v1.query_pb2 import GetCollectionRequest

    request = GetCollectionRequest(id=collection_id, page_size=posts)
    response = calls.create_query_stub(channel).GetCollection(request)
    if as_json:
        terminal.print_json([response])
        return
    collection = response.collection
    terminal.print_fields(
        {
            "Title": collection.title,
            "When": terminal.format_time_range(collection),
            "Where": collection.HasField("lat") and f"{collection.lat:.5f},{collection.lon:.5f}",
            "Terms": ", ".join(collection.terms[:12]),
            "Matches": ", ".join([*collection.types, *collection.places]),
            "Events": ", ".join(collection.event_ids),
            "Posts": f"{len(response.posts)} of {collection.post_count}, "
            f"by {collection.users} users",
        }
    )
    terminal.print_posts(response.posts)


def _format_row(collection: Any) -> tuple[object, ...]:
    start = format_rfc3339(collection.start_time.seconds)
    matches = ", ".join([*collection.types, *collection.places])
    return collection.id, start, collection.title, collection.post_count, collection.users, matches
