"""doctor's only calls: GETs that share one CRD's allowance of time.

They also find the objects that fail a list, since the apiserver's error names none.
"""

from base64 import urlsafe_b64encode
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from string import ascii_lowercase, digits
from typing import Any, NamedTuple

from crdbridge.cluster import urls
from crdbridge.cluster.api_errors import (
    ApiError,
    CacheCannotFill,
    ConversionFailed,
    Forbidden,
    TimedOut,
    Unreachable,
)
from crdbridge.cluster.client import PAGE, Cluster
from crdbridge.state.liveness import LiveLeases
from crdbridge.state.replicas import LABEL, Replica, replicas_of
from crdbridge_converters.crd import Crd
from crdbridge_converters.errors import CrdbridgeError
from crdbridge_converters.values import Object, dig, encode, name_of

_CALLS_THAT_MAY_HANG = 4
_RETRIES = 3
_NAME_CHARACTERS = f"-.{digits}{ascii_lowercase}"
_LONGEST_KEY = 63 + 1 + 253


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

    def get(self, resource: str, path: str, verb: str = "get", **query: Any) -> Object | None:
        """None where the apiserver has no such object or collection."""
        if self.clock.monotonic() >= self._deadline:
            raise OutOfTime(f"it took longer than {self.seconds:g} s")
        patience = self.seconds / _CALLS_THAT_MAY_HANG
        try:
            return self._cluster.get(path, timeout=patience, retries=_RETRIES, **query)
        except Forbidden as error:
            raise Denied(verb, resource, error) from None

    def labelled(self, resource: str, path: str, selector: str) -> list[Object]:
        return dig(self.get(resource, path, "list", labelSelector=selector), "items") or []

    def live_leases(self, namespace: str | None) -> list[Object]:
        path = urls.leases(namespace) if namespace else "/apis/coordination.k8s.io/v1/leases"
        return LiveLeases(self.clock, lambda: self.labelled("leases.coordination.k8s.io", path, LABEL)).read()


Installations = dict[tuple[str, str], dict[str, Replica]]
"""The live replicas of every installation, by its namespace and name."""


def installations(reader: Reader, namespace: str | None = None) -> Installations:
    found: Installations = defaultdict(dict)
    for lease in reader.live_leases(namespace):
        metadata = lease["metadata"]
        found[metadata["namespace"], metadata["labels"][LABEL]] |= replicas_of([lease])
    return dict(found)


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


class UnreadableObject(NamedTuple):
    key: str
    failure: Failure
    readable_at: str | None


class KindReader:
    """Reads a kind's objects at one version, as far as the apiserver lets us."""

    def __init__(self, reader: Reader, crd: Crd) -> None:
        self._reader, self.crd = reader, crd

    def page(self, version: str, limit: int, token: str | None, after: str = "") -> Object | Failure:
        query: Object = {"continue": token, "limit": limit}
        try:
            found = self._reader.get(self.crd.name, urls.objects(self.crd, version), "list", **query)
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

    def unreadable_objects(self, version: str, failure: Failure) -> Iterator[UnreadableObject]:
        """Some of them, and not always the first."""
        for other in self.crd.served:
            page = self.page(other, PAGE, failure.token) if other != version else failure
            if not isinstance(page, Failure):
                for key in map(name_of, page.get("items") or ()):
                    if (own := self.read(version, key)) and own.is_outage:
                        return
                    if own:
                        yield UnreadableObject(key, own, other)
                return
        # Tokens are opaque by contract. An apiserver that refuses ours costs only the names.
        with suppress(ApiError):
            yield from self._search(version, failure)

    def _search(self, version: str, failure: Failure | None) -> Iterator[UnreadableObject]:
        """For objects that no version can list."""

        def fails(start: str) -> bool:
            return isinstance(self.page(version, 1, _token(start)), Failure)

        while True:
            for limit in (PAGE, 16, 1):
                failure = failure and self.walk(version, lambda _: None, failure, limit)
            if failure is None or failure.is_outage:
                return
            key = spell(fails, failure.after, self.crd.namespaced)
            whole = key and ("/" in key) == self.crd.namespaced and not key.endswith("/")
            if not whole or key <= failure.after or not (own := self.read(version, key)) or own.is_outage:
                return
            readable = (other for other in self.crd.served if other != version and not self.read(other, key))
            yield UnreadableObject(key, own, next(readable, None))
            failure = replace(failure, token=_token(f"{key}\0"), after=key)


def _failure(error: ApiError | Unreachable, token: str | None, after: str) -> Failure:
    """Raises what is no fault of the kind's."""
    if isinstance(error, TimedOut):
        return Failure("it did not answer in time, as when a webhook hangs", token, after, is_outage=True)
    if isinstance(error, ConversionFailed):
        return Failure(error.message, token, after, error.no_verdict, error.removed_version)
    if isinstance(error, CacheCannotFill) or (isinstance(error, ApiError) and error.code >= 500):
        return Failure(error.message, token, after)
    raise error


def spell(fails: Callable[[str], bool], after: str, namespaced: bool) -> str:
    """An unreadable key past `after`, by bisecting each character.

    `fails(start)` says whether the first object at or past `start` is unreadable. The one next to `after` is.
    Where it holds for one start and not for the next of that length, an unreadable key begins with the first.
    """
    key = ""
    while len(key) < _LONGEST_KEY:
        slash = "/" if namespaced and key and "/" not in key else ""
        starts = [key + character for character in sorted(_NAME_CHARACTERS + slash)]
        passed = bisect_left(starts, True, key=lambda start: start > after and not fails(start))
        if not passed:
            break
        key = starts[passed - 1]
    return key


def _token(start: str) -> str:
    """As the apiserver writes one to replace an expired token: from this key on, at the newest revision."""
    # It refuses a key that is not a clean path. No name ends in these, so the list is the same.
    start += "\0" if start.endswith(("/", ".")) else ""
    token = encode({"v": "meta.k8s.io/v1", "rv": -1, "start": start})
    return urlsafe_b64encode(token).decode().rstrip("=")
