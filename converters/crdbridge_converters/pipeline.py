"""A checked registry, compiled against a set of schemas."""

from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise
from typing import TypeVar

import msgspec

from crdbridge_converters.calling import RAISED
from crdbridge_converters.carry.annotations import NEWEST_FORMAT
from crdbridge_converters.carry.conversion import CarrySetup, Conversion
from crdbridge_converters.carry.detours import Detours
from crdbridge_converters.carry.entry import entries_in, kind_of
from crdbridge_converters.carry.inheritance import run_inheriting
from crdbridge_converters.carry.items import AmbiguousItems, AutomaticFields
from crdbridge_converters.carry.managers import Managers
from crdbridge_converters.carry.short_cuts import LosslessRoute, SimpleCarry
from crdbridge_converters.crd import Crd, Schemas
from crdbridge_converters.decoding import Metadata, decode_object, with_plain_metadata
from crdbridge_converters.direction import Direction, SchemaChoice
from crdbridge_converters.errors import ConversionError
from crdbridge_converters.registry import Registry
from crdbridge_converters.schema.paths import generic
from crdbridge_converters.schema.pruning import pruned_places
from crdbridge_converters.values import TOO_DEEP, Object, clone, encode, name_of, show, too_deep

_T = TypeVar("_T")
_R = TypeVar("_R")
Ends = tuple[str, str]
"""A source version and a target version."""


class _Compiled:
    """Every step and route, for one choice of schemas."""

    def __init__(
        self, registry: Registry, routes: dict[Ends, list[str]], schemas: SchemaChoice, storage: str
    ) -> None:
        self.schemas = schemas
        self.directions: dict[Ends, Direction] = {}
        for step in registry.steps.values():
            up = Direction(step, step.low, registry.crd, schemas)
            down = Direction(step, step.high, registry.crd, schemas)
            up.back, down.back = down, up
            self.directions[step.low, step.high] = up
            self.directions[step.high, step.low] = down
        self.routes = {
            ends: [self.directions[pair] for pair in pairwise(route)] for ends, route in routes.items()
        }
        self.carry = CarrySetup(
            kind_of(registry.crd.kind, registry.crd.group),
            storage,
            schemas.live,
            {direction: SimpleCarry(direction) for direction in self.directions.values()},
            AutomaticFields(self.routes),
            Detours(self.directions.values(), self.routes),
        )


