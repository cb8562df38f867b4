"""One path for a field, whichever item or key of a map showed it, so that one fault is reported once."""

import re
from functools import lru_cache

from crdbridge_converters.schema.node import ANYTHING, Schema
from crdbridge_converters.schema.paths import Every, Path, Segment, parse, render
from crdbridge_converters.values import Place


@lru_cache(maxsize=2**14)
def path_of(schema: Schema, place: Place | Path) -> Path:
    """With `[]` for an index and `*` for a map's key. Labels and annotations keep their names."""
    path: list[Segment] = []
    node = schema
    in_metadata = place[:1] == ("metadata",)
    for step in place:
        segment = Every.ITEM if isinstance(step, int) else step
        is_map_key = isinstance(segment, str) and node.values and segment not in node.properties
        if is_map_key and not in_metadata:
            segment = Every.VALUE
        path.append(segment)
        node = node.child(segment) or ANYTHING
    return tuple(path)


def path_of_error(schema: Schema, path: str | None) -> str | None:
    """A ConversionError's path, whatever the index, the map's key or the depth of a recursion."""
    if not path:
        return None
    without_indexes = re.sub(r"\[\d+\]", "[]", str(path))
    text = re.sub(r"(\.[^.]+\[\])\1+", r"\1", without_indexes)
    try:
        return render(path_of(schema, parse(text)))
    except ValueError:
        return text
