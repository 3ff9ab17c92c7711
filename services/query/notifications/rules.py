"""A rule is a subscription whose conditions are validated and compiled."""

from functools import cached_property, lru_cache
from typing import NamedTuple

from hubbub.errors import CallError
from hubbub.events.posts import Post
from hubbub.events.states import LISTED_STATES
from hubbub.search.documents import build_document
from hubbub.search.query import And, Or, Phrase, Query, QuerySyntaxError, parse_query
from hubbub.services.query import filters
from hubbub.services.query.errors import check_argument
from hubbub.services.query.notifications.fences import create_fence
from hubbub.services.query.notifications.quiet_hours import QuietInterval
from hubbub.text import fold_text
from hubbub.times import DAY, HOUR, MINUTE
from hubbub.v1.events_pb2 import (
    EVENT_STATE_REJECTED,
    TRIAGE_STATUS_CONFIRMED,
    TRIAGE_STATUS_DISMISSED,
    Event,
)
from hubbub.v1.query_pb2 import EventFilter
from hubbub.v1.subscriptions_pb2 import Subscription

MAX_SUBSCRIPTION_BYTES = 1_000_000
MAX_PHRASES = 200
MAX_WATCH_USERS = 1000
MAX_WINDOW_SECONDS = 6 * HOUR
MAX_RATE_PERIOD_SECONDS = DAY
PREFIX_KEY_LENGTH = 3  # characters of a prefix search that its index key keeps
EVENT_CONDITION_FIELDS = frozenset(
    (
        "categories",
        "kinds",
        "recurring",
        "min_probability",
        "min_severity",
        "min_users",
        "include_rejected",
        "follow_up",
    )
)


class WatchedPost(NamedTuple):
    post: Post
    tick: int  # that admitted it
    is_located: bool  # precisely enough to be counted in a cell
    document: str

    @classmethod
    def from_post(cls, post: Post, tick: int, is_located: bool) -> "WatchedPost":
        return cls(post, tick, is_located, build_document([post.text]))


class Rule:
    """The constructor raises `CallError` if `subscription` is invalid."""

    def __init__(self, subscription: Subscription) -> None:
        _validate_limits(subscription)
        self.subscription, self.id = subscription, subscription.id
        self.area = subscription.area  # empty for all areas
        self.is_watch = subscription.HasField("watch")
        self.window_seconds = subscription.watch.window.seconds
        self.fence = create_fence(subscription)
        self.quiet_interval = (
            QuietInterval(subscription.quiet_hours)
            if subscription.HasField("quiet_hours")
            else None
        )
        self._query = _parse_words(subscription) if subscription.words else None
        self._muted_venues = {normalize_venue(venue) for venue in subscription.muted_venues}
        check_argument(
            "" not in self._muted_venues, "muted_venues contains an empty name", "muted_venues"
        )
        self._conditions = [] if self.is_watch else _build_event_conditions(subscription)

    @cached_property
    def index_keys(self) -> frozenset[str]:
        """Every matching document has one of these keys. The empty key is in every document."""
        return _find_required_keys(self._query) or frozenset([""])

    def covers_area(self, name: str) -> bool:
        return self.area in ("", name)

    def matches_event(self, event: Event, document: str) -> bool:
        """`document` is that of `event`. A confirmed event counts as certain."""
        return (
            (event.probability >= self.subscription.min_probability or is_confirmed(event))
            and event.users >= self.subscription.min_users
            and filters.matches_conditions(event, self._conditions)
            and self._matches_item(event, document)
        )

    def matches_post(self, watched: WatchedPost) -> bool:
        is_locatable = watched.is_located or not self.fence
        return is_locatable and self._matches_item(watched.post, watched.document)

    def _matches_item(self, item: Event | Post, document: str) -> bool:
        return (
            (not self._query or self._query.matches_document(document))
            and not (self._muted_venues and normalize_venue(item.venue) in self._muted_venues)
            and (not self.fence or self.fence.contains_point(item.lat, item.lon))
        )


def is_confirmed(event: Event) -> bool:
    return event.triage.status == TRIAGE_STATUS_CONFIRMED


def is_dismissed(event: Event) -> bool:
    return event.triage.status == TRIAGE_STATUS_DISMISSED


def normalize_venue(venue: str) -> str:
    return " ".join(fold_text(venue).split())


