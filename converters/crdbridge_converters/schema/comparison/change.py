"""One way in which a new schema is stricter than an old one, or treats a value differently."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Literal

from crdbridge_converters.schema.paths import Path


class Kind(StrEnum):
    """Each is reported as the finding of the same id."""

    FIELD_REMOVED = "field-removed"
    FIELD_DECLARED = "field-declared"
    PRUNING_ENABLED = "pruning-enabled"
    TYPE_CHANGED = "type-changed"
    NULLABLE_REMOVED = "nullable-removed"
    REQUIRED_ADDED = "required-added"
    ENUM_TIGHTENED = "enum-tightened"
    BOUND_TIGHTENED = "bound-tightened"
    PATTERN_TIGHTENED = "pattern-tightened"
    FORMAT_TIGHTENED = "format-tightened"
    LOGIC_TIGHTENED = "logic-tightened"
    CEL_TIGHTENED = "cel-tightened"
    DEFAULT_CHANGED = "default-changed"
    LIST_TYPE_CHANGED = "list-type-changed"
    MAP_TYPE_CHANGED = "map-type-changed"


@dataclass(frozen=True)
class Change:
    kind: Kind
    path: Path
    message: str
    severity: Literal["error", "warning"] = "error"
    total: bool = False
    """No value suits both schemas."""

    @property
    def loses_data(self) -> bool:
        """Can a value that the old schema holds have no place in the new one?"""
        if self.kind == Kind.TYPE_CHANGED:
            return self.severity == "error"
        return self.kind in (Kind.FIELD_REMOVED, Kind.PRUNING_ENABLED)
