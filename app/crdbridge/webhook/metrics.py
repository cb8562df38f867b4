"""What `/metrics` says about conversion. Labels come from the registry, never from a request."""

from dataclasses import dataclass

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector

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
    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        self._reviews = self.counter("reviews", "Reviews answered, by their last object.", *_ROUTE)
        self._objects = self.counter("objects", "Objects converted.", *_ROUTE)
        self._failures = self.counter("failures", "Reviews answered with a Failure.", *_ROUTE)
        self._seconds = Histogram(
            "crdbridge_review_duration_seconds",
            "Time to answer a review, once its body is read.",
            _ROUTE,
            buckets=_BUCKETS,
            registry=self.registry,
        )
        self._notes = {
            "ignored": self.counter("carry_ignored", "Forged, stale or garbage carry annotations.", *_ROUTE),
            "incomplete": self.counter(
                "carry_incomplete", "Objects that could not be carried whole.", *_ROUTE
            ),
        }
        self.refused = self.counter(
            "refused_requests", "Requests that were not answered as a review.", "code"
        )

    def counter(self, name: str, help: str, *labels: str) -> Counter:
        return Counter(f"crdbridge_{name}", help, labels, registry=self.registry)

    def series(self, *route: str) -> Series:
        return Series(
            self._reviews.labels(*route),
            self._objects.labels(*route),
            self._failures.labels(*route),
            self._seconds.labels(*route),
            {note: counter.labels(*route) for note, counter in self._notes.items()},
        )
