"""Format 2: many entries in one annotation, in columns. docs/formats.md describes it.

Entries are plain JSON here, with the keys of format 1. Whether each is sound is for `entry` to say.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Annotated, Any, NamedTuple

import msgspec

from crdbridge_converters.values import Object, canonical, encode, encode_sorted

FORMAT = 2

_FEWEST_ROWS = 8
"""Fields with fewer entries share a group, as the keys of a large map must."""
_MOST_ENTRIES = 50_000
_MOST_GROWTH = 128
"""How many times its own size a table may stand for."""
_BYTES_OF_AN_ENTRY = 64
"""Besides its path, its version and its value."""

_Column = Annotated[int, msgspec.Meta(ge=0)]
_Step = _Column | dict[str, _Column] | list[_Column]


class _Group(msgspec.Struct, omit_defaults=True, forbid_unknown_fields=True):
    """Entries that differ only in what the columns hold."""

    rows: Annotated[int, msgspec.Meta(ge=1)]
    version: str
    path: list[_Step]
    parent: int
    value: _Column | None = None
    op: str = "set"
    homeless: bool = False

    def columns(self) -> Iterator[int]:
        for step in self.path:
            yield from _parts(step)
        if self.value is not None:
            yield self.value


class _Table(msgspec.Struct, forbid_unknown_fields=True):
    format: int
    kind: str
    marked: bool
    groups: list[_Group]
    columns: list[list[Any]]


class Unpacked(NamedTuple):
    entries: list[Object]
    marked: bool
    """An entry counts only while the object has its marker."""


def pack(entries: Iterable[Object], kind: str) -> tuple[str, str] | None:
    """The table as marked and as unmarked, whatever the entries' order. None if `unpack` would refuse it."""
    numbers: dict[bytes, int] = {}
    columns: list[list[Any]] = []

    def column_of(cells: list[Any]) -> int:
        if len(set(map(encode_sorted, cells))) == 1:
            cells = cells[:1]
        number = numbers.setdefault(encode_sorted(cells), len(columns))
        if number == len(columns):
            columns.append(cells)
        return number

    groups = [_group_of(rows, column_of) for rows in _grouped(entries)]
    marked, unmarked = (
        _encode(_Table(FORMAT, kind, is_marked, groups, columns)).decode() for is_marked in (True, False)
    )
    return (marked, unmarked) if _is_bounded(groups, columns, len(marked)) else None


def empty(kind: str) -> str:
    return _encode(_Table(FORMAT, kind, True, [], [])).decode()


def unpack(text: Any, kind: str) -> Unpacked | None:
    """None for garbage, and for another kind's."""
    try:
        table = _decode(text)
        if table.format != FORMAT or table.kind != kind or not _is_whole(table):
            return None
        if not _is_bounded(table.groups, table.columns, len(text)):
            return None
    except (msgspec.DecodeError, RecursionError, TypeError, UnicodeError):
        return None
    entries = [_entry_at(row, group, table.columns) for group in table.groups for row in range(group.rows)]
    return Unpacked(entries, table.marked)


_encode = msgspec.json.Encoder(order="deterministic").encode
_decode = msgspec.json.Decoder(_Table).decode


def _grouped(entries: Iterable[Object]) -> list[list[Object]]:
    by_field: defaultdict[bytes, list[Object]] = defaultdict(list)
    for entry in entries:
        by_field[_shape(entry, with_names=True)].append(entry)
    groups: defaultdict[bytes, list[Object]] = defaultdict(list)
    for shape, rows in by_field.items():
        groups[shape if len(rows) >= _FEWEST_ROWS else _shape(rows[0], with_names=False)] += rows
    return [sorted(groups[shape], key=lambda entry: canonical(entry["path"])) for shape in sorted(groups)]


def _shape(entry: Object, with_names: bool) -> bytes:
    steps: list[Any] = []
    for step in entry["path"]:
        if isinstance(step, str):
            steps.append(step if with_names else None)
        else:
            steps.append(sorted(step) if isinstance(step, dict) else len(step))
    return encode([entry["version"], steps, entry["parent"], entry.get("op"), entry.get("homeless")])


def _group_of(rows: list[Object], column_of: Callable[[list[Any]], int]) -> _Group:
    first = rows[0]
    path: list[_Step] = []
    for at, step in enumerate(first["path"]):
        cells = [row["path"][at] for row in rows]
        if isinstance(step, dict):
            path.append({key: column_of([cell[key] for cell in cells]) for key in sorted(step)})
        elif isinstance(step, list):
            path.append([column_of([cell[part] for cell in cells]) for part in range(len(step))])
        else:
            path.append(column_of(cells))
    value = column_of([row["value"] for row in rows]) if "value" in first else None
    op, homeless = first.get("op", "set"), first.get("homeless", False)
    return _Group(len(rows), first["version"], path, first["parent"], value, op, homeless)


def _parts(step: _Step) -> Iterable[int]:
    if isinstance(step, int):
        return [step]
    return step.values() if isinstance(step, dict) else step


def _is_whole(table: _Table) -> bool:
    return all(
        number < len(table.columns) and len(table.columns[number]) in (1, group.rows)
        for group in table.groups
        for number in group.columns()
    )


def _is_bounded(groups: list[_Group], columns: list[list[Any]], length: int) -> bool:
    """Groups share columns and repeat cells, so a short text could otherwise stand for any amount."""
    sizes = [len(encode(column)) for column in columns]
    expanded = 0
    for group in groups:
        expanded += group.rows * (
            _BYTES_OF_AN_ENTRY + len(group.version + group.op) + len(encode(group.path))
        )
        expanded += sum(sizes[number] * group.rows // len(columns[number]) for number in group.columns())
    return expanded <= _MOST_GROWTH * length and sum(group.rows for group in groups) <= _MOST_ENTRIES


def _entry_at(row: int, group: _Group, columns: list[list[Any]]) -> Object:
    def cell(number: int) -> Any:
        column = columns[number]
        return column[row if len(column) > 1 else 0]

    path = []
    for step in group.path:
        if isinstance(step, int):
            path.append(cell(step))
        elif isinstance(step, dict):
            path.append({key: cell(number) for key, number in step.items()})
        else:
            path.append([cell(number) for number in step])
    entry = {
        "version": group.version,
        "path": path,
        "parent": group.parent,
        "op": group.op,
        "homeless": group.homeless,
    }
    if group.value is not None:
        entry["value"] = cell(group.value)
    return entry
