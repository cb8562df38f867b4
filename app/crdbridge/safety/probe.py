"""Asking the apiserver to convert a real object."""

from collections.abc import Sequence
from contextlib import suppress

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
from crdbridge_converters.values import Object, dig

_CALL: Object = {"timeout": 35, "retries": 3}
_OBJECTS_TRIED = 5


def conversion_failure(proposal: Proposal, evidence: Evidence, names: Sequence[str]) -> Finding | None:
    """At these versions. A kind with no object to probe with passes."""
    live = proposal.live
    if not (failure := _probe(evidence.reachable, live, names)):
        return None
    version, error = failure
    message = f"the apiserver cannot read {live.name} at {version}: {error.text(evidence.shows_values)}"
    fix = fixes.as_shell(fixes.command("doctor", live))
    return proposal.finding(Id.CONVERSION_FAILS, message, version=version, fix=fix)


def gives_no_answer(cluster: Cluster, live: Crd) -> bool:
    """Does the apiserver itself say that it called the CRD's webhook in vain?"""
    with suppress(ClusterError):  # That says nothing of the webhook.
        if failure := _probe(cluster, live, live.served):
            _, error = failure
            return isinstance(error, ConversionFailed) and error.no_verdict
    return False


def _probe(cluster: Cluster, live: Crd, names: Sequence[str]) -> tuple[str, ApiError] | None:
    """The first version that cannot be read, and why."""
    first = versions.for_reading(live)
    if first is None:
        return None
    try:
        for _ in range(_OBJECTS_TRIED):
            version = first
            obj = dig(cluster.get(urls.objects(live, version), limit=1, **_CALL), "items", 0)
            if obj is None:
                return None
            is_deleted = False
            for version in names:
                # A list may come from the watch cache, but a get is converted there and then.
                if not cluster.get(urls.one_object(live, version, obj), **_CALL):
                    if cluster.get(urls.objects(live, version), limit=1, **_CALL) is None:
                        return version, NotFound(404, {"message": "it is not served yet"})
                    is_deleted = True
            if not is_deleted:
                break
    except (Forbidden, Unauthorized):
        raise
    except ApiError as error:
        return version, error
    return None
