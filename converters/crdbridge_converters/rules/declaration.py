"""Rules that state a fact, and move nothing."""

from dataclasses import dataclass

from crdbridge_converters.carry.entry import PREFIX
from crdbridge_converters.errors import RegistryError
from crdbridge_converters.metadata import problem_with
from crdbridge_converters.rules.base import (
    Identity,
    Input,
    Rule,
    Way,
    When,
    caller,
    check_same_scope,
    conditions,
    parse_path,
)
from crdbridge_converters.rules.shape import Shape
from crdbridge_converters.schema.paths import Every, Path, covered, render


@dataclass(frozen=True, eq=False, kw_only=True)
class Declaration(Rule):
    path: Path

    def inputs(self, way: Way) -> list[Input]:
        return [Input(self.path)] if way.source == self.version else []

    def declared_fields(self) -> list[Path]:
        return [self.path]


def parse_field(text: str) -> Path:
    """To name every item is to name the list."""
    path = parse_path(text)
    while path[1:] and isinstance(path[-1], Every):
        path = path[:-1]
    check_same_scope(path)
    return path


@dataclass(frozen=True, eq=False, kw_only=True)
class Key(Declaration):
    fields: tuple[str, ...]
    by_position: bool

    fits_both_versions = False
    """A list may be in one version only."""

    @property
    def provable(self) -> bool:
        return True

    def changes_values(self) -> bool:
        return False

    def reshape(self, shape: Shape, way: Way) -> None:
        if self.by_position:
            shape.find((*self.path, Every.ITEM))
        for field in self.fields:
            shape.find((*self.path, Every.ITEM, field))

    def identity(self, path: Path, up: bool) -> Identity | None:
        is_its_list = covered(self.path, path) == len(path)
        return Identity(self.fields, self.by_position, is_stated=True) if is_its_list else None


def key(path: str, *fields: str, by_position: bool = False) -> Rule:
    """Say what identifies the items of a list whose schema does not: some fields, or their position.

    Carry finds an item again by this. With no key it goes by the item's content, so an edit to an item at
    the other version drops what was carried in it. With `by_position`, what was carried in the third item
    returns to the third item, whatever that now holds. That suits a list whose items are edited in place or
    added at the end. After an insert, a removal or a reorder, the values go to other items.
    """
    parsed = parse_field(path)
    if type(by_position) is not bool:
        raise RegistryError(f"by_position is true or false, not {by_position!r}", caller())
    if by_position and fields:
        raise RegistryError("key takes either the names of fields, or by_position", caller())
    if not (fields or by_position) or not all(isinstance(field, str) for field in fields):
        raise RegistryError("key needs the name of at least one field, or by_position", caller())
    return Key(path=parsed, fields=fields, by_position=by_position)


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
