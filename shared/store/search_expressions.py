"""Translates a search query to FTS5 and tsquery syntax. Tokens contain no quote or backslash."""

from hashlib import sha256
from itertools import pairwise

from hubbub.search.query import And, Not, Or, Phrase, Query

PAIR_HASH_LENGTH = 3  # hex digits, so a document adds at most 4,096 pair hashes to the index


def format_fts5(query: Query) -> tuple[str, bool]:
    """Return an expression, and whether `query` is its complement: FTS5 has no unary NOT."""
    if isinstance(query, Phrase):
        return f'"{" ".join(query.tokens)}"{"*" * query.is_prefix}', False
    if isinstance(query, Not):
        expression, is_complement = format_fts5(query.operand)
        return expression, not is_complement
    operands = [format_fts5(operand) for operand in query.operands]
    positive = [expression for expression, is_complement in operands if not is_complement]
    negative = [expression for expression, is_complement in operands if is_complement]
    is_complement = isinstance(query, Or)  # De Morgan: a OR b = NOT (NOT a AND NOT b)
    required, excluded = (negative, positive) if is_complement else (positive, negative)
    if not required:
        return f"({' OR '.join(excluded)})", not is_complement
    expression = f"({' AND '.join(required)})"
    return (
        f"({expression} NOT ({' OR '.join(excluded)}))" if excluded else expression,
        is_complement,
    )


def format_tsquery(query: Query, is_superset: bool = True) -> str | None:
    """Return a tsquery that matches a superset, or else a subset, of the matches of `query`.

    It is exact unless `has_long_phrase(query)`, since the vectors hold no positions. None stands
    for all documents in a superset, and for no document in a subset.
    """
    if isinstance(query, Phrase):
        pairs = pairwise(query.tokens[:-1] if query.is_prefix else query.tokens)
        lexemes = " & ".join(f"'{lexeme}'" for lexeme in (*map(_hash_pair, pairs), *query.tokens))
        lexemes += ":*" * query.is_prefix
        return f"({lexemes})" if is_superset or len(query.tokens) == 1 else None
    if isinstance(query, Not):
        operand = format_tsquery(query.operand, not is_superset)
        return operand and f"!({operand})"
    operands = [format_tsquery(operand, is_superset) for operand in query.operands]
    if not any(operands) or (None in operands and isinstance(query, Or) == is_superset):
        return None
    return f"({(' & ' if isinstance(query, And) else ' | ').join(filter(None, operands))})"


def _hash_pair(tokens: tuple[str, str]) -> str:
    """Return the lexeme that the SQL function `build_search_vector` adds for adjacent `tokens`."""
    return f"#{sha256(' '.join(tokens).encode()).hexdigest()[:PAIR_HASH_LENGTH]}"


def has_long_phrase(query: Query) -> bool:
    """Return whether `query` contains a phrase of several tokens."""
    if isinstance(query, Phrase):
        return len(query.tokens) > 1
    return any(map(has_long_phrase, [query.operand] if isinstance(query, Not) else query.operands))
