"""What the parts of one replica share: the cluster, the Leases, and a watch of each CRD."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from crdbridge.cluster import urls
from crdbridge.cluster.api_errors import Forbidden
from crdbridge.cluster.client import Cluster
from crdbridge.cluster.mirror import Mirror
from crdbridge.controller.hold_reports import HoldReports
from crdbridge.controller.leases import Leases
from crdbridge.controller.settings import Settings
from crdbridge.lifecycle.release_file import ReleaseFile
from crdbridge.state.crd_state import State
from crdbridge.state.records import DETACHED, OWNER
from crdbridge.state.replicas import DRAINING
from crdbridge.webhook.catalog import Catalog
from crdbridge_converters.crd import Crd
from crdbridge_converters.pipeline import Pipeline
from crdbridge_converters.values import Object, dig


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
        self._compiled: object = None
        self._swapping = threading.Lock()
        self.name = name
        self.write_carry_format(1)  # Until the Leases have been read.
        self.registry = catalog.pipelines[name].registry
        self.file = ReleaseFile.of(self.registry.crd, settings.release)
        self.state = State(name)
        """Without the replicas."""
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

    def write_carry_format(self, newest: int) -> None:
        with self._swapping:
            self._catalog.pipelines[self.name].newest_format = newest

    def _swap_in(self, pipeline: Pipeline) -> None:
        with self._swapping:
            pipeline.newest_format = self._catalog.pipelines[self.name].newest_format
            self._catalog.pipelines[self.name] = pipeline

    def _follow(self, raw: Object | None) -> None:
        live = Crd(raw) if raw else None
        if live:
            self.saw_it_attached |= DETACHED not in live.annotations
            pending = self._is_pending(live)
            compiled = (dig(raw, "metadata", "uid"), dig(raw, "metadata", "generation"), pending)
            if compiled != self._compiled:
                self._swap_in(Pipeline(self.registry, live, pending))
                self._compiled = compiled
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

    def state_of(self, name: str) -> State:
        """As the watches have it."""
        return replace(self.crds[name].state, replicas=self.leases.watched())
