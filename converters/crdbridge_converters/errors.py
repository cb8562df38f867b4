"""The exception tree."""

from dataclasses import dataclass
from pathlib import PurePath


@dataclass(frozen=True)
class Origin:
    """Where a user wrote a rule or a converter."""

    file: str
    line: int

    def __str__(self) -> str:
        return f"{PurePath(self.file).name}:{self.line}"


class CrdbridgeError(Exception):
    """Anything that crdbridge reports as a message instead of a traceback."""


class InputError(CrdbridgeError):
    """A file, an argument or a setting cannot be used."""


class ConversionError(CrdbridgeError):
    """An object cannot be converted. Raise it in a converter, with the field's path if there is one."""

    def __init__(self, reason: str = "", path: str | None = None) -> None:
        super().__init__(reason)
        self.reason = str(reason)
        self.path = path
        self.subject: str | None = None
        self.versions: tuple[str, str] | None = None
        """The source and the target of the step that failed."""
        self.origin: Origin | None = None
        self.way_back: ConversionError | None = None
        """Set if the step itself worked: the error from converting its result back."""

    @property
    def step(self) -> str | None:
        return " -> ".join(self.versions) if self.versions else None

    def on_the_way_back(self) -> "ConversionError":
        """An error of the same type, for the conversion whose result caused this one."""
        error = type(self)(f"the result would not convert back: {self.reason}", self.path)
        error.origin, error.way_back = self.origin, self
        return error

    def __str__(self) -> str:
        place = ", ".join(str(part) for part in (self.subject, self.step, self.path) if part)
        text = f"{place}: {self.reason}" if place else self.reason
        return f"{text} ({self.origin})" if self.origin else text


class ConverterBug(ConversionError):
    """The converter is at fault, not the object."""


class RegistryError(ConversionError, InputError):
    """The rules or converters are wrong in a way that shows before any object arrives."""

    def __init__(self, reason: str, origin: Origin | None = None) -> None:
        super().__init__(reason)
        self.origin = origin
