"""The latest revision of each collection. Written by the query service."""

from collections.abc import Iterable
from urllib.parse import quote

from sqlalchemy import Column, Connection, Integer, Select, Text, select

from hubbub.search.documents import build_collection_document
from hubbub.store import events
from hubbub.store.database import upsert_rows
from hubbub.store.listings import Listing, build_location_columns
from hubbub.store.search_index import Document
from hubbub.text import fold_text
from hubbub.v1.collections_pb2 import Collection

MAX_MODELS_LENGTH = 1500  # ASCII characters; a PostgreSQL index entry is limited to 2,700 bytes

listing = Listing(
    "collection",
    filter_columns=[
        Column("users", Integer, nullable=False),
        Column("models", Text, nullable=False),
    ],
)
collections = listing.table


def format_model_token(kind: str, name: str) -> str:
    """Encode a term model's `kind` and `name` as one token of the `models` column."""
    return f"{kind}:{quote(fold_text(name).strip())}"


def upsert_collections(db: Connection, revisions: Iterable[Collection]) -> None:
    """Store the last of each collection's `revisions`, or delete it if empty or dissolved."""
    latest = {collection.id: collection for collection in revisions}
    retained = {c.id: c for c in latest.values() if c.post_ids and not c.dissolved}
    listing.delete_rows(db, latest.keys() - retained.keys())
    listing.update_members(db, get_collections(db, retained), retained.values())
    upsert_rows(db, collections, [_encode_row(collection) for collection in retained.values()])
    index_collections(db, retained.values())


def index_collections(db: Connection, items: Iterable[Collection]) -> None:
    tokens_by_id = {collection.id: build_collection_document(collection) for collection in items}
    listing.search_index.write_documents(
        db, {key: Document(tokens, len(tokens)) for key, tokens in tokens_by_id.items()}
    )


def get_collections(db: Connection, ids: Iterable[str]) -> list[Collection]:
    """Return the stored collections among `ids`, ordered by id."""
    return [Collection.FromString(body) for _, body in sorted(listing.get_bodies(db, ids).items())]


def select_shared_posts() -> Select:
    """Select `collection_id`, `event_id`, `area` and `state` for each post that is in both."""
    collection_posts, event_posts = listing.members, events.listing.members
    pairs = select(
        collection_posts.c.owner.label("collection_id"), event_posts.c.owner.label("event_id")
    )
    return (
        pairs.add_columns(events.events.c.area, events.events.c.state)
        .join_from(
            collection_posts,
            event_posts,
            (collection_posts.c.post_id == event_posts.c.post_id)
            & (collection_posts.c.source == event_posts.c.source),
        )
        .join(events.events, events.events.c.id == event_posts.c.owner)
    )


def _encode_row(collection: Collection) -> dict[str, object]:
    models = [format_model_token("type", name) for name in collection.types]
    models += [format_model_token("place", name) for name in collection.places]
    return {
        "id": collection.id,
        "area": collection.area,
        "start_time": collection.start_time.seconds,
        "seconds": collection.end_time.seconds - collection.start_time.seconds,
        "users": collection.users,
        "models": f" {' '.join(dict.fromkeys(models))[:MAX_MODELS_LENGTH]} ",
        **build_location_columns(
            (collection.lat, collection.lon) if collection.HasField("lat") else None
        ),
        "body": collection.SerializeToString(),
    }