def set_default_values(subscription: Subscription) -> None:
    """Fill in the defaults that subscriptions.proto documents, other than `format`."""
    if not subscription.HasField("max_age"):
        subscription.max_age.seconds = HOUR
    if subscription.HasField("watch"):
        subscription.watch.min_users = subscription.watch.min_users or 1
        if not subscription.watch.HasField("window"):
            subscription.watch.window.seconds = 30 * MINUTE
    if subscription.HasField("rate_limit") and not subscription.rate_limit.HasField("period"):
        subscription.rate_limit.period.seconds = HOUR


def get_document_keys(document: str, with_prefixes: bool) -> set[str]:
    """Return the keys of `document`, to look up `Rule.index_keys`."""
    keys = set(document.split())
    if with_prefixes:
        keys |= {f"{key[:length]}*" for length in range(1, PREFIX_KEY_LENGTH + 1) for key in keys}
    keys.add("")
    return keys


def _find_required_keys(query: Query | None) -> frozenset[str]:
    """Return keys of which every document that matches `query` has one; empty if there are none."""
    match query:
        case Phrase(tokens=(token,), is_prefix=True):
            return frozenset([f"{token[:PREFIX_KEY_LENGTH]}*"])
        case Phrase(tokens=tokens):
            return frozenset([max(tokens[:-1] if query.is_prefix else tokens, key=len)])
        case And(operands=operands):
            return next(filter(None, map(_find_required_keys, operands)), frozenset())
        case Or(operands=operands):
            key_sets = [_find_required_keys(operand) for operand in operands]
            return frozenset().union(*key_sets) if all(key_sets) else frozenset()
    return frozenset()


def _parse_words(subscription: Subscription) -> Query:
    try:
        return Or(tuple(map(parse_query, subscription.words)))
    except QuerySyntaxError as error:
        raise CallError(f"words {error}", "words") from None


def _build_event_conditions(subscription: Subscription) -> list[filters.Condition]:
    event_filter = EventFilter(
        categories=subscription.categories,
        min_severity=subscription.min_severity,
        kinds=subscription.kinds,
        recurring=subscription.recurring if subscription.HasField("recurring") else None,
        states=[*LISTED_STATES, *[EVENT_STATE_REJECTED] * subscription.include_rejected],
    )
    return _compile_filter(event_filter.SerializeToString())


@lru_cache(maxsize=1000)  # most rules differ only in their fence and words
def _compile_filter(serialized_filter: bytes) -> list[filters.Condition]:
    return filters.build_field_conditions(EventFilter.FromString(serialized_filter), ())


def _validate_limits(subscription: Subscription) -> None:
    _check_range(
        "subscription", subscription.ByteSize(), 0, MAX_SUBSCRIPTION_BYTES, " bytes (1 MB)"
    )
    _check_range("words", len(subscription.words), 0, MAX_PHRASES, " entries")
    _check_range("min_probability", subscription.min_probability, 0, 1)
    check_argument(
        subscription.min_probability or not subscription.include_rejected,
        "include_rejected requires min_probability",
        "min_probability",
    )
    if subscription.HasField("rate_limit"):
        limit = subscription.rate_limit
        _check_range("rate_limit.max_alerts", limit.max_alerts, 1, 10_000)
        _check_range(
            "rate_limit.period", limit.period.seconds, MINUTE, MAX_RATE_PERIOD_SECONDS, " s"
        )
    if subscription.HasField("watch"):
        watch = subscription.watch
        _check_range("watch.min_users", watch.min_users, 1, MAX_WATCH_USERS)
        _check_range("watch.window", watch.window.seconds, MINUTE, MAX_WINDOW_SECONDS, " s")
        check_argument(
            subscription.words or subscription.WhichOneof("region"),
            "a watch rule requires words, a circle or a polygon",
            "words",
        )
        set_fields = (field.name for field, _ in subscription.ListFields())
        if name := min(EVENT_CONDITION_FIELDS.intersection(set_fields), default=""):
            raise CallError(f"{name} applies to events, and cannot be set in a watch rule", name)


def _check_range(field: str, value: float, minimum: int, maximum: int, unit: str = "") -> None:
    if not minimum <= value <= maximum:
        raise CallError(f"{field} must be in [{minimum}, {maximum}]{unit}, got {value}", field)
