"""Calling users' functions, and holding them to what the apiserver allows."""

import inspect
import signal
import threading
import traceback
from collections.abc import Callable
from itertools import islice
from typing import Any

from crdbridge_converters.errors import ConversionError, ConverterBug, Origin
from crdbridge_converters.values import NotJson, Object, Place, checked_clone, decode, encode_sorted

Function = Callable[[Object], Object | None]
_MAX_REASON = 500


def origin_of(function: Any) -> Origin | None:
    code = getattr(inspect.unwrap(getattr(function, "func", function)), "__code__", None)
    return Origin(code.co_filename, code.co_firstlineno) if code else None


def pass_on_interrupt(error: BaseException) -> None:
    """Raises the error again if it may be Ctrl-C. Whatever else a function raises is its own failure."""
    if (
        isinstance(error, KeyboardInterrupt)
        and threading.current_thread() is threading.main_thread()
        and signal.getsignal(signal.SIGINT) is signal.default_int_handler
    ):
        raise error


def blame(error: BaseException, function: Origin) -> ConversionError:
    """The error, placed at the last line that ran in the function's file."""
    if not isinstance(error, ConversionError):
        name = type(error).__name__
        blamed: ConversionError = ConverterBug(f"{name}: {error}"[:_MAX_REASON], public=f"it raised {name}")
    elif error.subject:  # The function converted another object, so the text is not its author's.
        blamed = ConversionError(error.reason[:_MAX_REASON], error.public_path, public=error.public_reason)
    else:
        blamed = ConversionError.plain(error.reason[:_MAX_REASON], error.path)
    blamed.origin = function
    for frame, line in traceback.walk_tb(error.__traceback__):
        if frame.f_code.co_filename == function.file:
            blamed.origin = Origin(function.file, line)
    return blamed


def returned(value: Any, function: Origin, *, whole: bool) -> Any:
    """A private copy of what a function gave, so that no later rule changes the user's constants."""
    try:
        return checked_clone(value)
    except NotJson as error:
        bug = ConverterBug.plain(f"the converter produced {error}", origin=function)
        raise (bug.at(*error.place) if whole else bug) from None


def guard(function: Function, origin: Origin) -> Callable[[Object], Object]:
    def run(obj: Object) -> Object:
        before = _fixed(obj)
        snapshot = encode_sorted(before)
        try:
            result = function(obj)
        except BaseException as error:
            pass_on_interrupt(error)
            raise blame(error, origin) from error
        if result is not None and not isinstance(result, dict):
            raise ConverterBug.plain(
                f"the converter returned a {type(result).__name__}, not a dict or None", None, origin
            )
        converted: Object = returned(obj if result is None else result, origin, whole=True)
        if not isinstance(converted.setdefault("metadata", {}), dict):
            raise ConverterBug.plain(
                "the converter made it something other than an object", "metadata", origin
            )
        if encode_sorted(after := _fixed(converted)) != snapshot:
            raise ConverterBug.plain(
                "the converter changed it, but of kind and metadata only labels and annotations may change",
                origin=origin,
            ).at(*_first_change(decode(snapshot), after))
        return converted

    return run


def _fixed(obj: Object) -> list[Any]:
    metadata = obj["metadata"].copy()
    metadata.pop("labels", None)
    metadata.pop("annotations", None)
    return [obj.get("kind"), metadata]


def _first_change(before: list[Any], after: list[Any]) -> Place:
    if before[0] != after[0]:
        return ("kind",)
    old, new = before[1], after[1]
    changed = (key for key in {**old, **new} if (key in old, old.get(key)) != (key in new, new.get(key)))
    return ("metadata", *islice(changed, 1))
