"""doctor's only calls: GETs that share one CRD's allowance of time."""

import time
from typing import Any

from crdbridge.cluster.api_errors import ApiError
from crdbridge.cluster.client import Cluster
from crdbridge_converters.errors import CrdbridgeError
from crdbridge_converters.values import Object

_CALLS_THAT_MAY_HANG = 4
_RETRIES = 3


class OutOfTime(CrdbridgeError):
    pass


class Forbidden(CrdbridgeError):
    def __init__(self, verb: str, resource: str, cause: ApiError) -> None:
        super().__init__(cause.message)
        self.verb, self.resource = verb, resource


class Reader:
    def __init__(self, cluster: Cluster, seconds: float) -> None:
        self._cluster, self.seconds = cluster, seconds
        self._deadline = time.monotonic() + seconds

    def get(self, resource: str, path: str) -> Object | None:
        return self._call("get", resource, path, {})

    def page(self, resource: str, path: str, token: str | None = None, **query: Any) -> Object | None:
        """None where the apiserver has no such collection."""
        return self._call("list", resource, path, {"continue": token, **query})

    def _call(self, verb: str, resource: str, path: str, query: Object) -> Object | None:
        if time.monotonic() >= self._deadline:
            raise OutOfTime(f"it took longer than {self.seconds:g} s")
        patience = self.seconds / _CALLS_THAT_MAY_HANG
        try:
            return self._cluster.get(path, timeout=patience, retries=_RETRIES, **query)
        except ApiError as error:
            if error.code == 403:
                raise Forbidden(verb, resource, error) from None
            raise
