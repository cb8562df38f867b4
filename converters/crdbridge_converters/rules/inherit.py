"""`inherit`: the fields that another webhook kept as JSON in an annotation."""

from dataclasses import dataclass

from crdbridge_converters.carry.entry import PREFIX
from crdbridge_converters.errors import RegistryError
from crdbridge_converters.metadata import problem_with
from crdbridge_converters.rules.base import Rule, When, caller, conditions
from crdbridge_converters.rules.declaration import parse_field
from crdbridge_converters.schema.paths import Path, render


@dataclass(frozen=True, eq=False, kw_only=True)
class Inherit(Rule):
    """It has no place among the step's actions: `carry.inheritance` works before and after all of them."""

    version: str
    inherited_annotation: str
    inherited_paths: tuple[Path, ...]
    """As `version` has them. If empty, those of the step's `only` rules."""

    @property
    def provable(self) -> bool:
        return True

    def changes_values(self) -> bool:
        return False


def inherit(annotation: str, version: str, *paths: str, when: When = None) -> Rule:
    """Take over from a webhook that kept `version`'s fields as a JSON object in `annotation`.

    Towards `version`, fill `paths` from it where they are absent, and remove it for good. By default the
    paths are those that the step's `only` rules give `version`. In `when`, `self` is a value that the
    annotation has, and `object` the converted object.
    """
    if not isinstance(annotation, str) or not isinstance(version, str):
        raise RegistryError("inherit takes an annotation's key and a version, both as strings", caller())
    if problem := problem_with("annotations", annotation, ""):
        raise RegistryError(f"inherit needs an annotation's key: {problem}", caller())
    if annotation.startswith(PREFIX):
        raise RegistryError(f"annotations under {PREFIX} are carry's own, and need no inherit", caller())
    parsed = tuple(map(parse_field, paths))
    for path in parsed:
        if path[0] == "metadata":
            raise RegistryError(f"{render(path)}: every version has metadata, so none is inherited", caller())
    return Inherit(
        inherited_annotation=annotation, version=version, inherited_paths=parsed, when=conditions(when)
    )
