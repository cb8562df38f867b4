"""When a call is made again, and after how long. Every loop here is bounded in count and in time."""

import random
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from crdbridge.clock import Clock
from crdbridge.cluster.api_errors import (
    ApiError,
    ClusterError,
    Conflict,
    ConnectionLost,
    ConversionFailed,
    NotConnected,
)

T = TypeVar("T")

MOST_RETRIES = 20
_LONGEST_RETRY_AFTER = 10
_PASSING_CODES = (500, 502, 503, 504)


@dataclass(frozen=True)
class _Allowance:
    retries: int
    seconds: float
    """No retry is decided on later than this after the first failure."""
    first_wait: float
    longest_wait: float


# An apiserver that asks us to wait is alive. One that fails may be dead, and a command should soon say so.
_WHEN_ASKED_TO_WAIT = _Allowance(retries=MOST_RETRIES, seconds=60, first_wait=1, longest_wait=2)
_AFTER_A_FAULT = _Allowance(retries=4, seconds=4, first_wait=0.2, longest_wait=1)
_AFTER_A_CONFLICT = _Allowance(retries=29, seconds=60, first_wait=0.01, longest_wait=0.25)


def request(clock: Clock, send: Callable[[], T], *, retries: int, idempotent: bool) -> T:
    """Sends one request until it succeeds, or fails in a way that will not pass.

    A request that is not idempotent is sent again only if it surely had no effect.
    """

    def allowance_for(error: ClusterError) -> _Allowance | None:
        if isinstance(error, NotConnected):
            return _AFTER_A_FAULT
        if isinstance(error, ApiError) and error.code == 429:
            return _WHEN_ASKED_TO_WAIT
        if not idempotent or not _may_pass(error):
            return None
        return _AFTER_A_FAULT if error.retry_after is None else _WHEN_ASKED_TO_WAIT

    return _repeat(clock, send, allowance_for, retries)


def on_conflict(clock: Clock, attempt: Callable[[], T]) -> T:
    """Calls `attempt`, which reads afresh and then writes, until it raises no Conflict.

    A write whose answer was lost conflicts with itself when it is sent again.
    So `attempt` must expect to read that its change is already made.
    """

    def allowance_for(error: ClusterError) -> _Allowance | None:
        return _AFTER_A_CONFLICT if isinstance(error, Conflict) else None

    return _repeat(clock, attempt, allowance_for, _AFTER_A_CONFLICT.retries)


def _may_pass(error: ClusterError) -> bool:
    if isinstance(error, ConversionFailed):
        return False
    return isinstance(error, ConnectionLost) or (isinstance(error, ApiError) and error.code in _PASSING_CODES)


def _repeat(
    clock: Clock,
    call: Callable[[], T],
    allowance_for: Callable[[ClusterError], _Allowance | None],
    retries: int,
) -> T:
    # Each allowance is spent apart, so a reset after many 429s is still retried.
    failed_at: dict[_Allowance, list[float]] = defaultdict(list)
    for _ in range(retries):
        try:
            return call()
        except ClusterError as error:
            if not (allowance := allowance_for(error)):
                raise
            times = failed_at[allowance]
            times.append(clock.monotonic())
            if len(times) > allowance.retries or times[-1] - times[0] >= allowance.seconds:
                raise
            asked = min(error.retry_after or 0, _LONGEST_RETRY_AFTER)
        clock.sleep(asked or backoff(len(times), allowance.first_wait, allowance.longest_wait))
    return call()


def backoff(failures: int, first_wait: float, longest_wait: float) -> float:
    """Seconds that double with each failure. They are partly random, so that replicas do not keep in step."""
    wait = min(first_wait * 2 ** min(failures - 1, 30), longest_wait)
    return random.uniform(wait / 2, wait)
