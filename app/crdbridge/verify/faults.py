"""What `verify` can find. The ids are stable: users' waivers name them."""

from dataclasses import dataclass, field

from crdbridge.catalogue import Severity

_NARROW = "rule the value out in the schema, with a pattern or a CEL rule, or convert it"
KINDS: dict[str, tuple[Severity, str]] = {
    "converter-crash": (
        "error",
        "handle this object, in which any field may be absent, or raise ConversionError",
    ),
    "not-deterministic": (
        "error",
        "use nothing but the object: no clock, random value or state between calls",
    ),
    "undeclared-field": ("error", "write a field that the schema declares, or declare this one"),
    "wrong-type": ("error", "convert the value to the type that the schema declares"),
    "round-trip-differs": ("error", "make each direction undo the other, or declare the loss with only()"),
    "stored-object-refused": ("error", f"one such object makes the kind unlistable: {_NARROW}"),
    "refusal-behind-cel": ("warning", "check that the CEL rule rejects this object"),
    "object-refused": ("warning", _NARROW),
    "partial-object-refused": ("warning", "skip what is absent: server-side apply sends parts of objects"),
    "invalid-output": ("warning", "map the value, or give both versions the same limits"),
    "carried-only": ("warning", "map the field, or say with only() that it has no counterpart"),
    "keyless-carry": ("warning", "say what identifies the items, with key() or x-kubernetes-list-map-keys"),
    "default-differs": ("warning", "give both versions the same default"),
    "invalid-object": ("warning", "correct the object: the apiserver would not store it as it is"),
    "not-generated": ("info", "pass objects that have this field with --objects"),
}


@dataclass(frozen=True)
class Fault:
    """Equal to another of the same cause, whatever object showed it."""

    id: str
    version: str
    path: str | None
    cause: str = ""
    """What tells faults at one path apart: a converter's line, a keyword or a step."""
    message: str = field(default="", compare=False)
