"""Keeps the search document of each event equal to its fields and the text of its stored posts."""

from collections.abc import Iterable, Mapping

from sqlalchemy import Connection, bindparam, select

from hubbub.posts import PostKey, get_post_keys
from hubbub.search.documents import build_document, build_event_document, merge_documents
from hubbub.store.posts import posts, select_by_keys
from hubbub.store.search_index import Document, SearchIndex
from hubbub.v1.events_pb2 import Event

TEXT_COLUMNS = ("title", "text", "tags", "venue")

_POST_TEXTS = (
    select(*posts.c["id", "source", "ingest_time", *TEXT_COLUMNS])
    .where(posts.c.area == bindparam("area"))
    .where(posts.c.time.between(bindparam("start"), bindparam("end")))
)


def update_documents(
    db: Connection, index: SearchIndex, revisions: Iterable[Event], previous: Mapping[str, Event]
) -> None:
    """Index `revisions`. Only the added posts are read for an event that is in `previous`."""
    stored, documents = index.get_rows(db, previous), {}
    for event in revisions:
        keys, document = set(get_post_keys(event)), Document("", 0)
        if event.id in stored and (indexed_keys := set(get_post_keys(previous[event.id]))) <= keys:
            keys, document = keys - indexed_keys, stored[event.id]
        documents[event.id] = _extend_document(db, document, event, keys)
    index.write_documents(db, documents)


def _extend_document(
    db: Connection, document: Document, event: Event, added_keys: Iterable[PostKey]
) -> Document:
    # A file may reuse an id for a post at another time.
    interval = {"start": event.start_time.seconds, "end": event.end_time.seconds}
    rows = sorted(select_by_keys(db, _POST_TEXTS, added_keys, area=event.area, **interval))
    added_tokens = build_document(getattr(row, name) for row in rows for name in TEXT_COLUMNS)
    post_tokens = merge_documents(document.tokens[document.summary_length :], added_tokens)
    summary_tokens = build_event_document(event)
    ingest_times = [document.post_ingest_time, *(row.ingest_time for row in rows)]
    earliest_time = min(filter(None, ingest_times), default=None)
    return Document(summary_tokens + post_tokens, len(summary_tokens), earliest_time)
