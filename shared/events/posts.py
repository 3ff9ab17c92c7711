"""The post record of an event, and sampling and geometry functions on posts."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import filterfalse
from math import cos, hypot, radians, remainder
from statistics import median
from typing import Any, NamedTuple, TypeVar

from hubbub import text
from hubbub.cells import METRES_PER_DEGREE
from hubbub.posts import PostKey

Item = TypeVar("Item")
Point = tuple[float, float]  # latitude and longitude

POST_COLUMNS = ("time", "id", "user", "lat", "lon", "venue", "title", "text", "tags", "source")
MAX_CAPTION_LENGTH = 600  # characters that are tokenised; enough to identify the topic


class Post(NamedTuple):
    """Sorts by `time` and `id`, so that no order depends on the pseudonym in `user`."""

    time: int
    id: str
    user: int
    lat: float
    lon: float
    venue: str = ""
    text: str = ""
    source: str = ""

    @property
    def key(self) -> PostKey:
        return tuple.__new__(PostKey, (self.source, self.id))  # twice as fast as `PostKey()`

    @property
    def distinct_words(self) -> tuple[str, ...]:
        return get_distinct_words(self.text)

    def get_distance_to(self, point: Point) -> float:
        return get_distance_metres((self.lat, self.lon), point)


def convert_rows(rows: Iterable[Sequence[Any]]) -> list[Post]:
    """Convert stored rows with `POST_COLUMNS`."""
    return [
        Post(
            time,
            id,
            user,
            lat,
            lon,
            venue,
            build_caption(title, text, tags) if title or tags else text,
            source,
        )
        for time, id, user, lat, lon, venue, title, text, tags, source in rows
    ]


def build_caption(title: str, text: str, tags: str) -> str:
    if not tags:
        return f"{title} {text}" if title and text else title or text
    hashtags = (f"#{tag}" for tag in tags.replace(" ", "").split(",") if tag)
    missing = (tag for tag in hashtags if tag.casefold() not in text.casefold())
    return " ".join(filter(None, [title, text, *missing]))


@lru_cache(1 << 14)
def get_distinct_words(caption: str) -> tuple[str, ...]:
    """Return the words of `caption` in order of first occurrence, excluding numbers."""
    words = text.tokenize_text(caption[:MAX_CAPTION_LENGTH])
    return tuple(dict.fromkeys(filterfalse(str.isdigit, words)))


def wrap_longitude(degrees: float) -> float:
    """Return the equivalent of `degrees` in [-180, 180]. A value in that range is unchanged."""
    return remainder(degrees, 360)


def get_distance_metres(a: Point, b: Point) -> float:
    east = remainder(a[1] - b[1], 360) * cos(radians(a[0]))
    return METRES_PER_DEGREE * hypot(a[0] - b[0], east)


def count_users(posts: Iterable[Post]) -> int:
    return len({post.user for post in posts})


def get_first_posts(posts: Iterable[Post]) -> list[Post]:
    """Return each user's first post."""
    first: dict[int, Post] = {}
    for post in posts:
        first.setdefault(post.user, post)
    return list(first.values())


def sample_evenly(items: Sequence[Item], max_count: int) -> Sequence[Item]:
    """Return at most `max_count` of `items`, at evenly spaced indices."""
    if len(items) <= max_count:
        return items
    return [items[index * len(items) // max_count] for index in range(max_count)]


def get_median_point(posts: Sequence[Post]) -> Point:
    """Return the median latitude and longitude, also of `posts` that straddle longitude 180."""
    longitudes = [post.lon for post in posts]
    if max(longitudes) - min(longitudes) > 180:
        longitudes = [longitude % 360 for longitude in longitudes]
    return median(post.lat for post in posts), wrap_longitude(median(longitudes))


def get_median_distance(posts: Sequence[Post], centre: Point) -> float:
    """Return the median distance of `posts` from `centre`, in metres."""
    return median(post.get_distance_to(centre) for post in posts)


def get_top_venue(posts: Iterable[Post]) -> tuple[str, int]:
    """Return the most frequent venue and its post count, or ("", 0) if no post has one."""
    venues = Counter(post.venue for post in posts if post.venue)
    return venues.most_common(1)[0] if venues else ("", 0)
