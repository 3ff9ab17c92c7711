"""The public interface for sources. A custom source needs only the names in this module."""

from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from hubbub.services.collector.identity import is_valid_id


@dataclass(frozen=True)
class Batch:
    """Posts as JSON objects, with the source's cursor and watermark. Empty means heartbeat."""

    posts: Sequence[Mapping[str, Any]] = ()
    deleted_ids: Sequence[str] = ()
    # Persisted once the posts are durable, and passed to `read` when the source restarts.
    cursor: str | None = None
    # Watermark in epoch seconds: every earlier post has been yielded. None for a live source.
    complete_time: float | None = None
    # Start of the source's coverage in epoch seconds, on the first connection or after a gap.
    start_time: float | None = None
    backfill: bool = False
    ended: bool = False
    # Authors whose posts are all deleted, as in the posts' user field.
    deleted_users: Sequence[str] = ()

    def __post_init__(self) -> None:
        for name, expected_type, description in (
            ("posts", list | tuple, "a list of dicts"),
            ("deleted_ids", list | tuple, "a list of strings"),
            ("deleted_users", list | tuple, "a list of strings"),
            ("cursor", str | None, "a string or None"),
            ("complete_time", int | float | None, "seconds since the Unix epoch"),
            ("start_time", int | float | None, "seconds since the Unix epoch"),
        ):
            if not isinstance(getattr(self, name), expected_type):
                actual_type = type(getattr(self, name)).__name__
                raise SourceError(f"Batch.{name} must be {description}, got {actual_type}")
        if not all(map(is_valid_id, self.deleted_ids)):
            raise SourceError("Batch.deleted_ids must be post ids: 1 to 256 byte strings, no NUL")
        if not all(isinstance(user, str) for user in self.deleted_users):
            raise SourceError("Batch.deleted_users must be a list of strings")


class Source(Protocol):
    def read(self, cursor: str | None) -> AsyncIterator[Batch] | Iterator[Batch]:
        """Yield batches after `cursor` until exhausted. After an exception, it is retried."""


class SourceError(Exception):
    """A source failure whose message contains no credentials and is safe to log."""

    def __init__(self, message: str, initial_delay: float = 5, min_delay: float = 0) -> None:
        """Set the retry backoff, in seconds.

        `initial_delay` doubles with each consecutive failure. `min_delay` is the delay that the
        remote service requested.
        """
        super().__init__(message)
        self.initial_delay, self.min_delay = initial_delay, min_delay
