"""`split`."""

import re
from collections.abc import Sequence
from typing import Any

from crdbridge_converters.errors import ConversionError, RegistryError
from crdbridge_converters.rules.base import ABSENT, Action, Rule, holder, put, take
from crdbridge_converters.rules.shape import Shape
from crdbridge_converters.values import Object, canonical, dig, show

_INTEGER = re.compile(r"[-+]?[0-9]{1,18}")


class Split(Rule):
    def __init__(self, from_: str, into: Sequence[str], sep: str, absent: str | None) -> None:
        super().__init__()
        if isinstance(into, str) or len(set(into)) != len(into) or len(into) < 2 or not sep:
            raise RegistryError(
                "split needs a list of two or more different paths, and a separator", self.origin
            )
        self._whole_path, self._part_paths = self.parse(from_), [self.parse(path) for path in into]
        self._scope, (self._whole, *self._parts) = self.scoped(self._whole_path, *self._part_paths)
        self._sep, self._absent = sep, absent
        self._integers = [False] * len(into)
        # Where the parts have an object to themselves, an empty one stands for "every part is absent".
        group = self._parts[0][:-1]
        shared = all(part[:-1] == group for part in self._parts)
        self._group = group if shared and self._whole[:-1][: len(group)] != group else None

    def action(self, up: bool, source: str) -> Action:
        return self.over(self._scope, self._whole, self._split if up else self._join)

    def _split(self, node: Object) -> None:
        text = take(node, self._whole)
        if text is ABSENT or text is None:
            return
        parts = text.split(self._sep) if isinstance(text, str) else []
        if len(parts) != len(self._parts):
            raise ConversionError(
                f"{show(text)} is not {len(self._parts)} parts separated by {show(self._sep)}"
            )
        if self._group:
            put(node, self._group, {}, keep=True)
        for fields, part, integer in zip(self._parts, parts, self._integers, strict=True):
            if part == self._absent or (integer and not part):
                continue
            if integer and not _INTEGER.fullmatch(part):
                raise ConversionError(f"{show(part)} is not a whole number, which {fields[-1]} must be")
            put(node, fields, int(part) if integer else part)

    def _join(self, node: Object) -> None:
        grouped = self._group and holder(node, self._parts[0]) is not None
        parts = [take(node, fields) for fields in self._parts]
        if self._group and dig(node, *self._group) == {}:
            take(node, self._group)
        if any(part is not ABSENT and part is not None for part in parts) or (
            grouped and self._absent is not None
        ):
            put(node, self._whole, self._sep.join(map(self._spell, parts)))

    def _spell(self, part: Any) -> str:
        if part is ABSENT or part is None:
            return self._absent or ""
        return part if isinstance(part, str) else canonical(part).decode()

    def reshape(self, shape: Shape, up: bool, source: str) -> None:
        if up:
            shape.take(self._whole_path)
        else:
            self._integers = [shape.take(path).schema.type == "integer" for path in self._part_paths]
        for path in self._part_paths if up else [self._whole_path]:
            shape.put(path, Shape())


def split(from_: str, into: Sequence[str], sep: str, absent: str | None = None) -> Rule:
    """Split one string into several fields. A part equal to `absent` is left out."""
    return Split(from_, into, sep, absent)
