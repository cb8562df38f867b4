"""The resources that one server converts, the one that an object belongs to, and the metrics of each."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import product

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector

from crdbridge_converters.decoding import with_plain_metadata
from crdbridge_converters.errors import ConversionError, InputError
from crdbridge_converters.pipeline import Pipeline
from crdbridge_converters.values import Object, name_of, show

_ROUTE = ("group", "kind", "from_version", "to_version")
_BUCKETS = (0.0001, 0.00025, 0.0005, 0.001, 0.005, 0.025, 0.05, 0.25, 1, 6, 30)


@dataclass(frozen=True, eq=False)
class Series:
    """The metrics of one kind's route, looked up once."""

    reviews: Counter
    objects: Counter
    failures: Counter
    seconds: Histogram
    notes: dict[str, Counter]


class Metrics:
    """What `/metrics` says about conversion. Labels come from the resources, never from a request."""

    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        self._reviews = self._counter("reviews", "Reviews answered, by their last object.", *_ROUTE)
        self._objects = self._counter("objects", "Objects converted.", *_ROUTE)
        self._failures = self._counter("failures", "Reviews answered with a Failure.", *_ROUTE)
        self._seconds = Histogram(
            "crdbridge_review_duration_seconds",
            "Time to answer a review, once its body is read.",
            _ROUTE,
            buckets=_BUCKETS,
            registry=self.registry,
        )
        self._notes = {
            "ignored": self._counter("carry_ignored", "Forged, stale or garbage carry annotations.", *_ROUTE),
            "incomplete": self._counter(
                "carry_incomplete", "Objects that could not be carried whole.", *_ROUTE
            ),
        }
        self.admissions = self._counter(
            "admissions", "Writes that the admission hook answered.", "group", "kind", "outcome"
        )
        self.refused = self._counter(
            "refused_requests", "Requests that were not answered as a review.", "code"
        )

    def _counter(self, name: str, help: str, *labels: str) -> Counter:
        return Counter(f"crdbridge_{name}", help, labels, registry=self.registry)

    def series(self, *route: str) -> Series:
        return Series(
            self._reviews.labels(*route),
            self._objects.labels(*route),
            self._failures.labels(*route),
            self._seconds.labels(*route),
            {note: counter.labels(*route) for note, counter in self._notes.items()},
        )


class NoConverter(ConversionError):
    """No resource has this kind at both these apiVersions."""

    def __init__(self, message: str, source: str, desired: str) -> None:
        super().__init__(message, public=message)
        self.source, self.desired = source, desired


class Catalog:
    def __init__(self, pipelines: Iterable[Pipeline], *, show_values: bool = False) -> None:
        """`show_values` is for a server whose replies and log reach only the objects' owner."""
        self._show_values = show_values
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

    def describe(self, error: ConversionError) -> str:
        """For a reply and the log. Their readers may have no right to read the object."""
        message = str(error) if self._show_values else error.without_values()
        if message != str(error) and "crdbridge convert" not in message:
            message += ". To see the values, run `crdbridge convert` on the object"
        return message.encode(errors="replace").decode()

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
