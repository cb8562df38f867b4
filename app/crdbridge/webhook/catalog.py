"""The resources that one server converts, and finding the one that an object belongs to."""

from collections.abc import Iterable
from itertools import product

from crdbridge.webhook.metrics import Metrics, Series
from crdbridge_converters.decoding import with_plain_metadata
from crdbridge_converters.errors import ConversionError, InputError
from crdbridge_converters.pipeline import Pipeline
from crdbridge_converters.values import Object, name_of, show


class NoConverter(ConversionError):
    """No resource has this kind at both these apiVersions."""

    def __init__(self, message: str, source: str, desired: str) -> None:
        super().__init__(message)
        self.source, self.desired = source, desired


class Catalog:
    def __init__(self, pipelines: Iterable[Pipeline]) -> None:
        self.metrics = Metrics()
        self.pipelines: dict[str, Pipeline] = {}
        """By CRD name. A replica swaps one in when the live CRD changes."""
        self.unknown = self.metrics.series("", "", "", "")
        """Where to count an object that no resource converts."""
        self._routes: dict[tuple[str, str, str], tuple[str, str, Series]] = {}
        """From (kind, apiVersion, desired apiVersion) to (CRD name, target version, metrics)."""
        for pipeline in pipelines:
            crd = pipeline.crd
            if self.pipelines.setdefault(crd.name, pipeline) is not pipeline:
                raise InputError(f"{crd.name} has two Resources; one server takes one for each CRD")
            for source, target in product(pipeline.versions, repeat=2):
                series = self.metrics.series(crd.group, crd.kind, source, target)
                key = (crd.kind, f"{crd.group}/{source}", f"{crd.group}/{target}")
                self._routes[key] = (crd.name, target, series)
        if not self.pipelines:
            raise InputError("there is nothing to serve: give at least one Resource")

    def converts(self, kind: object, api_version: object, desired: str) -> bool:
        return (str(kind), str(api_version), desired) in self._routes

    def find(self, obj: Object, desired: str) -> tuple[Pipeline, str, Series]:
        """What converts the object, the bare target version, and where to count it."""
        kind, api_version = obj.get("kind"), obj.get("apiVersion")
        route = self._routes.get((str(kind), str(api_version), desired))
        if route is None:
            pipelines = list(self.pipelines.values())
            of_this_kind = [each for each in pipelines if each.crd.kind == kind]
            known = "; ".join(
                f"{each.crd.kind} of {each.crd.group} at {', '.join(each.versions)}"
                for each in of_this_kind or pipelines
            )
            name = name_of(with_plain_metadata(obj))
            raise NoConverter(
                f"{show(kind)} {name}: no converter from {show(api_version)} to {show(desired)}. "
                f"This webhook converts {known}",
                str(api_version),
                desired,
            )
        crd_name, target, series = route
        return self.pipelines[crd_name], target, series