class Pipeline:
    def __init__(self, registry: Registry, live: Crd | None = None, pending: bool = False) -> None:
        """`live` is the cluster's CRD, whose schemas and storage version then outrank the file's.

        `pending` says that the file's CRD may replace it at any moment, and before we hear of that.
        A field that either of the two declares is then kept.
        """
        routes = registry.routes()
        self.registry = registry
        self.revision = registry.revision
        self.crd = registry.crd
        self.versions = registry.versions
        self.storage = (live or self.crd).storage
        self.schemas = self.crd.schemas | (live or self.crd).schemas
        upcoming = self.schemas | self.crd.schemas if pending else None

        def compiled(first: Schemas, second: Schemas | None) -> _Compiled:
            return _Compiled(registry, routes, SchemaChoice(first, second, live is not None), self.storage)

        self._current = compiled(self.schemas, upcoming)
        self._upcoming = compiled(upcoming, self.schemas) if upcoming else None
        self.directions = self._current.directions
        self.newest_format = NEWEST_FORMAT
        """Of carry annotations. A replica lowers it while another that cannot read it is alive."""
        self._versions = {f"{self.crd.group}/{name}": name for name in self.versions}
        self._short_cuts = {
            (route[0].back.api_version, target): LosslessRoute(route)
            for (_, target), route in self._current.routes.items()
            if route and registry.carry and not upcoming and not self.crd.xrd
        }

    def convert_json(self, data: msgspec.Raw, obj: Object, target: str, notes: list[str]) -> bytes:
        """As `convert`, but faster, and encoded. `obj` is of this kind, and is `decode_object(data)`."""
        short_cut = self._short_cuts.get((obj["apiVersion"], target))
        token = RAISED.set({})
        try:
            if short_cut and short_cut.is_likely(obj):
                if converted := short_cut.convert(obj):
                    return converted
                obj = decode_object(data)
            is_shallow = type(obj.get("metadata")) is Metadata
            return encode(self._convert(with_plain_metadata(obj), target, notes, is_shallow, in_review=True))
        finally:
            RAISED.reset(token)

    def convert(self, obj: Object, target: str, notes: list[str] | None = None) -> Object:
        """Convert decoded JSON. The argument is used up. Conversion says what `notes` gets."""
        token = RAISED.set(RAISED.get({}))
        try:
            return self._convert(obj, target, [] if notes is None else notes)
        finally:
            RAISED.reset(token)

    def _convert(
        self, obj: Object, target: str, notes: list[str], is_shallow: bool = False, in_review: bool = False
    ) -> Object:
        """`is_shallow` says that decoding has shown the object not to be too deep."""
        metadata = obj.get("metadata")
        if metadata is None:
            metadata = obj["metadata"] = {}
        # Taken now, since the object is about to be used up.
        namespace, name = (
            (metadata.get("namespace"), metadata.get("name")) if type(metadata) is dict else ("", "")
        )
        set_aside = []
        try:
            route = self._route(obj, target)
            if not is_shallow and too_deep(obj):
                raise ConversionError.plain(f"the object is {TOO_DEEP}")
            if not route:
                return obj
            # Half of a typical object, and nothing that a converter may change.
            managed = metadata.pop("managedFields", None)
            for part, field in self.crd.crossplanes_fields:
                if type(obj.get(part)) is dict and field in obj[part]:
                    set_aside.append((part, field, obj[part].pop(field)))
            compiled = self._current
            if self._upcoming and self._has_upcoming_field(obj, route[0].source):
                compiled = self._upcoming
                route = compiled.routes[route[0].source, target]
            if self.registry.carry:
                is_part = not name or (in_review and not managed)
                managers = Managers(managed, is_part) if compiled.carry.live else None
                conversion = Conversion(route, compiled.carry, self.newest_format, notes, managers)
                obj = conversion.run(obj)
                if target == self.storage and conversion.passed_outlines_on():
                    self.expect_unambiguous(obj)
            else:
                for direction in route:
                    if direction.inherits:
                        obj = run_inheriting(direction, obj, direction.run, notes, outdated=False)
                    else:
                        obj = direction.run(obj)
        except ConversionError as error:
            error.subject = f"{self.crd.kind} {name_of({'metadata': {'namespace': namespace, 'name': name}})}"
            raise
        for part, field, value in set_aside:
            obj[part] = (obj.get(part) or {}) | {field: value}
        if managed is not None:
            obj["metadata"]["managedFields"] = managed
        return obj

    def map(self, work: Callable[[_T], _R], items: Iterable[_T]) -> Iterator[_R]:
        """For work that converts. A pipeline that asks a server does many items at once."""
        return map(work, items)

    def expect_unambiguous(self, obj: Object) -> None:
        """Raises AmbiguousItems if a read at any version would not know which item has a carried value.

        A write at the storage version calls no conversion, so admission asks this. `obj` stays as it is.
        """
        source = self._versions.get(str(obj.get("apiVersion")), "")
        for version in sorted({entry.version for entry in entries_in(obj) if not entry.is_plain}):
            if self.registry.carry and (route := self.route_between(source, version)):
                try:
                    conversion = Conversion(route, self._current.carry, self.newest_format, [])
                    conversion.expect_unambiguous(clone(obj))
                except AmbiguousItems as error:
                    error.subject = f"{self.crd.kind} {name_of(obj)}"
                    raise

    def route_between(self, source: str, target: str) -> list[Direction]:
        """Empty where no steps join the two."""
        return self._current.routes.get((source, target), [])

    def _has_upcoming_field(self, obj: Object, source: str) -> bool:
        """The apiserver prunes before it calls, so a field that only the file has makes its CRD the likelier.

        A carried value shows nothing, since an annotation outlives the CRD that it was written under.
        """
        return any(
            self._current.schemas.only_second_declares(source, generic(place))
            for place in pruned_places(self.schemas[source], obj)
        )

    def _route(self, obj: Object, target: str) -> list[Direction]:
        if obj.get("kind") != self.crd.kind:
            raise ConversionError.plain(f"{show(obj.get('kind'))} is not {self.crd.kind}", "kind")
        api_version = obj.get("apiVersion")
        route = self._current.routes.get((self._versions.get(str(api_version), ""), target))
        if route is None:
            known = f"the converters know {', '.join(self.versions)} of {self.crd.group}"
            raise ConversionError.plain(f"cannot convert {show(api_version)} to {show(target)}: {known}")
        if type(obj["metadata"]) is not dict:
            raise ConversionError.plain("is not an object", "metadata")
        return route
