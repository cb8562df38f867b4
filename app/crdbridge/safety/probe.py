"""Asking the apiserver to convert a real object."""

from crdbridge.catalogue import Id
from crdbridge.cluster import urls
from crdbridge.cluster.api_errors import ApiError, Forbidden, NotFound, Unauthorized
from crdbridge.cluster.client import Cluster
from crdbridge.findings import Finding
from crdbridge.safety import fixes
from crdbridge.safety.proposal import Proposal
from crdbridge.state import versions
from crdbridge_converters.crd import Crd
from crdbridge_converters.values import Object

_CALL: Object = {"timeout": 35, "retries": 3}
_OBJECTS_TRIED = 5


class _Unreadable(Exception):
    def __init__(self, version: str, cause: ApiError) -> None:
        super().__init__(f"at {version}: {cause}")
        self.version = version


def conversion_failure(cluster: Cluster, proposal: Proposal) -> Finding | None:
    """At the versions that stay served. A kind with no object to probe with passes."""
    live = proposal.old
    assert live
    try:
        _probe(cluster, live, _needed(proposal, live))
    except _Unreadable as error:
        message = f"the apiserver cannot read {live.name} {error}"
        fix = fixes.as_shell(fixes.command("doctor", live))
        return proposal.finding(Id.CONVERSION_FAILS, message, version=error.version, fix=fix)
    return None


def _needed(proposal: Proposal, live: Crd) -> list[str]:
    if not proposal.until_reinstall:
        return [name for name in live.served if name not in proposal.withdrawn]
    # The webhook is going, and may have gone. Only a migration of the stored objects takes it.
    return [live.storage] if proposal.stored == [live.storage] else list(live.served)


def _probe(cluster: Cluster, live: Crd, names: list[str]) -> None:
    first = versions.for_reading(live)
    if first is None:
        return
    for _ in range(_OBJECTS_TRIED):
        listed = _read(cluster, urls.objects(live, first), first, limit=1)
        if not listed or not listed["items"]:
            return
        [obj] = listed["items"]
        # A list may come from the watch cache, but a get is converted there and then.
        missing = [name for name in names if not _read(cluster, urls.one_object(live, name, obj), name)]
        if not missing:
            return
        # The object was deleted meanwhile, unless it is the version that is not there.
        for name in missing:
            if _read(cluster, urls.objects(live, name), name, limit=1) is None:
                raise _Unreadable(name, NotFound(404, {"message": "it is not served yet"}))


def _read(cluster: Cluster, path: str, version: str, **query: int) -> Object | None:
    try:
        return cluster.get(path, **_CALL, **query)
    except (Forbidden, Unauthorized):
        raise
    except ApiError as error:
        raise _Unreadable(version, error) from None
