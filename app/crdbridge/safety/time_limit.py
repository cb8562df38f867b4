"""A limit on how long converters may take over one stored object. Python cannot stop a thread, so one that
overruns is left behind, and the same object is not given to another."""

import sys
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextvars import Context, ContextVar
from dataclasses import dataclass
from threading import Thread
from time import monotonic
from typing import Any, ParamSpec, TypeVar

from crdbridge.state.managed_fields import without_entries
from crdbridge.threads import start
from crdbridge.webhook.watchdog import conversion_at
from crdbridge_converters.errors import CrdbridgeError
from crdbridge_converters.values import Object, name_of

SECONDS = 20
_MOST_LEFT_BEHIND = 4

_P = ParamSpec("_P")
_T = TypeVar("_T")


class ConverterHangs(CrdbridgeError):
    pass


@dataclass
class _Watch:
    converting: tuple[Object, float] | None = None
    """The object, and when its time is up."""
    has_ended: bool = False


_watch: ContextVar[_Watch] = ContextVar("watch")
_left_behind: list[tuple[Future[Any], Object, str]] = []
"""Each with its object's content, and what was said of it."""


def in_time(obj: Object, work: Callable[_P, _T], *args: _P.args, **kwargs: _P.kwargs) -> _T:
    """Calls `work`, which converts the object. Raises ConverterHangs."""
    watch = _watch.get(None)
    if watch is None:
        return watched(lambda: in_time(obj, work, *args, **kwargs))
    stuck = [(content, message) for call, content, message in _left_behind if not call.done()]
    for content, message in stuck:
        if content == _content(obj):
            raise ConverterHangs(message)
    if len(stuck) >= _MOST_LEFT_BEHIND:
        raise ConverterHangs(f"{stuck[-1][1]}. After {len(stuck)} such calls, only a restart tries again")
    watch.converting = obj, monotonic() + SECONDS
    try:
        return work(*args, **kwargs)
    finally:
        watch.converting = None
        if watch.has_ended:
            raise ConverterHangs("nobody waits for this thread any more")


def watched(work: Callable[[], _T]) -> _T:
    """For work that calls `in_time` often, where changing threads would cost as much as converting."""
    watch, context = _Watch(), Context()
    context.run(_watch.set, watch)
    thread, result = start(context.run, work)
    try:
        while not wait([result], SECONDS / 20).done:
            if (converting := watch.converting) and monotonic() > converting[1]:
                message = _overrun(converting[0], thread)
                _left_behind.append((result, _content(converting[0]), message))
                raise ConverterHangs(message)
    finally:
        watch.has_ended = True
    return result.result()


def _overrun(obj: Object, thread: Thread) -> str:
    frame = sys._current_frames().get(thread.ident or 0)
    found = conversion_at(frame) if frame else {}
    place = ", ".join(filter(None, (name_of(obj), found.get("step"))))
    line = f" ({found['line']})" if "line" in found else ""
    return f"{place}: the converter has not returned after {SECONDS} s{line}"


def _content(obj: Object) -> Object:
    content = without_entries(obj)
    content["metadata"].pop("resourceVersion", None)
    return content
