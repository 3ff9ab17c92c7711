"""What all areas share: the posts topic, the store, the pseudonym key and the clock."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

from sqlalchemy import Engine

from hubbub.services.collector.steady_clock import CLOCK
from hubbub.v1.posts_pb2 import Posts

Result = TypeVar("Result")
# Returns once the record is durable, and preserves the call order of each area's records.
Publish = Callable[[Posts], Awaitable[None]]
# Yields the published records that the binner has not yet applied, in each area's order.
ReadBacklog = Callable[[], AsyncIterator[Posts]]


@dataclass(frozen=True)
class Publisher:
    publish: Publish
    engine: Engine
    pseudonym_key: bytes = field(repr=False)
    keep_links: bool = True
    now: Callable[[], float] = CLOCK.get_time

    async def run_in_store(self, operation: Callable[..., Result], *arguments: Any) -> Result:
        """Call `operation(db, *arguments)` in a thread, in one transaction."""

        def run_transaction() -> Result:
            with self.engine.begin() as db:
                return operation(db, *arguments)

        return await asyncio.to_thread(run_transaction)
