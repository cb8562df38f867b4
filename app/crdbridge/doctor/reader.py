"""doctor's only calls: GETs that share one CRD's allowance of time."""

from typing import Any

from crdbridge.cluster.api_errors import Forbidden
from crdbridge.cluster.client import Cluster
from crdbridge_converters.errors import CrdbridgeError
from crdbridge_converters.values import Object

_CALLS_THAT_MAY_HANG = 4
_RETRIES = 3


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
