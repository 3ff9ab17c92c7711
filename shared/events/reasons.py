"""The reasons for and against an event. Every figure in them is computed from the event's posts."""

from collections import Counter
from collections.abc import Iterator, Sequence
from math import ceil
from typing import NamedTuple

from hubbub.events.kinds import KINDS, match_kinds
from hubbub.events.posts import (
    Post,
    count_users,
    get_distinct_words,
    get_median_distance,
    sample_evenly,
)
from hubbub.events.severity import GROWTH_WINDOW_SECONDS
from hubbub.times import HOUR, MINUTE
from hubbub.v1.events_pb2 import Event

MIN_STRONG_USERS = 5
MIN_STRONG_EXCESS_RATIO = 3  # of users to expected users
MAX_SLOW_ARRIVALS = 2  # per growth window
MIN_TOPIC_SHARE = 0.3  # of the users with a caption
MAX_COMPACT_METRES = 200
MAX_SPREAD_POSTS = 200
MAX_SECONDS_AS_MINUTES = 6 * HOUR

Reason = tuple[bool, str]  # whether it supports the event, and its text


class Wording(NamedTuple):
    noun: str  # what `Event.users` counts
    verb: str
    arrival_verb: str


USER_WORDING = Wording("users", "posted", "began to post")
REPORT_WORDING = Wording("reports", "arrived", "arrived")  # in a feed with no author


def set_reasons(event: Event, posts: Sequence[Post], peak_arrivals: int, has_authors: bool) -> None:
    """Replace the reasons of `event`, whose other fields must already describe `posts`."""
    wording = USER_WORDING if has_authors else REPORT_WORDING
    reasons = [
        *_describe_size(event, peak_arrivals, wording),
        *_describe_captions(event, posts, wording.noun),
        *_describe_location(event, posts, wording.noun),
        *_describe_repetition(event, posts),
    ]
    event.evidence.reasons[:] = [text for supports, text in reasons if supports]
    event.evidence.reasons_against[:] = [text for supports, text in reasons if not supports]


def _describe_size(event: Event, peak_arrivals: int, wording: Wording) -> Iterator[Reason]:
    noun, verb, arrival_verb = wording
    seconds = event.end_time.seconds - event.start_time.seconds
    expected = f"{event.expected_users:.1f}" if event.expected_users >= 0.05 else "under 0.1"
    users = f"{event.users} {noun.removesuffix('s') if event.users == 1 else noun}"
    yield True, f"{users} {verb} in {_format_duration(seconds)}, where {expected} is usual."
    if event.users < MIN_STRONG_USERS:
        yield False, f"Only {users} {verb}."
    elif event.users < MIN_STRONG_EXCESS_RATIO * event.expected_users:
        yield False, f"The count is only {event.users / event.expected_users:.1f} times the usual."
    if seconds > 2 * GROWTH_WINDOW_SECONDS:
        window = f"{GROWTH_WINDOW_SECONDS // MINUTE} minutes"
        if peak_arrivals >= MIN_STRONG_USERS:
            yield True, f"{peak_arrivals} of the {users} {arrival_verb} within {window}."
        elif peak_arrivals <= MAX_SLOW_ARRIVALS:
            yield (
                False,
                f"{noun.capitalize()} arrived slowly: at most {peak_arrivals} in any {window}.",
            )


def _format_duration(seconds: int) -> str:
    if seconds > MAX_SECONDS_AS_MINUTES:
        return f"{seconds / HOUR:.1f} hours"
    return "1 minute" if seconds <= MINUTE else f"{ceil(seconds / MINUTE)} minutes"


def _describe_captions(event: Event, posts: Sequence[Post], noun: str) -> Iterator[Reason]:
    captioned = [post for post in posts if post.text and post.distinct_words]
    if not captioned:
        yield False, "No caption says what is happening."
        return
    keywords = {word for keyword in event.keywords for word in get_distinct_words(keyword)}
    topic_users = count_users(p for p in captioned if not keywords.isdisjoint(p.distinct_words))
    if topic_users < 2:
        yield False, "The captions share no keyword."
    elif topic_users < MIN_TOPIC_SHARE * count_users(captioned):
        yield False, f"Only {topic_users} of the {event.users} {noun} share a keyword."
    else:
        yield True, f"{topic_users} of the {event.users} {noun} share its keywords."
    if event.kind:
        kind_users = count_users(p for p in captioned if event.kind in match_kinds(p.text))
        if kind_users > 1:
            label = KINDS[event.kind].label.lower()
            yield True, f"{kind_users} of the {event.users} {noun} have {label} keywords."


def _describe_location(event: Event, posts: Sequence[Post], noun: str) -> Iterator[Reason]:
    venue_users = count_users(post for post in posts if post.venue and post.venue == event.venue)
    metres = get_median_distance(sample_evenly(posts, MAX_SPREAD_POSTS), (event.lat, event.lon))
    if 2 * venue_users > event.users:
        yield True, f"{venue_users} of the {event.users} {noun} name the same venue."
    elif metres <= MAX_COMPACT_METRES:
        radius = 10 * max(ceil(metres / 10), 1)
        yield True, f"Half of the posts are within {radius} metres of its centre."


def _describe_repetition(event: Event, posts: Sequence[Post]) -> Iterator[Reason]:
    if event.recurring:
        yield False, f"This location had a crowd on {event.evidence.prior_crowd_days} recent days."
    max_user_posts = max(Counter(post.user for post in posts).values())
    if max_user_posts > max(len(posts) / 2, 1):
        yield False, f"One user wrote {max_user_posts} of the {len(posts)} posts."
