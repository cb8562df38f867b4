"""Server-side apply leaves `null` where it has removed an object's last field.

That object still holds what is carried under it, so it counts as empty and not as deleted. The null of an
update or a patch never gets here: where a field is not nullable, the apiserver drops it before it calls.
"""

from crdbridge_converters.carry.entry import Entry
from crdbridge_converters.direction import Direction
from crdbridge_converters.schema.paths import generic, walk
from crdbridge_converters.values import Object, dig


def reopen_emptied(direction: Direction, obj: Object, entries: list[Entry]) -> None:
    """Make each such null that an entry lies under an empty object, in place."""
    fields = {direction.back.follow(entry.field) for entry in entries if entry.op == "set"}
    parents = {field[:length] for field in fields for length in range(1, len(field))}
    for place in [place for place, value in walk(obj) if value is None]:
        path = generic(place)
        schema = direction.source_schema.at(path) if path in parents else None
        if schema and schema.type == "object" and not schema.raw.get("nullable"):
            dig(obj, *place[:-1])[place[-1]] = {}
