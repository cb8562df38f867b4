"""A limit on how long converters may take over one stored object. Python cannot stop a thread, so one that
overruns is left behind, and the same object is not given to another."""

import sys
from collections.abc import Callable
from concurrent.futures import Future, wait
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


_left_behind: list[tuple[Future[Any], Object, str]] = []
"""Each with its object's content, and what was said of it."""


def in_time(obj: Object, work: Callable[_P, _T], *args: _P.args, **kwargs: _P.kwargs) -> _T:
    """Calls `work`, which converts the object. Raises ConverterHangs."""
    stuck = [(content, message) for call, content, message in _left_behind if not call.done()]
    for content, message in stuck:
        if content == _content(obj):
            raise ConverterHangs(message)
    if len(stuck) >= _MOST_LEFT_BEHIND:
        raise ConverterHangs(f"{stuck[-1][1]}. After {len(stuck)} such calls, only a restart tries again")
    thread, result = start(work, *args, **kwargs)
    if wait([result], SECONDS).done:
        return result.result()
    frame = sys._current_frames().get(thread.ident or 0)
    found = conversion_at(frame) if frame else {}
    place = ", ".join(filter(None, (name_of(obj), found.get("step"))))
    line = f" ({found['line']})" if "line" in found else ""
    message = f"{place}: the converter has not returned after {SECONDS} s{line}"
    _left_behind.append((result, _content(obj), message))
    raise ConverterHangs(message)


def _content(obj: Object) -> Object:
    content = without_entries(obj)
    content["metadata"].pop("resourceVersion", None)
    return content
