"""The exception tree."""

from collections.abc import Container
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any, Self

from crdbridge_converters.schema.paths import Every, Segment, render
from crdbridge_converters.values import show

_NOT_SHOWN = "cannot be converted; the reason may hold a value, so only `crdbridge convert` shows it"


@dataclass(frozen=True)
class Origin:
    """Where a user wrote a rule or a converter."""

    file: str
    line: int

    def __str__(self) -> str:
        return f"{PurePath(self.file).name}:{self.line}"


class CrdbridgeError(Exception):
    """Anything that crdbridge reports as a message instead of a traceback."""

    def without_values(self) -> str:
        """The text for Events, Leases, logs and replies, whose readers may have no right to the objects."""
        return str(self)

    def text(self, shows_values: bool) -> str:
        return str(self) if shows_values else self.without_values()


class InputError(CrdbridgeError):
    """A file, an argument or a setting cannot be used."""


class ConversionError(CrdbridgeError):
    """An object cannot be converted. Raise it in a converter, with the field's path if there is one."""

    def __init__(
        self,
        reason: str = "",
        path: str | None = None,
        *,
        public: str | None = None,
        origin: Origin | None = None,
    ) -> None:
        """`public` is the reason with no value of the object. Without it, `without_values` gives none."""
        super().__init__(reason)
        self.reason, self.public_reason = str(reason), public
        self.path, self.origin = path, origin
        self.subject: str | None = None
        self.versions: tuple[str, str] | None = None
        """The source and the target of the step that failed."""
        self.declared_names: Container[str] = ()
        """Those of the step's schemas and rules. Any other name in a path is the object's own data."""
        self.way_back: ConversionError | None = None
        """Set if the step itself worked: the error from converting its result back."""
        self._place: tuple[Segment | int, ...] = ()

    @classmethod
    def plain(cls, reason: str, path: str | None = None, origin: Origin | None = None) -> Self:
        """For a reason that holds no value of the object."""
        return cls(reason, path, public=reason, origin=origin)

    @classmethod
    def of_value(cls, value: Any, problem: str, noun: str = "") -> Self:
        """`problem` holds no value, and reads on from this one. `noun`, such as "the key", goes before it."""
        return cls(f"{noun} {show(value)} {problem}".lstrip(), public=f"{noun or 'the value'} {problem}")

    def at(self, *place: Segment | int) -> Self:
        """Sets the path to one that was found in the object, and so may hold the keys of its maps."""
        self._place, self.path = place, render(place)
        return self

    @property
    def step(self) -> str | None:
        return " -> ".join(self.versions) if self.versions else None

    @property
    def public_path(self) -> str | None:
        """With `*` for each name that is not declared."""
        if not self._place:
            return self.path
        return render(
            Every.VALUE if isinstance(part, str) and part not in self.declared_names else part
            for part in self._place
        )

    def on_the_way_back(self) -> "ConversionError":
        """An error of the same type, for the conversion whose result caused this one."""
        start = "the result would not convert back: "
        public = start + (self.public_reason or _NOT_SHOWN)
        error = type(self)(start + self.reason, self.path, public=public, origin=self.origin)
        error._place, error.way_back = self._place, self
        return error

    def without_values(self) -> str:
        """The message for logs, Events and replies, whose readers may have no right to read the object."""
        reason = _NOT_SHOWN if self.public_reason is None else self.public_reason
        return self._message(reason, self.subject, self.step, self.public_path)

    def cause(self, shows_values: bool) -> str:
        """The step, the reason and the line, for a finding that names the object and the path itself."""
        reason = self.reason if shows_values else self.public_reason or _NOT_SHOWN
        return self._message(reason, self.step)

    def __str__(self) -> str:
        return self._message(self.reason, self.subject, self.step, self.path)

    def _message(self, reason: str, *where: str | None) -> str:
        place = ", ".join(str(part) for part in where if part)
        text = f"{place}: {reason}" if place else reason
        return f"{text} ({self.origin})" if self.origin else text


class ConverterBug(ConversionError):
    """The converter is at fault, not the object."""


class RegistryError(ConversionError, InputError):
    """The rules or converters are wrong in a way that shows before any object arrives."""

    def __init__(self, reason: str, origin: Origin | None = None) -> None:
        super().__init__(reason, public=reason, origin=origin)
