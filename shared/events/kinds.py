"""Infers an event's category and kind from the keywords in its captions, or from its venue."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, lru_cache
from typing import NamedTuple

from hubbub.events.lexicon import Lexicon
from hubbub.events.posts import Post, get_top_venue
from hubbub.v1.events_pb2 import Category

CATEGORIES = ("incident", "gathering", "sport", "entertainment")
OTHER = "other"
MIN_CATEGORY_SHARE = 0.15  # of the users with a caption
MIN_KIND_SHARE = 0.3  # of the users with a keyword of the category
REPLACEMENT_RATIO = 2  # a value is replaced only by one with more than this multiple of its score


class Kind(NamedTuple):
    category: str
    label: str  # the start of a title
    weight: float  # its term of the severity, in [0, 1]


# A tie between two kinds goes to the earlier one, so causes precede their effects.
KINDS = {
    "earthquake": Kind("incident", "Earthquake", 0.9),
    "explosion": Kind("incident", "Explosion", 1.0),
    "violence": Kind("incident", "Violence", 1.0),
    "collision": Kind("incident", "Collision", 0.7),
    "storm": Kind("incident", "Storm", 0.6),
    "flood": Kind("incident", "Flood", 0.8),
    "collapse": Kind("incident", "Collapse", 0.9),
    "fire": Kind("incident", "Fire", 0.8),
    "pollution": Kind("incident", "Leak or pollution", 0.7),
    "outage": Kind("incident", "Outage", 0.6),
    "missing_person": Kind("incident", "Missing person", 0.5),
    "crime": Kind("incident", "Crime", 0.5),
    "protest": Kind("gathering", "Protest", 0.45),
    "parade": Kind("gathering", "Parade", 0.2),
    "conference": Kind("gathering", "Conference", 0.05),
    "meeting": Kind("gathering", "Meeting", 0.05),
    "ceremony": Kind("gathering", "Ceremony", 0.1),
    "fair": Kind("gathering", "Fair", 0.1),
    "race": Kind("sport", "Race", 0.15),
    "game": Kind("sport", "Game", 0.1),
    "festival": Kind("entertainment", "Festival", 0.15),
    "fireworks": Kind("entertainment", "Fireworks", 0.15),
    "concert": Kind("entertainment", "Concert", 0.1),
    "performance": Kind("entertainment", "Performance", 0.05),
    "screening": Kind("entertainment", "Screening", 0.05),
    "exhibition": Kind("entertainment", "Exhibition", 0.05),
}
UNKNOWN_INCIDENT = Kind("incident", "Incident", 0.6)
UNKNOWN_KIND = Kind(OTHER, "Crowd", 0.1)

_load_lexicon = cache(Lexicon)


def get_kind(name: str, category: int) -> Kind:
    """Return the kind `name`, or the default for `category` if `name` is empty."""
    is_incident = category == Category.CATEGORY_INCIDENT
    return KINDS.get(name, UNKNOWN_INCIDENT if is_incident else UNKNOWN_KIND)


def get_category_name(category: int) -> str:
    return Category.Name(category).removeprefix("CATEGORY_").lower()


@lru_cache(1 << 14)
def match_kinds(caption: str) -> frozenset[str]:
    """Return the kinds that have a keyword in `caption`, and the categories of general keywords."""
    return _load_lexicon("keywords.toml").match_labels(caption)


@lru_cache(1 << 14)
def match_categories(caption: str) -> frozenset[str]:
    """Return the categories that have a keyword in `caption`."""
    return frozenset(
        KINDS[name].category if name in KINDS else name for name in match_kinds(caption)
    )


def is_keyword(word: str) -> bool:
    """Return whether the folded `word` is itself a keyword, rather than a compound of one."""
    return _load_lexicon("keywords.toml").has_word(word)


def get_incident_keywords() -> list[str]:
    """Return the single words that name a kind of incident."""
    names = {name for name, kind in KINDS.items() if kind.category == "incident"}
    return _load_lexicon("keywords.toml").get_words(names)


def count_category_users(posts: Iterable[Post]) -> Counter[str]:
    """Count, per category, the users whose caption contains one of its keywords."""
    return _count_users(posts, match_categories, CATEGORIES)


def count_kind_users(posts: Iterable[Post]) -> Counter[str]:
    """Count, per kind, the users whose caption contains one of its keywords."""
    return _count_users(posts, match_kinds, KINDS)


def infer_category(posts: Sequence[Post], current: str = "") -> str:
    """Return the category that the captions of `posts` indicate, or else their venue's."""
    caption_users = len({post.user for post in posts if post.text})
    min_users = max(min(caption_users - 1, 2), 1, MIN_CATEGORY_SHARE * caption_users)
    category = select_stable_value(count_category_users(posts), current, min_users)
    return category or infer_venue_category(get_top_venue(posts)[0])


@lru_cache(1 << 10)
def infer_venue_category(name: str) -> str:
    """Return the category of the usual events at a venue with this name or type."""
    labels = _load_lexicon("venue_keywords.toml").match_labels(name)
    return next((category for category in reversed(CATEGORIES) if category in labels), OTHER)


def infer_kind(posts: Sequence[Post], category: str, current: str = "") -> str:
    """Return the kind of `category` that the captions of `posts` indicate, or "" if none."""
    if category == OTHER:
        return ""
    user_counts = {
        name: user_count
        for name, user_count in count_kind_users(posts).items()
        if KINDS[name].category == category
    }
    min_users = max(1, MIN_KIND_SHARE * count_category_users(posts)[category])
    return select_stable_value(user_counts, current, min_users)


def select_stable_value(scores: Mapping[str, float], current: str, min_score: float) -> str:
    """Return the first key with the highest score, or "" if that is under `min_score`.

    With hysteresis: `current` is kept until it is outscored by `REPLACEMENT_RATIO`.
    """
    best, best_score = max(scores.items(), key=lambda item: item[1], default=("", 0))
    if REPLACEMENT_RATIO * scores.get(current, 0) >= max(best_score, min_score):
        return current
    return best if best_score >= min_score else ""


def _count_users(
    posts: Iterable[Post], match_names: Callable[[str], frozenset[str]], names: Iterable[str]
) -> Counter[str]:
    # "I'm at Smoke Jazz Club" reports no fire, so a caption is read without its venue's name.
    pairs = {
        (post.user, name)
        for post in posts
        if post.text
        for name in match_names(post.text.replace(post.venue, "") if post.venue else post.text)
    }
    user_counts = dict.fromkeys(names, 0)
    for _, name in pairs:
        if name in user_counts:
            user_counts[name] += 1
    return Counter(user_counts)
