"""Values that exist only as carry annotations for a version, and so go with it."""

from collections import Counter
from collections.abc import Iterable, Iterator

from crdbridge.findings import Finding
from crdbridge_converters.carry.entry import INCOMPLETE, entries_in
from crdbridge_converters.crd import Crd
from crdbridge_converters.schema.paths import render
from crdbridge_converters.values import Object, dig, name_of


def only_copies(live: Crd, version: str, objects: Iterable[Object]) -> Iterator[Finding]:
    """The objects are at the version that will store them."""
    counts: Counter[tuple[str, bool]] = Counter()
    first: dict[tuple[str, bool], str] = {}
    for obj in objects:
        if dig(obj, "metadata", "labels", INCOMPLETE):
            message = "it cannot be converted whole to the version that would store it"
            yield Finding(
                id="incomplete", severity="error", crd=live.name, object=name_of(obj), message=message
            )
        for key in set(_carried(live, version, obj)):
            counts[key] += 1
            first.setdefault(key, name_of(obj))
    for (path, homeless), count in sorted(counts.items()):
        what = "the only copy of this field" if homeless else "a form of this value that only it has"
        yield Finding(
            id="carried-only" if homeless else "carried-form",
            severity="error" if homeless else "warning",
            crd=live.name,
            version=version,
            path=path,
            object=first[path, homeless],
            message=f"carry holds {what}, which nothing can read once {version} is gone (objects: {count})",
            fix=f"clear it at {version}, or give it up with --allow carried-only" if homeless else None,
        )


def _carried(live: Crd, version: str, obj: Object) -> Iterator[tuple[str, bool]]:
    for entry in entries_in(obj):
        if entry.version == version and entry.op == "set":
            schema = live.versions[version].schema.at(entry.field)
            if schema and not schema.is_default(entry.value):
                yield render(entry.field), entry.homeless
