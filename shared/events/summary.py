"""Fills the fields of an event that are derived from its posts."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from math import isnan, sqrt

from hubbub import text
from hubbub.authorless import is_authorless
from hubbub.events import kinds, phrases
from hubbub.events.footprint import compute_footprint
from hubbub.events.posts import (
    Post,
    count_users,
    get_distinct_words,
    get_first_posts,
    get_median_point,
    sample_evenly,
)
from hubbub.events.reasons import set_reasons
from hubbub.events.severity import compute_severity, count_peak_arrivals
from hubbub.events.states import Transition, apply_transition
from hubbub.events.titles import compose_title, get_title_key
from hubbub.events.topics import find_category_words, select_topic
from hubbub.gazetteer.naming import LocationNamer
from hubbub.posts import set_post_keys, set_title_post_key, set_top_post_keys
from hubbub.v1.events_pb2 import Category, Event

MAX_SAMPLED_POSTS = 200
MAX_KEYWORDS = 6
MAX_TOP_POSTS = 5
MIN_VENUE_SHARE = 0.2  # of users
MIN_PLACE_SHARE = 0.1
SUFFICIENT_PLACE_USERS = 4  # at any share, since the users of a large event name many places
MIN_RECURRING_DAYS = 3  # of `Evidence.prior_crowd_days`
MIN_REMAINING_USERS = 2
WITHDRAWN_TITLE = "Withdrawn event"

_DERIVED_FIELDS = (
    *("title_post_id", "topic", "keywords", "venue", "mentioned_place", "place_name", "place_type"),
    *("kind", "severity", "recurring", "users", "expected_users", "post_ids", "top_post_ids"),
    *("lat", "lon", "footprint", "cells", "evidence"),
    *("post_sources", "top_post_sources", "title_post_source"),
)


def summarize_posts(
    event: Event,
    posts: Sequence[Post],
    keyword_weights: Mapping[str, float],
    category: str = "",
    name_location: LocationNamer | None = None,
) -> None:
    """Set every field of `event` that depends on `posts`, which must be sorted and non-empty.

    `keyword_weights` holds the words that distinguish the posts, highest weight first. `category`
    overrides the inferred one. `name_location` sets `place_name` and `place_type` from the centre.
    The caller sets `expected_users` and `evidence.prior_crowd_days` first. The earlier values of
    the title's parts are kept until they are clearly outscored, so that the title is stable.
    """
    has_authors = not all(is_authorless(post.user) for post in posts)
    title_key = get_title_key(event, has_authors)
    first_posts, sample = get_first_posts(posts), sample_evenly(posts, MAX_SAMPLED_POSTS)
    event.start_time.seconds, event.end_time.seconds = posts[0].time, posts[-1].time
    set_post_keys(event, [post.key for post in posts])
    # Naming the location only when the users double keeps the title stable as the centre drifts.
    is_naming_due = not event.title or len(first_posts).bit_length() != event.users.bit_length()
    event.users = len(first_posts)
    event.lat, event.lon = get_median_point(sample_evenly(first_posts, MAX_SAMPLED_POSTS))
    del event.footprint[:]
    event.footprint.extend(compute_footprint(posts))
    if name_location and is_naming_due:
        name_location(event)
    place_names = _set_location_names(event, sample)
    _set_classification(event, sample, category)
    keyword_weights = keyword_weights or _get_fallback_weights(event, sample)
    _set_keywords(event, sample, keyword_weights)
    event.topic = select_topic(event, sample, keyword_weights, place_names)
    if not event.title or event.title_post_id or get_title_key(event, has_authors) != title_key:
        event.title = compose_title(event, has_authors)
        set_title_post_key(event, None)
    peak_arrivals = count_peak_arrivals(first_posts)
    event.severity = compute_severity(event, peak_arrivals)
    set_reasons(event, posts, peak_arrivals, has_authors)


def rebuild_event(
    event: Event, remaining_posts: Sequence[Post], name_location: LocationNamer | None = None
) -> None:
    """Recompute `event` after a deletion, from its sorted `remaining_posts`.

    With fewer than `MIN_REMAINING_USERS` users it is withdrawn, and keeps no text or location.
    """
    # An edit can remove a post's coordinates.
    remaining_posts = [post for post in remaining_posts if not isnan(post.lat)]
    if count_users(remaining_posts) < MIN_REMAINING_USERS:
        apply_transition(event, Transition.DELETE)
        for name in _DERIVED_FIELDS:
            event.ClearField(name)
        event.title, event.category = WITHDRAWN_TITLE, Category.CATEGORY_OTHER
        return
    if seconds := event.end_time.seconds - event.start_time.seconds:
        event.expected_users *= (remaining_posts[-1].time - remaining_posts[0].time) / seconds
    event.title = ""
    words = get_distinct_words(" ".join(event.keywords))
    weights = weight_by_users(words, remaining_posts)
    summarize_posts(event, remaining_posts, weights, name_location=name_location)


def weight_by_users(words: Iterable[str], posts: Sequence[Post]) -> dict[str, float]:
    """Return those `words` that have two or more users, with their user counts, highest first."""
    if not (user_counts := Counter(dict.fromkeys(words, 0))):
        return {}
    sample = sample_evenly(posts, MAX_SAMPLED_POSTS)
    uses = {(post.user, word) for post in sample for word in post.distinct_words}
    user_counts.update(word for _, word in uses if word in user_counts)
    return {w: n for w, n in user_counts.most_common() if n >= phrases.MIN_PHRASE_USERS}


def _select_shared_value(user_counts: Mapping[str, int], current: str, min_users: float) -> str:
    shared = {name: n for name, n in user_counts.items() if n >= phrases.MIN_PHRASE_USERS}
    return kinds.select_stable_value(shared, current, max(min_users, phrases.MIN_PHRASE_USERS))


def _set_location_names(event: Event, posts: Sequence[Post]) -> list[str]:
    """Set `venue` and `mentioned_place`, and return every place that the captions name."""
    first_posts = get_first_posts(posts)
    venues = Counter(post.venue for post in first_posts if post.venue)
    event.venue = _select_shared_value(
        venues or phrases.count_mentioned_venues(posts, event.venue),
        event.venue,
        MIN_VENUE_SHARE * len(first_posts),
    )
    # A request type such as "Trash on Vacant Lot" names no place, however many rows have it.
    distinct = {post.text if is_authorless(post.user) else post.key: post for post in posts}
    mentions = phrases.count_mentioned_places(distinct.values(), event.mentioned_place)
    places = {name: count for name, count in mentions.items() if not _is_event_name(name)}
    min_users = min(MIN_PLACE_SHARE * len(first_posts), SUFFICIENT_PLACE_USERS)
    event.mentioned_place = _select_shared_value(places, event.mentioned_place, min_users)
    return list(places)


def _is_event_name(name: str) -> bool:
    """Return True for "Spring Summit", and False for "Summit Avenue" and "Yankee Stadium"."""
    last_word = name.rpartition(" ")[2]
    is_venue = kinds.infer_venue_category(last_word) in ("sport", "entertainment")
    return bool(kinds.match_kinds(last_word)) and not is_venue


def _set_classification(event: Event, posts: Sequence[Post], category: str) -> None:
    category = category or kinds.infer_category(posts, kinds.get_category_name(event.category))
    for name in (event.venue, event.place_type.replace("_", " ")):
        if category == kinds.OTHER:
            category = kinds.infer_venue_category(name)
    event.category = f"CATEGORY_{category.upper()}"  # type: ignore[assignment]
    event.kind = kinds.infer_kind(posts, category, event.kind)
    event.recurring = (
        event.evidence.prior_crowd_days >= MIN_RECURRING_DAYS and category != "incident"
    )


def _get_fallback_weights(event: Event, posts: Sequence[Post]) -> dict[str, float]:
    """Return the words of the topic and the category, for users who share no unusual word."""
    category_words = find_category_words(event, posts)
    return weight_by_users([*get_distinct_words(event.topic), *category_words], posts)


def _set_keywords(event: Event, posts: Sequence[Post], weights: Mapping[str, float]) -> None:
    keywords: list[str] = []
    for word in weights:
        if len(keywords) == MAX_KEYWORDS:
            break
        if not text.is_unspaced(word):
            keywords.append(word)
        elif not any(word in keyword for keyword in keywords):  # a character bigram
            keywords.append(text.fold_text(phrases.expand_keyword(word, posts)) or word)
    event.keywords[:] = dict.fromkeys(keywords)
    ranked = posts
    if weights:
        ranked = sorted(posts, key=lambda post: -_score_relevance(post.distinct_words, weights))
    set_top_post_keys(event, [post.key for post in get_first_posts(ranked)[:MAX_TOP_POSTS]])


def _score_relevance(words: Sequence[str], weights: Mapping[str, float]) -> float:
    """Return the total weight of `words`, normalised by their number."""
    return round(sum(weights.get(word, 0) for word in words) / sqrt(len(words) + 3), 6)
