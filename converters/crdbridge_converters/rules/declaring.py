"""`only`, `fill` and `key`: rules that state a fact about one field."""

from typing import Any

from crdbridge_converters.errors import RegistryError
from crdbridge_converters.rules.base import ABSENT, SCALARS, Action, Rule, holder
from crdbridge_converters.rules.shape import Shape
from crdbridge_converters.schema.paths import Every, Path
from crdbridge_converters.values import NotJson, Object, checked_clone, clone, same


class Declaration(Rule):
    def __init__(self, path: str) -> None:
        super().__init__()
        self.path: Path = self.parse(path)
        while self.path[1:] and isinstance(self.path[-1], Every):
            self.path = self.path[:-1]
        self._scope, (self._fields,) = self.scoped(self.path)


class Only(Declaration):
    provable = True

    def __init__(self, path: str, version: str, carry: bool) -> None:
        super().__init__(path)
        self.version = version
        self.carry = carry

    def action(self, up: bool, source: str) -> Action | None:
        return self.over(
            self._scope, self._fields, self._remove if source == self.version else self._is_present
        )

    def _remove(self, node: Object) -> bool:
        parent = holder(node, self._fields)
        return parent is not None and parent.pop(self._fields[-1], ABSENT) is not ABSENT

    def _is_present(self, node: Object) -> bool:
        return self._fields[-1] in (holder(node, self._fields) or ())

    def remove_simple(self, obj: Object) -> bool:
        """The action where carry has taken note of a scalar already."""
        parent = holder(obj, self._fields)
        return parent is not None and type(parent.pop(self._fields[-1], "")) not in SCALARS

    def reshape(self, shape: Shape, up: bool, source: str) -> None:
        if source == self.version:
            shape.take(self.path)
        else:
            shape.put(self.path, Shape())


class Fill(Declaration):
    def __init__(self, path: str, version: str, value: Any) -> None:
        super().__init__(path)
        self.version = version
        try:
            self._value = checked_clone(value)
        except NotJson as error:
            raise RegistryError(f"cannot fill in {error}", self.origin) from None

    def action(self, up: bool, source: str) -> Action:
        return self.over(self._scope, self._fields, self._unfill if source == self.version else self._fill)

    def _fill(self, node: Object) -> None:
        parent = holder(node, self._fields)
        if parent is not None and parent.get(self._fields[-1]) is None:
            parent[self._fields[-1]] = clone(self._value)

    def _unfill(self, node: Object) -> None:
        parent = holder(node, self._fields)
        if parent and same(parent.get(self._fields[-1]), self._value):
            parent.pop(self._fields[-1], None)

    def reshape(self, shape: Shape, up: bool, source: str) -> None:
        if source == self.version:
            shape.find(self.path)
        else:
            shape.put(self.path, Shape())


class Key(Declaration):
    provable = True

    def __init__(self, path: str, fields: tuple[str, ...]) -> None:
        super().__init__(path)
        if not fields or not all(isinstance(field, str) for field in fields):
            raise RegistryError("key needs the name of at least one field", self.origin)
        self.fields = fields

    def action(self, up: bool, source: str) -> None:
        return None

    def reshape(self, shape: Shape, up: bool, source: str) -> None:
        """A list may be in one version only, so the step asks that one direction finds it."""
        for field in self.fields:
            shape.find((*self.path, Every.ITEM, field))


def only(path: str, version: str, carry: bool = True) -> Rule:
    """Say that only `version` has this field. It is carried at the other, unless `carry` is false."""
    return Only(path, version, carry)


def fill(path: str, version: str, value: Any) -> Rule:
    """Give an absent field the value that `version` needs, and take that value out on the way back."""
    return Fill(path, version, value)


def key(path: str, *fields: str) -> Rule:
    """Say which fields identify the items of a list whose schema does not."""
    return Key(path, fields)
