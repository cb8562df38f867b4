"""The Secret that holds the CAs. This is stored data: docs/formats.md describes it."""

import base64

from crdbridge import logs
from crdbridge.cluster import api_errors, urls
from crdbridge.cluster.client import Cluster
from crdbridge.controller.settings import Settings
from crdbridge.state.replicas import LABEL
from crdbridge_certs.inspecting import authority
from crdbridge_certs.interfaces import Conflict, Keys
from crdbridge_certs.issuing import Pair

_SLOTS = (("ca.crt", "ca.key"), ("next.crt", "next.key"))


class Secret:
    def __init__(self, cluster: Cluster, settings: Settings) -> None:
        self._cluster, self._labels = cluster, {LABEL: settings.name}
        self.name = f"{settings.name}-tls"
        self._path = urls.core("secrets", settings.home, self.name)

    def read(self) -> tuple[Keys, str | None]:
        secret = self._cluster.get(self._path, timeout=10)
        if secret is None:
            return Keys(), None
        data = secret.get("data") or {}
        pairs = (authority(*(base64.b64decode(data.get(key) or "") for key in slot)) for slot in _SLOTS)
        return Keys(*pairs), secret["metadata"]["resourceVersion"]

    def write(self, keys: Keys, revision: str | None) -> None:
        data = _encoded(_SLOTS[0], keys.current) | _encoded(_SLOTS[1], keys.next)
        metadata = {"name": self.name, "labels": self._labels, "resourceVersion": revision}
        secret = {"apiVersion": "v1", "kind": "Secret", "metadata": metadata}
        try:
            if revision:
                self._cluster.merge(self._path, secret | {"data": data}, timeout=10)
            else:
                filled = {key: value for key, value in data.items() if value}
                self._cluster.create_named(self._path, secret | {"data": filled}, timeout=10)
        except api_errors.Conflict:
            raise Conflict from None
        except api_errors.NotFound:
            if revision:
                raise Conflict from None
            raise
        logs.info("publishing a new CA" if keys.next else "switching to the new CA", secret=self.name)


def _encoded(slot: tuple[str, str], pair: Pair | None) -> dict[str, str | None]:
    """As a merge patch of the Secret's data."""
    if pair is None:
        return dict.fromkeys(slot)
    return {
        slot[0]: base64.b64encode(pair.certificate).decode(),
        slot[1]: base64.b64encode(pair.key).decode(),
    }
