"""The search query language.

    query = group ("OR" group)*
    group = unary+
    unary = ("NOT" | "-") unary | "(" query ")" | '"' phrase '"' ["*"] | word ["*"]

The parser accepts unfinished input: an open quote or parenthesis closes at the end, and an operator
without an operand is ignored.
"""

import re
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache

from hubbub.search.tokens import split_tokens
from hubbub.search.word_forms import IGNORED_WORDS, list_word_forms
from hubbub.text import is_unspaced

MAX_QUERY_LENGTH = 200  # characters
MAX_DEPTH = 8  # of parentheses; the FTS5 parser has a fixed stack

_QUOTES = re.compile("[“”„«»]")
_LEXEME = re.compile(r'"[^"]*(?:"\*?)?|[()]|-(?=\S)|[^\s()"-][^\s()"]*')
_MENTION_OR_URL = re.compile(r"https?://[!-~]+|(?<![a-z0-9])@\S+", re.IGNORECASE)


class QuerySyntaxError(ValueError):
    pass


@dataclass(frozen=True)
class Phrase:
    """One or more consecutive tokens. With `is_prefix`, the last one is the start of a token."""

    tokens: tuple[str, ...]
    is_prefix: bool = False

    @property
    def substring(self) -> str:
        return f" {' '.join(self.tokens)}{'' if self.is_prefix else ' '}"

    def matches_document(self, document: str) -> bool:
        return self.substring in document


@dataclass(frozen=True)
class Not:
    operand: "Query"

    def matches_document(self, document: str) -> bool:
        return not self.operand.matches_document(document)


@dataclass(frozen=True)
class And:
    operands: tuple["Query", ...]

    def matches_document(self, document: str) -> bool:
        return all(operand.matches_document(document) for operand in self.operands)


@dataclass(frozen=True)
class Or:
    operands: tuple["Query", ...]

    def matches_document(self, document: str) -> bool:
        return any(operand.matches_document(document) for operand in self.operands)


Query = Phrase | Not | And | Or


def parse_query(text: str) -> Query:
    """Raise `QuerySyntaxError` if `text` exceeds a limit or has no token."""
    if len(text) > MAX_QUERY_LENGTH:
        raise QuerySyntaxError(f"must have at most {MAX_QUERY_LENGTH} characters, got {len(text)}")
    query = _parse_alternatives(deque(_LEXEME.findall(_QUOTES.sub('"', text))), depth=0)
    if query is None:
        hint = "; mentions and URLs are not indexed" if _MENTION_OR_URL.search(text) else ""
        raise QuerySyntaxError(f"contains no searchable term: {text!r}{hint}")
    return query


def _parse_alternatives(lexemes: deque[str], depth: int) -> Query | None:
    """Consume `lexemes` up to the parenthesis that closes `depth`."""
    if depth > MAX_DEPTH:
        raise QuerySyntaxError(f"must have at most {MAX_DEPTH} levels of parentheses")
    groups: list[list[tuple[Query, bool]]] = [[]]  # each operand, and whether it is ignorable
    is_negated = False
    while lexemes:
        lexeme = lexemes.popleft()
        if lexeme == ")" and depth:
            break
        if lexeme in ("NOT", "-"):
            is_negated = not is_negated
            continue
        if lexeme == "OR":
            groups.append([])
        elif lexeme != "AND":
            operand = (
                _parse_alternatives(lexemes, depth + 1) if lexeme == "(" else _parse_term(lexeme)
            )
            if operand and is_negated:
                groups[-1].append((Not(operand), False))
            elif operand:
                groups[-1].append((operand, lexeme.lower() in IGNORED_WORDS))
        is_negated = False
    return _combine_operands(Or, map(_combine_group, groups))


def _combine_group(group: list[tuple[Query, bool]]) -> Query | None:
    required = [operand for operand, is_ignorable in group if not is_ignorable]
    return _combine_operands(And, required or [operand for operand, _ in group])


@lru_cache(maxsize=10_000)  # many rules share a term
def _parse_term(lexeme: str) -> Query | None:
    tokens = split_tokens(_MENTION_OR_URL.sub(" ", lexeme))
    if not tokens:
        return None
    if is_unspaced(tokens[-1]):
        # The run may continue in the document, where its last character then starts a bigram.
        ends_with_bigram = len(tokens) > 1 and is_unspaced(tokens[-2]) and len(tokens[-2]) == 2
        return Phrase(tuple(tokens[:-1])) if ends_with_bigram else Phrase(tuple(tokens), True)
    if len(tokens) > 1 or lexeme.startswith('"') or lexeme.endswith("*"):
        return Phrase(tuple(tokens), lexeme.endswith("*"))
    return _combine_operands(Or, (Phrase((form,)) for form in list_word_forms(tokens[0])))


def _combine_operands(
    operator: type[And] | type[Or], operands: Iterable[Query | None]
) -> Query | None:
    present = tuple(filter(None, operands))
    return operator(present) if len(present) > 1 else next(iter(present), None)
