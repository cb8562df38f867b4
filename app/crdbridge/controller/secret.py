"""The Secret that holds the CAs. This is stored data: docs/formats.md describes it."""

import base64

from crdbridge import logs
from crdbridge.cluster import urls
from crdbridge.cluster.api_errors import ApiError
from crdbridge.cluster.client import Cluster
from crdbridge.controller.settings import Settings
from crdbridge.upgrade.member import LABEL
from crdbridge_certs.inspecting import authority
from crdbridge_certs.interfaces import Conflict, Keys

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
        data: dict[str, str | None] = dict.fromkeys(key for slot in _SLOTS for key in slot)
        for slot, pair in zip(_SLOTS, (keys.current, keys.next), strict=True):
            for key, pem in zip(slot, (pair.certificate, pair.key), strict=True) if pair else ():
                data[key] = base64.b64encode(pem).decode()
        metadata = {"name": self.name, "labels": self._labels, "resourceVersion": revision}
        secret = {"apiVersion": "v1", "kind": "Secret", "metadata": metadata}
        try:
            if revision:
                self._cluster.merge(self._path, secret | {"data": data}, timeout=10)
            else:
                filled = {key: value for key, value in data.items() if value}
                self._cluster.create_named(self._path, secret | {"data": filled}, timeout=10)
        except ApiError as error:
            if error.code == 409 or (error.code == 404 and revision):
                raise Conflict from None
            raise
        logs.info("publishing a new CA" if keys.next else "switching to the new CA", secret=self.name)
