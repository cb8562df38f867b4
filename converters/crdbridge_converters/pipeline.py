"""A checked registry, compiled against a set of schemas."""

from itertools import pairwise

from crdbridge_converters.carry.conversion import Conversion
from crdbridge_converters.carry.entry import entries_in
from crdbridge_converters.carry.simple_carry import SimpleCarry
from crdbridge_converters.crd import Crd
from crdbridge_converters.direction import Direction
from crdbridge_converters.errors import ConversionError
from crdbridge_converters.registry import Registry
from crdbridge_converters.schema.paths import generic
from crdbridge_converters.values import TOO_DEEP, Object, name_of, show, too_deep


class Pipeline:
    def __init__(self, registry: Registry, live: Crd | None = None, pending: bool = False) -> None:
        """`live` is the cluster's CRD, whose schemas and storage version then outrank the file's.

        `pending` says that the file's CRD may replace it at any moment, and before we hear of that.
        """
        routes = registry.routes()
        self.registry = registry
        self.revision = registry.revision
        self.crd = registry.crd
        self.storage = (live or self.crd).storage
        self._live = live is not None
        self._successor = Pipeline(registry, self.crd) if pending else None
        versions = {**self.crd.versions, **(live.versions if live else {})}
        self.schemas = schemas = {name: version.schema for name, version in versions.items()}
        self.directions: dict[tuple[str, str], Direction] = {}
        for step in registry.steps.values():
            up, down = (
                Direction(step, end, self.crd.group, schemas, live is not None)
                for end in (step.low, step.high)
            )
            up.back, down.back = down, up
            self.directions[step.low, step.high], self.directions[step.high, step.low] = up, down
        self._simple_carry = {direction: SimpleCarry(direction) for direction in self.directions.values()}
        self._routes = {
            ends: [self.directions[pair] for pair in pairwise(route)] for ends, route in routes.items()
        }
        self._versions = {f"{self.crd.group}/{name}": name for name in self.crd.versions}

    def convert(self, obj: Object, target: str, notes: list[str] | None = None) -> Object:
        """Convert decoded JSON. The argument is used up. Conversion says what `notes` gets."""
        metadata = obj.get("metadata")
        if metadata is None:
            metadata = obj["metadata"] = {}
        # Taken now, since the object is about to be used up.
        namespace, name = (
            (metadata.get("namespace"), metadata.get("name")) if type(metadata) is dict else ("", "")
        )
        try:
            chosen, route = self, self._route(obj, target)
            if not route:
                return obj
            # Half of a typical object, and nothing that a converter may change.
            managed = metadata.pop("managedFields", None)
            if self._successor and self._is_ahead(obj, route[0].source, self._successor):
                chosen = self._successor
                route = chosen._route(obj, target)
            if self.registry.carry:
                obj = Conversion(
                    route, chosen._simple_carry, self.storage, self._live, [] if notes is None else notes
                ).run(obj)
            else:
                for direction in route:
                    obj = direction.run(obj)
            if managed is not None:
                obj["metadata"]["managedFields"] = managed
        except ConversionError as error:
            error.subject = f"{self.crd.kind} {name_of({'metadata': {'namespace': namespace, 'name': name}})}"
            raise
        return obj

    def _is_ahead(self, obj: Object, source: str, successor: "Pipeline") -> bool:
        """The apiserver prunes before it calls, so a field that only the file has shows it is live."""
        fields = [(source, generic(place)) for place, _ in self.schemas[source].undeclared(obj)]
        fields += [
            (entry.version, entry.field) for entry in entries_in(obj) if entry.version in self.crd.versions
        ]
        return any(
            successor.schemas[version].at(field) and not self.schemas[version].at(field)
            for version, field in fields
        )

    def _route(self, obj: Object, target: str) -> list[Direction]:
        if obj.get("kind") != self.crd.kind:
            raise ConversionError(f"{show(obj.get('kind'))} is not {self.crd.kind}", "kind")
        api_version = obj.get("apiVersion")
        route = self._routes.get((self._versions.get(str(api_version), ""), target))
        if route is None:
            known = f"the converters know {', '.join(self.crd.versions)} of {self.crd.group}"
            raise ConversionError(f"cannot convert {show(api_version)} to {show(target)}: {known}")
        if type(obj["metadata"]) is not dict:
            raise ConversionError("is not an object", "metadata")
        if too_deep(obj):
            raise ConversionError(f"the object is {TOO_DEEP}")
        return route
