"""Asking the apiserver to convert a real object."""

from collections.abc import Sequence

from crdbridge.catalogue import Id
from crdbridge.cluster import urls
from crdbridge.cluster.api_errors import (
    ApiError,
    ClusterError,
    ConversionFailed,
    Forbidden,
    NotFound,
    Unauthorized,
)
from crdbridge.cluster.client import Cluster
from crdbridge.findings import Finding
from crdbridge.safety import fixes
from crdbridge.safety.proposal import Evidence, Proposal
from crdbridge.state import versions
from crdbridge_converters.crd import Crd
from crdbridge_converters.values import Object

_CALL: Object = {"timeout": 35, "retries": 3}
_OBJECTS_TRIED = 5


class _Unreadable(Exception):
    def __init__(self, version: str, cause: ApiError) -> None:
        self.version, self.cause = version, cause


def conversion_failure(proposal: Proposal, evidence: Evidence, names: Sequence[str]) -> Finding | None:
    """At these versions. A kind with no object to probe with passes."""
    live = proposal.live
    try:
        _probe(evidence.reachable, live, names)
    except _Unreadable as error:
        cause = error.cause.text(evidence.shows_values)
        message = f"the apiserver cannot read {live.name} at {error.version}: {cause}"
        fix = fixes.as_shell(fixes.command("doctor", live))
        return proposal.finding(Id.CONVERSION_FAILS, message, version=error.version, fix=fix)
    return None


def gives_no_answer(cluster: Cluster, live: Crd) -> bool:
    """Does the apiserver itself say that it called the CRD's webhook in vain?"""
    try:
        _probe(cluster, live, live.served)
    except _Unreadable as error:
        return isinstance(error.cause, ConversionFailed) and error.cause.no_verdict
    except ClusterError:
        return False  # That says nothing of the webhook.
    return False


def _probe(cluster: Cluster, live: Crd, names: Sequence[str]) -> None:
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
