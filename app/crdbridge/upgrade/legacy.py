"""What the objects of a CRD that prunes nothing really hold."""

from collections.abc import Iterable

from crdbridge.cluster.client import Cluster
from crdbridge.documents.crd_objects import objects_by_crd
from crdbridge.documents.reading import read_objects
from crdbridge.upgrade.live import read_crd, stored_objects
from crdbridge.v1beta1.observed_fields import ObservedField
from crdbridge_converters.crd import Crd
from crdbridge_converters.schema.node import Schema
from crdbridge_converters.schema.paths import generic, render
from crdbridge_converters.values import Object, name_of

_EXAMPLES = 8


def seen_in(crds: list[Crd], files: list[str], cluster: Cluster | None) -> dict[str, ObservedField]:
    seen = {crd.name: ObservedField() for crd in crds}
    given = objects_by_crd(files, read_objects(files), ((crd, crd.versions) for crd in crds))
    for name, objects in given.items():
        for obj in objects:
            seen[name].add(obj)
    if cluster:
        for name in seen:
            for obj in stored_objects(cluster, read_crd(cluster, name)):
                seen[name].add(obj)
    return seen


class Unprotected:
    """The fields that only `preserveUnknownFields: true` keeps."""

    def __init__(self, live: Crd, objects: Iterable[Object] = ()) -> None:
        self._schema = Schema(live.versions[live.storage].schema.raw, root=True)
        self.holders: dict[str, str] = {}
        """An object that holds each path."""
        for obj in objects:
            self.add(obj)

    def add(self, obj: Object) -> None:
        for place, _ in self._schema.undeclared(obj):
            self.holders.setdefault(render(generic(place)), name_of(obj))

    def __str__(self) -> str:
        if not self.holders:
            return "Turning it off would prune no field that is stored"
        named = ", ".join(f"{path} ({name})" for path, name in sorted(self.holders.items())[:_EXAMPLES])
        more = f" and {len(self.holders) - _EXAMPLES} more" if len(self.holders) > _EXAMPLES else ""
        return f"Turning it off would prune {named}{more}"
