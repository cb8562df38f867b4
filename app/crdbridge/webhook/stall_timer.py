"""One timer for every wait on a client."""

import asyncio
from collections.abc import Awaitable
from typing import Any, TypeVar

T = TypeVar("T")

STALL_SECONDS = 5
_TICKS_PER_SECOND = 2
_MOST_TICKS = STALL_SECONDS * _TICKS_PER_SECOND


class StallTimer:
    """Counts ticks of the event loop, so that time lost to a slow converter is not held against a client.

    `asyncio.timeout` would count that time, and would set a timer for each review.
    """

    def __init__(self) -> None:
        self._ticks_waited: dict[asyncio.Task[Any], int] = {}
        self._ticking_on: asyncio.AbstractEventLoop | None = None

    async def limit(self, wait: Awaitable[T]) -> T:
        """Raises TimeoutError after STALL_SECONDS."""
        task = asyncio.current_task()
        assert task
        self._ticks_waited[task] = 0
        if self._ticking_on is not task.get_loop():
            self._schedule_tick()
        try:
            return await wait
        except asyncio.CancelledError:
            if self._ticks_waited[task] > _MOST_TICKS and task.uncancel() == 0:
                raise TimeoutError from None
            raise
        finally:
            del self._ticks_waited[task]

    def _schedule_tick(self) -> None:
        self._ticking_on = asyncio.get_running_loop()
        self._ticking_on.call_later(1 / _TICKS_PER_SECOND, self._tick)

    def _tick(self) -> None:
        self._ticking_on = None
        for task in self._ticks_waited:
            self._ticks_waited[task] += 1
            if self._ticks_waited[task] > _MOST_TICKS:
                task.cancel()
        if self._ticks_waited:
            self._schedule_tick()
