"""Extracts the phrases and location names that the captions of several users share."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

import regex

from hubbub import text
from hubbub.events.posts import MAX_CAPTION_LENGTH, Post

MIN_PHRASE_USERS = 2  # so that no phrase is one user's own words
MIN_EXTENSION_SHARE = 0.4  # of the users of a keyword, that must share its extension
MAX_PHRASE_LENGTH = 48  # characters; half as many in a script without spaces

_LETTER = rf"[[\p{{L}}\p{{N}}\p{{M}}]--[{text.UNSPACED_SCRIPTS}\ufe0f\u20e3]]"
_TOKEN = regex.compile(rf"(?V1){_LETTER}+(?:['’]{_LETTER}+)?|[[{text.UNSPACED_SCRIPTS}]--\p{{P}}]")

_NAME_WORD = r"(?:St\.|\p{Lu}[\p{L}\p{N}'’&-]*|\d+(?:st|nd|rd|th)\b)"
_NAME = rf"{_NAME_WORD}(?: (?:(?:of|van|de|der|den|aan|del|la|du|&) ){{0,2}}{_NAME_WORD}){{0,4}}"
# The captions that Foursquare and Instagram write for a tagged venue.
_VENUE_MENTION = regex.compile(rf"(?:^I['’]m at|(?:^|[ (])@) (?=(?:\d\w+ )?\p{{Lu}})({_NAME})")
_PLACE_MENTION = regex.compile(
    r"\b(?i:in|at|near|on|te|op|im|à|dans|em|no|na|en el|en la|di|sa|в|на)"
    rf"(?: (?i:the|de|het|der|dem|la|le|el))? #?({_NAME})"
)
# One word that is an acronym, in camel case or numbered is a hashtag more often than a location.
_TAG = regex.compile(r"\p{Lu}{1,3}|\w*(?:\p{Ll}\p{Lu}|\p{Lu}{2}\p{Ll}|\d)\w*")


class _Span(NamedTuple):
    """The tokens of a caption from index `start` up to `end`."""

    user: int
    caption: str
    start: int
    end: int

    @property
    def phrase(self) -> str:
        matches = _find_tokens(self.caption)
        return self.caption[matches[self.start][1] : matches[self.end - 1][2]]


def expand_keyword(keyword: str, posts: Iterable[Post]) -> str:
    """Return the longest phrase around `keyword` that many of its users share, as most write it.

    Returns "" if fewer than `MIN_PHRASE_USERS` users wrote `keyword`.
    """
    spans = [
        span
        for post in posts
        if keyword in post.distinct_words
        for span in _find_spans(keyword, post)
    ]
    if (user_count := _count_span_users(spans)) < MIN_PHRASE_USERS:
        return ""
    min_users = max(MIN_PHRASE_USERS, MIN_EXTENSION_SHARE * user_count)
    max_length = MAX_PHRASE_LENGTH // (2 if text.is_unspaced(keyword) else 1)
    complete_spans = spans
    while _count_span_users(spans := _extend_spans(spans)) >= min_users:
        if len(spans[0].phrase) > max_length:
            break
        if not _has_stop_word_at_edge(spans[0]):
            complete_spans = spans
    return _select_spelling(span.phrase for span in complete_spans)


def count_mentioned_venues(posts: Iterable[Post], current: str) -> dict[str, int]:
    """Count the users of each venue that an application appended to their captions."""
    return _count_mentions(_VENUE_MENTION, posts, current)


def count_mentioned_places(posts: Iterable[Post], current: str) -> dict[str, int]:
    """Count the users of each capitalised name that follows a preposition of location."""
    user_counts = _count_mentions(_PLACE_MENTION, posts, current)
    return {name: count for name, count in user_counts.items() if not _TAG.fullmatch(name)}


def _count_mentions(
    pattern: regex.Pattern[str], posts: Iterable[Post], current: str
) -> dict[str, int]:
    """Count all the users who wrote `current`, and each name that `pattern` finds in a caption."""
    captions = [(post.user, _clean_caption(post.text)) for post in posts if post.text]
    spellings: dict[str, list[str]] = defaultdict(list)
    for _, caption in captions:
        for name in _find_names(pattern, caption):
            spellings[_join_tokens(name)].append(name)
    if current:
        spellings[_join_tokens(current)] = [current]
    user_tokens = [(user, _join_tokens(caption)) for user, caption in captions if spellings]
    user_counts = {
        _select_spelling(names): len({user for user, joined in user_tokens if tokens in joined})
        for tokens, names in spellings.items()
    }
    # Longer names first, so that a tie goes to the more specific one.
    return dict(sorted(user_counts.items(), key=lambda item: -len(item[0])))


@lru_cache(1 << 12)
def _find_names(pattern: regex.Pattern[str], caption: str) -> tuple[str, ...]:
    names = (name.rstrip("-&'’") for name in pattern.findall(caption))
    return tuple(n for n in names if len(n) <= MAX_PHRASE_LENGTH and text.tokenize_text(n))


@lru_cache(1 << 12)
def _clean_caption(caption: str) -> str:
    return text.strip_markup(caption[:MAX_CAPTION_LENGTH])


@lru_cache(1 << 12)
def _find_tokens(caption: str) -> tuple[tuple[str, int, int], ...]:
    """Return each word, or character of an unspaced script, folded and with its offsets."""
    return tuple(
        (text.fold_text(match[0]).removesuffix("'s"), match.start(), match.end())
        for match in _TOKEN.finditer(caption)
    )


@lru_cache(1 << 12)
def _join_tokens(caption: str) -> str:
    return f" {' '.join(token for token, _, _ in _find_tokens(caption))} "


def _find_spans(keyword: str, post: Post) -> list[_Span]:
    caption = _clean_caption(post.text)
    tokens = [token for token, _, _ in _find_tokens(caption)]
    parts = list(keyword) if text.is_unspaced(keyword) else [keyword]
    return [
        _Span(post.user, caption, index, index + len(parts))
        for index, token in enumerate(tokens)
        if token == parts[0] and tokens[index : index + len(parts)] == parts
    ]


def _extend_spans(spans: Sequence[_Span]) -> list[_Span]:
    """Return `spans` extended by the adjacent token with the most users, up to punctuation."""
    extensions: dict[tuple[bool, str], list[_Span]] = defaultdict(list)
    for user, caption, start, end in spans:
        tokens = _find_tokens(caption)
        for is_after, index in ((True, end), (False, start)):
            if 0 < index < len(tokens):
                left, right = tokens[index - 1], tokens[index]
                separators = ("",) if text.is_unspaced(left[0]) else ("", " ", "-")
                if caption[left[2] : right[1]] in separators:
                    extended = _Span(user, caption, start - (not is_after), end + is_after)
                    extensions[is_after, (right if is_after else left)[0]].append(extended)
    return max(extensions.values(), key=_count_span_users, default=[])


def _has_stop_word_at_edge(span: _Span) -> bool:
    tokens = _find_tokens(span.caption)
    edges = tokens[span.start][0], tokens[span.end - 1][0]
    return any(
        token in text.STOP_WORDS
        or token in text.STOP_CHARACTERS
        or (len(token) == 1 and token.isascii() and token.isalpha())
        for token in edges
    )


def _count_span_users(spans: Iterable[_Span]) -> int:
    return len({span.user for span in spans})


def _select_spelling(spellings: Iterable[str]) -> str:
    """Return the most common spelling, preferring mixed case, which separates a hashtag's words."""
    counts = Counter(spellings)

    def score_spelling(spelling: str) -> int:
        is_camel_case = any(word[1:] != word[1:].lower() for word in spelling.split())
        return counts[spelling] * (3 if is_camel_case and not spelling.isupper() else 1)

    return max(counts, key=score_spelling)
