"""Asking the apiserver to convert a real object."""

from crdbridge.cluster import urls
from crdbridge.cluster.api_errors import ApiError
from crdbridge.cluster.client import Cluster
from crdbridge.upgrade.live import reading_version
from crdbridge_converters.crd import Crd
from crdbridge_converters.errors import CrdbridgeError

_SECONDS = 35


class ProbeFailed(CrdbridgeError):
    pass


def probe(cluster: Cluster, live: Crd) -> None:
    """Raises ProbeFailed. A kind with no object to probe with passes."""
    version = reading_version(live)
    try:
        if version is None:
            return
        path = urls.objects(live, version)
        found = cluster.request("GET", path, limit=1, timeout=_SECONDS, retries=3)["items"]
        if not found:
            return
        # A list may come from the watch cache, but a get is converted there and then.
        for version in live.served:
            cluster.request("GET", urls.one_object(live, version, found[0]), timeout=_SECONDS, retries=3)
    except ApiError as error:
        if error.code in (401, 403):
            raise
        raise ProbeFailed(f"the apiserver cannot read {live.name} at {version}: {error}") from None
