"""Calling users' functions, and holding them to what the apiserver allows."""

import inspect
import signal
import threading
import traceback
from collections.abc import Callable
from contextvars import ContextVar
from functools import partial
from itertools import islice
from typing import Any

from crdbridge_converters.errors import ConversionError, ConverterBug, Origin
from crdbridge_converters.values import NotJson, Object, Place, checked_clone, decode, encode, encode_sorted

Function = Callable[[Object], Object | None]
_MAX_REASON = 500

RAISED: ContextVar[dict[tuple["UserFunction", bytes], BaseException]] = ContextVar("raised")
"""What functions have raised while the current object is converted, by function and argument.

Short cuts and carry may come to the same call several times. One that has failed is not made again.
"""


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


class UserFunction:
    """A converter, or a rule's function of one value. Whatever it raises becomes a ConversionError."""

    def __init__(self, function: Callable[[Any], Any], origin: Origin) -> None:
        self._function, self.origin = function, origin

    def call(self, value: Any, original: Callable[[], Any] | None = None) -> Any:
        """With no check of the result. `original` makes the value again, for a caller that has its bytes."""
        original = original or partial(decode, encode(value))
        raised = RAISED.get({})
        if raised and (earlier := raised.get((self, encode_sorted(original())))) is not None:
            raise self._blame(earlier) from earlier
        try:
            return self._function(value)
        except BaseException as error:
            pass_on_interrupt(error)
            raised[self, encode_sorted(original())] = error
            raise self._blame(error) from error

    def map_value(self, value: Any) -> Any:
        """Gives a private copy, so that no later rule changes the user's constants."""
        try:
            return checked_clone(self.call(value))
        except NotJson as error:
            raise self._bug(f"the converter produced {error}") from None

    def convert(self, obj: Object, original: Callable[[], Object] | None = None) -> Object:
        """As `map_value`, for a whole object, which the function may change in place."""
        before = encode_sorted(_fixed(obj))
        result = self.call(obj, original)
        if result is not None and not isinstance(result, dict):
            raise self._bug(f"the converter returned a {type(result).__name__}, not a dict or None")
        try:
            converted: Object = checked_clone(obj if result is None else result)
        except NotJson as error:
            raise self._bug(f"the converter produced {error}").at(*error.place) from None
        if not isinstance(converted.setdefault("metadata", {}), dict):
            raise self._bug("the converter made it something other than an object").at("metadata")
        if encode_sorted(after := _fixed(converted)) != before:
            reason = (
                "the converter changed it, but of kind and metadata only labels and annotations may change"
            )
            raise self._bug(reason).at(*_first_change(decode(before), after))
        return converted

    def _bug(self, reason: str) -> ConverterBug:
        return ConverterBug.plain(reason, origin=self.origin)

    def _blame(self, error: BaseException) -> ConversionError:
        """The error, placed at the last line that ran in the function's file."""
        if not isinstance(error, ConversionError):
            name = type(error).__name__
            blamed: ConversionError = ConverterBug(
                f"{name}: {error}"[:_MAX_REASON], public=f"it raised {name}"
            )
        elif error.subject:  # The function converted another object, so the text is not its author's.
            blamed = ConversionError(
                error.reason[:_MAX_REASON], error.public_path, public=error.public_reason
            )
        else:
            blamed = ConversionError.plain(error.reason[:_MAX_REASON], error.path)
        blamed.origin = self.origin
        for frame, line in traceback.walk_tb(error.__traceback__):
            if frame.f_code.co_filename == self.origin.file:
                blamed.origin = Origin(self.origin.file, line)
        return blamed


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
