"""Selects an event's topic: the phrase of its title that says what is happening."""

from collections.abc import Iterable, Sequence
from itertools import islice

from hubbub.events import kinds, phrases
from hubbub.events.posts import Post, count_users, get_distinct_words
from hubbub.v1.events_pb2 import CATEGORY_INCIDENT, Event

MAX_TOPIC_WORDS = 6  # keywords that are tried
MIN_TOPIC_SHARE = 0.15  # of the users with a caption
MIN_DETAIL_SHARE = 0.6  # of the users of an incident's most common keyword
RETAINED_DETAIL_FRACTION = 2 / 3  # of that share, down to which the current topic is kept


def select_topic(
    event: Event, posts: Sequence[Post], keywords: Iterable[str], place_names: Sequence[str]
) -> str:
    """Return the phrase around the first of `keywords` that many users share and is no location.

    `place_names` are those that the captions name. The current topic is kept until outscored.
    """
    words = list(islice(keywords, MAX_TOPIC_WORDS))
    names = [event.venue, event.mentioned_place, event.place_name]
    min_users = MIN_TOPIC_SHARE * count_users(post for post in posts if post.text)
    if is_incident := event.category == CATEGORY_INCIDENT:
        # An incident has no name, so a capitalised word is a place and its own keyword is a topic.
        names += place_names
        words += find_category_words(event, posts)
    location_words = get_distinct_words(" ".join([*names, *(n.replace(" ", "") for n in names)]))
    user_counts = {w: _count_word_users(w, posts) for w in words if w not in location_words}
    if is_incident:  # witnesses mention many things, so a detail must rival the incident's keyword
        min_users = max(min_users, max(user_counts.values(), default=0) * MIN_DETAIL_SHARE)
    user_counts = {word: count for word, count in user_counts.items() if count >= min_users}
    max_users = max((n for word, n in user_counts.items() if not _is_weak_topic(word)), default=0)
    margin = 1 if _is_weak_topic(event.topic) else kinds.REPLACEMENT_RATIO
    score = _score_topic(event.topic, posts, location_words * is_incident)
    has_faded = is_incident and score < RETAINED_DETAIL_FRACTION * min_users
    if margin * score > max_users and not has_faded:
        return event.topic
    common_words = (w for w, n in user_counts.items() if kinds.REPLACEMENT_RATIO * n >= max_users)
    topics = list(filter(None, (phrases.expand_keyword(word, posts) for word in common_words)))
    topic = min(topics, key=_is_weak_topic, default="")
    # "Harbor Race" is easier to read than its hashtag.
    spellings = (t for t in topics if t.replace(" ", "").casefold() == topic.casefold())
    return max(spellings, key=len, default=topic)


def find_category_words(event: Event, posts: Sequence[Post]) -> list[str]:
    """Return the distinct words of `posts` that are keywords of the event's category."""
    category = kinds.get_category_name(event.category)
    if category == kinds.OTHER:
        return []
    words = dict.fromkeys(word for post in posts for word in post.distinct_words)
    return [word for word in words if category in kinds.match_categories(word)]


def _count_word_users(word: str, posts: Iterable[Post]) -> int:
    return count_users(post for post in posts if word in post.distinct_words)


def _is_weak_topic(topic: str) -> bool:
    """Return True for a two-letter word, and for one that only repeats the kind, as "band" does."""
    return (len(topic) <= 2 and topic.isascii()) or kinds.is_keyword(topic.casefold())


def _score_topic(topic: str, posts: Sequence[Post], excluded_words: Sequence[str]) -> int:
    """Return the users of the most common word of `topic`, or 0 if too few wrote all its words."""
    words = set(get_distinct_words(topic))
    if words.issubset(excluded_words):
        return 0
    user_count = count_users(post for post in posts if words.issubset(post.distinct_words))
    if user_count < phrases.MIN_PHRASE_USERS:
        return 0
    return max(_count_word_users(word, posts) for word in words)
