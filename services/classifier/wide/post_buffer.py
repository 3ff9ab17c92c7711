"""Reads the posts with text in order of tick, with one query for many hours of a sparse stream."""

from bisect import bisect_right
from itertools import repeat
from operator import attrgetter

from sqlalchemy import Connection

from hubbub.authorless import is_authorless
from hubbub.events.posts import Post, build_caption
from hubbub.services.classifier.wide.terms import IndexedPost
from hubbub.store.post_queries import POSTS_WITH_TEXT
from hubbub.times import HOUR, MINUTE

MAX_LATENESS_SECONDS = 30 * MINUTE  # from a post's time to its tick; a later one is ignored


class PostBuffer:
    """The posts that have been read and not yet taken. It is valid for one message."""

    def __init__(self, db: Connection, area_name: str) -> None:
        self.db, self.area_name = db, area_name
        self._posts: list[IndexedPost] = []
        self._end = 0  # the last tick that has been read

    def take_posts(self, start: int, end: int, read_end: int) -> list[IndexedPost]:
        """Return the posts of the ticks in (`start`, `end`]. A query reads up to `read_end`."""
        if self._end < end:
            self._posts, self._end = self.read_posts(start, read_end), read_end
        first, stop = (bisect_right(self._posts, t, key=attrgetter("tick")) for t in (start, end))
        taken = self._posts[first:stop]
        del self._posts[:stop]
        return taken

    def get_next_tick(self) -> int:
        """Return the tick of the next post or, with none, the last tick that has been read."""
        return self._posts[0].tick if self._posts else self._end

    def read_posts(self, start: int, end: int) -> list[IndexedPost]:
        """Query the posts with text that the ticks in (`start`, `end`] admitted."""
        min_time = start - MAX_LATENESS_SECONDS
        parameters = {"area": self.area_name, "start": start, "end": end, "min_time": min_time}
        parameters |= {"first_hour": min_time // HOUR, "last_hour": (end - 1) // HOUR}
        parameters["max_lateness"] = MAX_LATENESS_SECONDS
        if not (rows := sorted(map(tuple, self.db.execute(POSTS_WITH_TEXT, parameters).all()))):
            return []
        ticks, times, ids, sources, users, *columns, titles, captions, tags = zip(
            *rows, strict=True
        )
        request_types = [""] * len(rows)
        if any(titles) or any(tags):
            captions = tuple(map(build_caption, titles, captions, tags))
            request_types = [
                title if is_authorless(user) else ""
                for title, user in zip(titles, users, strict=True)
            ]
        fields = zip(times, ids, users, *columns, captions, sources, strict=True)
        posts = map(tuple.__new__, repeat(Post), fields)  # twice as fast as `Post()`
        return list(map(IndexedPost, posts, ticks, request_types))
