"""What the parts of one replica share: the cluster, the Leases, its holds, and a watch of each CRD."""

import asyncio
import queue
import threading
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial

from prometheus_client import CollectorRegistry, Gauge

from crdbridge import logs
from crdbridge.cluster import urls
from crdbridge.cluster.api_errors import ClusterError, Forbidden
from crdbridge.cluster.client import Cluster
from crdbridge.cluster.mirror import Mirror
from crdbridge.controller.leases import Leases
from crdbridge.controller.settings import Settings
from crdbridge.lifecycle.crd_bodies import ReleaseFile
from crdbridge.lifecycle.pruning_notice import as_noticed
from crdbridge.state.crd_state import State
from crdbridge.state.holds import Hold, Reason
from crdbridge.state.records import DETACHED, OWNER, pruning
from crdbridge.state.replicas import DRAINING, common_carry_format
from crdbridge.webhook.catalog import Catalog
from crdbridge_converters.crd import KIND, V1, Crd
from crdbridge_converters.pipeline import Pipeline
from crdbridge_converters.values import Object, dig

_REPEAT_SECONDS = 50 * 60
"""The apiserver forgets an Event after an hour."""
_CARRY_FORMAT = threading.Lock()
"""Held to choose the format that pipelines write, and to replace a pipeline."""
_EVENT_LENGTH = 1000
_LEASE_LENGTH = 2000
_TOPICS = ("views", "rollout", "cluster", "stanza", "readiness", "migration", "admission", "observed")
"""A Lease has one hold for each CRD: that of the first of these topics to have one."""


