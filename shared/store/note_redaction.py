"""Removes the quotes of deleted, edited and expired posts from triage notes.

A note is its writer's own record, so only a quote is replaced: consecutive words that occur in a
removed text of the note's event, and in none of the event's remaining texts.
"""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby

import regex
from sqlalchemy import Connection, select, update

from hubbub.search.documents import SEGMENT_END
from hubbub.search.tokens import split_tokens
from hubbub.store.database import batch_ids
from hubbub.store.search_index import SearchIndex
from hubbub.store.triage import triage_actions
from hubbub.v1.triage_pb2 import TriageAction

MIN_QUOTE_TOKENS = 3
PLACEHOLDER = "[deleted]"
_WORD = regex.compile(r"[\p{L}\p{N}\p{M}]+")

Phrase = tuple[str, ...]


@contextmanager
def redact_quotes(db: Connection, index: SearchIndex, event_ids: Collection[str]) -> Iterator[None]:
    """Redact the quotes of the texts that the block removes from the events' search documents."""
    rows = [
        row
        for ids in batch_ids(event_ids)
        for row in db.execute(select(triage_actions).where(triage_actions.c.event_id.in_(ids)))
    ]
    old_documents = index.get_documents(db, {row.event_id for row in rows})
    yield
    new_documents = index.get_documents(db, old_documents)
    removed_phrases = {
        event_id: _list_document_phrases(old) - _list_document_phrases(new_documents[event_id])
        for event_id, old in old_documents.items()
    }
    for row in rows:
        action = TriageAction.FromString(row.body)
        note = _replace_phrases(action.note, removed_phrases.get(row.event_id, set()))
        if note != action.note:
            action.note = note
            statement = update(triage_actions).filter_by(number=row.number)
            db.execute(statement.values(body=action.SerializeToString()))


def _replace_phrases(note: str, phrases: set[Phrase]) -> str:
    """Replace each run of words that `phrases` cover. In an unspaced script, a word is a clause."""
    words = list(_WORD.finditer(note))
    tokens = [(index, token) for index, word in enumerate(words) for token in split_tokens(word[0])]
    quoted_indices = {
        index
        for start, phrase in enumerate(_list_phrases([token for _, token in tokens]))
        if phrase in phrases
        for index, _ in tokens[start : start + MIN_QUOTE_TOKENS]
    }
    for is_quoted, run in groupby(reversed(range(len(words))), quoted_indices.__contains__):
        if is_quoted:
            indices = list(run)
            note = (
                note[: words[indices[-1]].start()] + PLACEHOLDER + note[words[indices[0]].end() :]
            )
    return note


def _list_document_phrases(document: str) -> set[Phrase]:
    return {p for segment in document.split(SEGMENT_END) for p in _list_phrases(segment.split())}


def _list_phrases(tokens: Sequence[str]) -> Iterator[Phrase]:
    return zip(*(tokens[offset:] for offset in range(MIN_QUOTE_TOKENS)), strict=False)
