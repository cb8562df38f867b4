"""`key`: what identifies a list's items."""

from dataclasses import dataclass

from crdbridge_converters.errors import RegistryError
from crdbridge_converters.rules.base import Identity, Rule, Way, caller
from crdbridge_converters.rules.declaration import Declaration, parse_field
from crdbridge_converters.rules.shape import Shape
from crdbridge_converters.schema.paths import Every, Path, covered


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