class HoldReports:
    """Says why something is held back: in the log, in an Event, in a metric and in the Lease."""

    def __init__(
        self, cluster: Cluster, settings: Settings, leases: Leases, metrics: CollectorRegistry
    ) -> None:
        self._cluster, self._settings, self._leases = cluster, settings, leases
        self._gauge = Gauge("crdbridge_held", "What is held back.", ("crd", "reason"), registry=metrics)
        self._holds: dict[str, dict[str, Hold]] = {}
        """By CRD and topic."""
        self._said_at: dict[tuple[str, str], float] = {}
        self._lock = threading.Lock()
        self._events: queue.SimpleQueue[Object] = queue.SimpleQueue()
        threading.Thread(target=self._send_events, name="events", daemon=True).start()

    def get(self, crd: str, topic: str) -> Hold | None:
        return self._holds.get(crd, {}).get(topic)

    def set(self, crd: str, topic: str, hold: Hold | None) -> None:
        """Replaces what was last said on this topic."""
        with self._lock:
            holds, now = self._holds.setdefault(crd, {}), self._cluster.clock.monotonic()
            before = holds.get(topic)
            if hold and (hold != before or now - self._said_at[crd, topic] > _REPEAT_SECONDS):
                holds[topic], self._said_at[crd, topic] = hold, now
                logs.warning("held back", crd=crd, reason=hold.reason, detail=hold.message)
                self.post_event(crd, "HeldBack", hold.message, is_routine=hold.reason == Reason.ROLLOUT)
            elif before and not hold:
                del holds[topic]
                logs.info("no longer held back", crd=crd, reason=before.reason)
            for reason in {each.reason for each in (before, hold) if each}:
                self._gauge.labels(crd, reason).set(any(each.reason == reason for each in holds.values()))
            first = next((holds[each] for each in _TOPICS if each in holds), None)
            # A stall may be for a CRD that this replica lacks. The Lease's `stalled` has that.
            if crd in self._leases.me.crds:
                self._leases.report(crd, held=first and Hold(first.reason, first.message[:_LEASE_LENGTH]))

    def post_event(self, crd: str, reason: str, message: str, *, is_routine: bool = False) -> None:
        now = datetime.fromtimestamp(self._cluster.clock.time(), UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        event = {
            "metadata": {"generateName": f"{self._settings.name}-"},
            # An Event must be in its subject's namespace, and our role covers only our own.
            "involvedObject": {"apiVersion": V1, "kind": KIND, "name": crd, "namespace": self._settings.home},
            "type": "Normal" if is_routine else "Warning",
            "reason": reason,
            "message": message[:_EVENT_LENGTH],
            "source": {"component": "crdbridge", "host": self._settings.identity},
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": 1,
        }
        self._events.put(event)

    def _send_events(self) -> None:
        while True:
            event = self._events.get()
            try:
                self._cluster.create(urls.core("events", self._settings.home), event, timeout=10)
            except ClusterError as error:
                logs.warning("cannot record an Event", error=error.without_values())


class WatchedCrd:
    """One of this replica's CRDs, as the cluster has it. It keeps the catalog on the live schemas."""

    def __init__(
        self,
        name: str,
        catalog: Catalog,
        cluster: Cluster,
        settings: Settings,
        changed: Callable[[str], None],
    ) -> None:
        self._catalog, self._clock, self._installation = catalog, cluster.clock, settings.installation
        self._changed = partial(changed, name)
        self._address = settings.address.client_config if settings.address else {}
        self._compiled: object = None
        self.name = name
        catalog.pipelines[name].newest_format = 1  # Until the Leases have been read.
        self.registry = catalog.pipelines[name].registry
        self.file = ReleaseFile.of(self.registry, settings.release)
        self.state = State(name)
        """Without the replicas."""
        self.noticed = 0.0
        """The `until` of the notice of pruning that the pipeline goes by."""
        self.was_ours = False
        self.saw_it_attached = False
        self.mirror = Mirror.of_one(cluster, urls.crds(), name, self._follow, troubled=self._changed)

    @property
    def live(self) -> Crd | None:
        return self.state.crd

    @property
    def denial(self) -> Forbidden | None:
        """Our role does not let us read this CRD. That is no trouble for the others."""
        trouble = self.mirror.trouble
        return trouble if isinstance(trouble, Forbidden) else None

    @property
    def pipeline(self) -> Pipeline:
        return self._catalog.pipelines[self.name]

    def as_recorded(self, live: Crd) -> Crd:
        return self._installation.as_recorded(live, self._address)

    def _follow(self, raw: Object | None) -> None:
        live = self.as_recorded(Crd(raw)) if raw else None
        if live:
            self.saw_it_attached |= DETACHED not in live.annotations
            pending, notice = self._is_pending(live), pruning(live, self._clock.time())
            compiled = (dig(raw, "metadata", "uid"), dig(raw, "metadata", "generation"), pending, notice)
            if compiled != self._compiled:
                pipeline = Pipeline(self.registry, as_noticed(live, notice) if notice else live, pending)
                with _CARRY_FORMAT:
                    pipeline.newest_format = self.pipeline.newest_format
                    self._catalog.pipelines[self.name] = pipeline
                self._compiled, self.noticed = compiled, notice.until if notice else 0
                if notice:  # No event marks its end.
                    left = notice.until - self._clock.time() + 1
                    asyncio.get_running_loop().call_later(
                        left, lambda: self._follow(self.live.raw if self.live else None)
                    )
        owner = live.annotations.get(OWNER) if live else ""
        if owner is not None:
            self.was_ours = owner == self._installation.owner
        self.state = self.state.followed_by(live, self._clock.monotonic())
        self._changed()

    def _is_pending(self, live: Crd) -> bool:
        """May our file's schemas replace the live ones at any moment?"""
        if not self._installation.attach:
            return self.file.unapplied(live) is not None
        return any(
            version.schema.raw != live.versions[name].schema.raw
            for name, version in self.file.crd.versions.items()
            if name in live.versions
        )


@dataclass(frozen=True)
class Context:
    cluster: Cluster
    settings: Settings
    leases: Leases
    holds: HoldReports
    crds: dict[str, WatchedCrd]

    @property
    def is_draining(self) -> bool:
        return self.leases.me.state == DRAINING

    def live_crds(self) -> dict[str, Crd]:
        return {name: watched.live for name, watched in self.crds.items() if watched.live}

    def choose_carry_format(self) -> None:
        """From any thread."""
        with _CARRY_FORMAT:
            if not self.leases.mirror.trouble:
                newest = common_carry_format(self.leases.watched())
                for watched in self.crds.values():
                    watched.pipeline.newest_format = newest

    def state_of(self, name: str) -> State:
        """As the watches have it."""
        return replace(self.crds[name].state, replicas=self.leases.watched())
