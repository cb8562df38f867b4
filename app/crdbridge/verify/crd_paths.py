"""The paths that a CRD itself names: those of `scale`, of printer columns and of selectable fields."""

import re
from collections.abc import Iterator

from crdbridge.catalogue import Id
from crdbridge.verify.differing_fields import run_without_carry
from crdbridge.verify.faults import Fault
from crdbridge.verify.object_builder import FieldRequest, ObjectBuilder
from crdbridge_converters.crd import Crd
from crdbridge_converters.direction import Direction
from crdbridge_converters.schema.paths import Every, Path, Segment, render, select
from crdbridge_converters.values import dig

_JSON_PATH = re.compile(r"""\.((?:\\.|[^.\[\\])+)|\[['"]([^\]]*)['"]\]|\[.*?\](?=[.\[]|$)""")
SCALE = "scale"


def _parsed(json_path: object) -> Path:
    """Up to a `..`, after which any field may match."""
    names = (each[1] or each[2] or "" for each in _JSON_PATH.finditer(str(json_path).partition("..")[0]))
    wildcards: dict[str, Segment] = {"*": Every.VALUE, "": Every.ITEM}
    return tuple(wildcards.get(name, name.replace("\\", "")) for name in names)


def _named(crd: Crd, version: str) -> list[tuple[str, Path]]:
    """Each with its use."""
    scale = [(f"{SCALE}'s {key}", path) for key, path in crd.versions[version].scale.items()]
    columns = [
        (f"the column {each.get('name')}", each.get("jsonPath") or each.get("JSONPath"))
        for each in crd.setting(version, "additionalPrinterColumns") or ()
    ]
    fields = crd.setting(version, "selectableFields") or ()
    selectable = [("a selectable field", dig(each, "jsonPath")) for each in fields]
    return [(use, _parsed(path)) for use, path in (*scale, *columns, *selectable)]


def wrong_paths(crd: Crd, direction: Direction, builder: ObjectBuilder) -> Iterator[Fault]:
    """Those of the direction's target. `builder` makes objects of its source."""
    source, target, schema = direction.source, direction.target, direction.target_schema
    before, after = _named(crd, source), _named(crd, target)
    for use, path in after:
        old, moved = dict(before).get(use), direction.follow(path)
        advice = f": the rules move it to {render(moved)}" if moved != path else ""
        if schema.at(path) is None:
            problem = f"names no field{advice}"
        elif advice and (use, path) in before and (use, moved) not in after:
            problem = f"is as in {source}{advice}"
        elif use.startswith(SCALE) and old and _is_lost(direction, builder, old, path):
            problem = f"names a field that {render(old)} of {source} does not convert to"
        else:
            continue
        yield Fault(Id.CRD_PATH_WRONG, target, render(path), use, f"{use} {problem}", ends=(source, target))


def _is_lost(direction: Direction, builder: ObjectBuilder, old: Path, new: Path) -> bool:
    """Two values, since one may be the default."""
    node = direction.source_schema.at(old)
    for value in ("a=b",) if node and node.type == "string" else (3, 2):
        obj = node and builder.build([FieldRequest(old, node, [value])])
        if obj and (result := run_without_carry(obj, direction)) and select(result, new) != [value]:
            return True
    return False
