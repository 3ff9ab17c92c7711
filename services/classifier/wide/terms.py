"""The terms of a post: its words and, in a feed with no author, its request type.

Counts are keyed by a term's CRC-32, so no saved count holds a word of a deleted post.
"""

import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain
from operator import itemgetter

import numpy as np

from hubbub import text
from hubbub.arrays import Ints
from hubbub.events.kinds import match_kinds
from hubbub.events.lexicon import MIN_AFFIX_LENGTH
from hubbub.events.posts import MAX_CAPTION_LENGTH, Post, get_distinct_words

TYPE_PREFIX = "type:"  # no word contains a colon
MAX_ENDING_LENGTH = 3  # of an inflection, as in "flooding" and "flooded"


@dataclass(slots=True, eq=False)
class IndexedPost:
    """A post of the window. Its terms and kinds are extracted on first use."""

    post: Post
    tick: int  # the tick that admitted it
    request_type: str  # the start of its caption; empty if it has an author
    _terms: tuple[str, ...] | None = None
    _kinds: frozenset[str] | None = None

    @property
    def free_text(self) -> str:
        return self.post.text[len(self.request_type) :][:MAX_CAPTION_LENGTH]

    @property
    def terms(self) -> tuple[str, ...]:
        """Its distinct terms, in order of first occurrence. A quantity such as "5km" is none."""
        if self._terms is None:
            words = [word for word in get_distinct_words(self.free_text) if not word[0].isdigit()]
            type_terms = [get_type_term(self.request_type)] if self.request_type else []
            self._terms = (*type_terms, *words)
        return self._terms

    @property
    def kinds(self) -> frozenset[str]:
        if self._kinds is None:
            self._kinds = match_kinds(self.post.text)
        return self._kinds


def hash_post_terms(posts: Sequence[IndexedPost]) -> tuple[Ints, Ints]:
    """Return the hash of each use of a term in `posts`, with duplicates, and its post's index."""
    post_words = [text.tokenize_text(indexed.free_text) for indexed in posts]
    words = list(chain.from_iterable(post_words))
    indices = np.arange(len(posts)).repeat(np.fromiter(map(len, post_words), int))
    is_term = ~np.fromiter(map(str.isdigit, map(itemgetter(0), words)), bool, len(words))
    hashes, indices = hash_terms(words)[is_term], indices[is_term]
    if types := {i: get_type_term(p.request_type) for i, p in enumerate(posts) if p.request_type}:
        return np.append(hashes, hash_terms(types.values())), np.append(indices, list(types))
    return hashes, indices


def find_term(indexed: IndexedPost, term_hash: int) -> str:
    return next(term for term in indexed.terms if hash_term(term) == term_hash)


def hash_term(term: str) -> int:
    return zlib.crc32(term.encode())


def hash_terms(terms: Iterable[str]) -> Ints:
    """Return `hash_term` of each of `terms`, with no Python call per term."""
    return np.fromiter(map(zlib.crc32, map(str.encode, terms)), np.int64)


@lru_cache(1 << 10)
def get_type_term(request_type: str) -> str:
    return TYPE_PREFIX + text.fold_text(request_type)


def get_term_words(term: str) -> list[str]:
    return text.tokenize_text(term.removeprefix(TYPE_PREFIX))


def is_form_of(word: str, stem: str) -> bool:
    """Return whether `word` is `stem`, or an inflection, compound or hashtag that contains it."""
    if len(stem) < MIN_AFFIX_LENGTH:
        return word == stem
    root = stem[: max(len(stem) - MAX_ENDING_LENGTH, MIN_AFFIX_LENGTH)]
    return stem in word or (word.startswith(root) and len(word) - len(root) <= MAX_ENDING_LENGTH)


@lru_cache(1 << 15)
def matches_stems(term: str, stems: tuple[str, ...]) -> bool:
    """Return whether `term` is one of the request types, or a form of a word, in `stems`."""
    if term.startswith(TYPE_PREFIX):
        return term in stems
    return any(is_form_of(term, stem) for stem in stems)


def are_related(term: str, other: str) -> bool:
    """Return whether a word of one term is a form of a word of the other."""
    return any(
        is_form_of(word, other_word) or is_form_of(other_word, word)
        for word in get_term_words(term)
        for other_word in get_term_words(other)
    )
