"""doctor's only calls: GETs that share one CRD's allowance of time."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from crdbridge.cluster import urls
from crdbridge.cluster.api_errors import (
    ApiError,
    CacheCannotFill,
    ConversionFailed,
    Forbidden,
    TimedOut,
    Unreachable,
)
from crdbridge.cluster.client import Cluster
from crdbridge.state.liveness import LiveLeases
from crdbridge.state.replicas import LABEL, Replica, replicas_of
from crdbridge_converters.crd import Crd
from crdbridge_converters.errors import CrdbridgeError
from crdbridge_converters.values import Object, dig, name_of

_CALLS_THAT_MAY_HANG = 4
_RETRIES = 3
PAGE = 250


class OutOfTime(CrdbridgeError):
    pass


class Denied(CrdbridgeError):
    def __init__(self, verb: str, resource: str, cause: Forbidden) -> None:
        super().__init__(cause.message)
        self.verb, self.resource, self.user = verb, resource, cause.user


class Reader:
    def __init__(self, cluster: Cluster, seconds: float) -> None:
        self._cluster, self.clock, self.seconds = cluster, cluster.clock, seconds
        self._deadline = self.clock.monotonic() + seconds

    def get(self, resource: str, path: str) -> Object | None:
        return self._call("get", resource, path, {})

    def page(self, resource: str, path: str, token: str | None = None, **query: Any) -> Object | None:
        """None where the apiserver has no such collection."""
        return self._call("list", resource, path, {"continue": token, **query})

    def _call(self, verb: str, resource: str, path: str, query: Object) -> Object | None:
        if self.clock.monotonic() >= self._deadline:
            raise OutOfTime(f"it took longer than {self.seconds:g} s")
        patience = self.seconds / _CALLS_THAT_MAY_HANG
        try:
            return self._cluster.get(path, timeout=patience, retries=_RETRIES, **query)
        except Forbidden as error:
            raise Denied(verb, resource, error) from None


@dataclass(frozen=True)
class Failure:
    cause: str
    token: str | None = None
    """What asks for the page that failed."""
    after: str = ""
    """The last object before that page, as `namespace/name`."""
    is_outage: bool = False
    """The webhook gave no verdict, so no object is to blame."""
    removed_version: str | None = None
    """The version that an object is stored at, if the CRD no longer has it."""


class KindReader:
    """Reads a kind's objects at one version, as far as the apiserver lets us."""

    def __init__(self, reader: Reader, crd: Crd) -> None:
        self._reader, self.crd = reader, crd

    def page(self, version: str, limit: int, token: str | None, after: str = "") -> Object | Failure:
        path = urls.objects(self.crd, version)
        try:
            found = self._reader.page(self.crd.name, path, token, limit=limit)
        except (ApiError, Unreachable) as error:
            return _failure(error, token, after)
        return found or Failure("the apiserver does not serve it", token, after)

    def get(self, version: str, key: str) -> Object | None:
        namespace, _, name = key.rpartition("/")
        obj = {"metadata": {"namespace": namespace, "name": name}}
        return self._reader.get(self.crd.name, urls.one_object(self.crd, version, obj))

    def read(self, version: str, key: str) -> Failure | None:
        """Why an object cannot be read. One that is gone is no failure."""
        try:
            self.get(version, key)
        except (ApiError, Unreachable) as error:
            return _failure(error, None, "")
        return None

    def walk(
        self, version: str, visit: Callable[[Object], None], start: Failure | None = None, limit: int = PAGE
    ) -> Failure | None:
        token, after = (start.token, start.after) if start else (None, "")
        while True:
            found = self.page(version, limit, token, after)
            if isinstance(found, Failure):
                return found
            for obj in found.get("items") or ():
                visit(obj)
                after = name_of(obj)
            if not (token := dig(found, "metadata", "continue")):
                return None


def _failure(error: ApiError | Unreachable, token: str | None, after: str) -> Failure:
    """Raises what is no fault of the kind's."""
    if isinstance(error, TimedOut):
        return Failure("it did not answer in time, as when a webhook hangs", token, after, is_outage=True)
    if isinstance(error, ConversionFailed):
        return Failure(error.message, token, after, error.no_verdict, error.removed_version)
    if isinstance(error, CacheCannotFill) or (isinstance(error, ApiError) and error.code >= 500):
        return Failure(error.message, token, after)
    raise error


Installations = dict[tuple[str, str], dict[str, Replica]]
"""The live replicas of every installation, by its namespace and name."""

_EVERYWHERE = "/apis/coordination.k8s.io/v1/leases"


def live_leases(reader: Reader, namespace: str | None) -> list[Object]:
    def list_leases() -> list[Object]:
        path = urls.leases(namespace) if namespace else _EVERYWHERE
        return dig(reader.page("leases.coordination.k8s.io", path, labelSelector=LABEL), "items") or []

    return LiveLeases(reader.clock, list_leases).read()


def installations(reader: Reader, namespace: str | None = None) -> Installations:
    found: Installations = defaultdict(dict)
    for lease in live_leases(reader, namespace):
        metadata = lease["metadata"]
        found[metadata["namespace"], metadata["labels"][LABEL]] |= replicas_of([lease])
    return dict(found)
