"""Running calls that block: one on a thread of its own, or a queue of them for any number of CRDs."""

import asyncio
import math
import os
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from queue import SimpleQueue
from typing import Any, ParamSpec, TypeVar

from crdbridge import logs

_P = ParamSpec("_P")
_T = TypeVar("_T")
_Call = tuple[Callable[[], Any], Future[Any]]
_AFTER_A_CRASH = 30

_idle: list[tuple[threading.Thread, SimpleQueue[_Call]]] = []
"""Threads whose call has ended, each with its queue. A new one would cost as much as comparing an object."""
os.register_at_fork(after_in_child=_idle.clear)


def start(work: Callable[_P, _T], *args: _P.args, **kwargs: _P.kwargs) -> tuple[threading.Thread, Future[_T]]:
    """On a daemon thread, so that a call which never returns does not hold up the exit."""
    try:
        thread, calls = _idle.pop()
    except IndexError:
        calls = SimpleQueue()
        thread = threading.Thread(target=_take_calls, args=(calls,), daemon=True)
        thread.start()
    result: Future[_T] = Future()
    result.set_running_or_notify_cancel()
    calls.put((partial(work, *args, **kwargs), result))
    return thread, result


def _take_calls(calls: SimpleQueue[_Call]) -> None:
    while True:
        work, result = calls.get()
        try:
            finish = partial(result.set_result, work())
        except Exception as error:
            finish = partial(result.set_exception, error)
        _idle.append((threading.current_thread(), calls))
        finish()
        del work, result, finish  # They may hold a page of objects.


async def off_loop(work: Callable[_P, _T], *args: _P.args, **kwargs: _P.kwargs) -> _T:
    """As `asyncio.to_thread`, on a daemon thread."""
    _, result = start(work, *args, **kwargs)
    return await asyncio.wrap_future(result)


class WorkQueue:
    """One name is never worked on twice at once, and waits in the queue only once however often it is added.

    `work` returns the seconds after which it wants another turn, or None for none until the name is added.
    """

    def __init__(self, job: str, work: Callable[[str], float | None], threads: int) -> None:
        self._job, self._work, self._unstarted = job, work, threads
        self._due: dict[str, float] = {}
        self._in_progress: set[str] = set()
        self._changed = threading.Condition()

    def start(self) -> None:
        """Only the first call does anything. Daemons, so that a silent apiserver does not delay the exit."""
        while self._unstarted:
            self._unstarted -= 1
            threading.Thread(target=self._run, name=self._job, daemon=True).start()

    def add(self, name: str, after: float = 0) -> None:
        with self._changed:
            self._due[name] = min(self._due.get(name, math.inf), time.monotonic() + after)
            self._changed.notify()

    def _run(self) -> None:
        while True:
            name = self._take()
            try:
                again = self._work(name)
            except Exception:
                logs.crash(f"cannot {self._job} {name}")
                again = _AFTER_A_CRASH
            with self._changed:
                self._in_progress.remove(name)
                if again is not None:
                    self.add(name, again)

    def _take(self) -> str:
        with self._changed:
            while True:
                free = [name for name in self._due if name not in self._in_progress]
                first = min(free, key=self._due.__getitem__, default=None)
                if first is None:
                    self._changed.wait()
                elif (left := self._due[first] - time.monotonic()) > 0:
                    self._changed.wait(left)
                else:
                    del self._due[first]
                    self._in_progress.add(first)
                    self._changed.notify()  # Another thread must watch for the next name's time.
                    return first
