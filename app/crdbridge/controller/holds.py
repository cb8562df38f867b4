"""Saying why something is held back: in the log, in an Event and in a metric."""

import threading
import time
from collections import Counter
from datetime import UTC, datetime

from prometheus_client import CollectorRegistry, Gauge

from crdbridge import logs
from crdbridge.cluster import urls
from crdbridge.cluster.api_errors import ClusterError
from crdbridge.cluster.client import Cluster
from crdbridge.controller.settings import Settings
from crdbridge.upgrade.member import Hold
from crdbridge_converters.crd import KIND, V1

_REPEAT_SECONDS = 50 * 60
"""The apiserver forgets an Event after an hour."""
_EVENT_LENGTH = 1000


class Holds:
    def __init__(self, cluster: Cluster, settings: Settings, metrics: CollectorRegistry) -> None:
        self._cluster, self._settings = cluster, settings
        self._gauge = Gauge("crdbridge_held", "What is held back.", ("crd", "reason"), registry=metrics)
        self._held: dict[tuple[str, str], tuple[Hold, float]] = {}
        self._reasons: set[tuple[str, str]] = set()
        self._lock = threading.Lock()

    def set(self, crd: str, topic: str, hold: Hold | None) -> None:
        """Replaces what was last said on this topic."""
        with self._lock:
            before, said = self._held.pop((crd, topic), (None, 0.0))
            if hold and (hold != before or time.monotonic() - said > _REPEAT_SECONDS):
                self.warn(crd, hold, "held back")
                said = time.monotonic()
            if hold:
                self._held[crd, topic] = (hold, said)
            elif before:
                logs.info("no longer held back", crd=crd, reason=before.reason)
            active = Counter((name, held.reason) for (name, _), (held, _) in self._held.items())
            self._reasons |= active.keys()
            for labels in self._reasons:
                self._gauge.labels(*labels).set(labels in active)

    def warn(self, crd: str, hold: Hold, headline: str) -> None:
        logs.warning(headline, crd=crd, reason=hold.reason, detail=hold.message)
        threading.Thread(target=self._post, args=(crd, hold, headline), daemon=True).start()

    def _post(self, crd: str, hold: Hold, headline: str) -> None:
        now, namespace = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ"), self._settings.home
        event = {
            "metadata": {"generateName": f"{self._settings.name}-"},
            # An Event must be in its subject's namespace, and our role covers only our own.
            "involvedObject": {"apiVersion": V1, "kind": KIND, "name": crd, "namespace": namespace},
            "type": "Normal" if hold.reason == "rollout" else "Warning",
            "reason": headline.title().replace(" ", ""),
            "message": hold.message[:_EVENT_LENGTH],
            "source": {"component": "crdbridge", "host": self._settings.identity},
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": 1,
        }
        try:
            self._cluster.create(urls.core("events", namespace), event)
        except ClusterError as error:
            logs.warning("cannot record an Event", error=str(error))
