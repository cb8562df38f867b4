"""One of this replica's CRDs, as the cluster has it."""

from collections.abc import Callable

from crdbridge.cluster import urls
from crdbridge.cluster.client import Cluster
from crdbridge.cluster.mirror import Mirror
from crdbridge.controller.rollout import unapplied
from crdbridge.controller.settings import Settings
from crdbridge.upgrade.records import OWNER, digest_of
from crdbridge.webhook.catalog import Catalog
from crdbridge_converters.crd import Crd
from crdbridge_converters.pipeline import Pipeline
from crdbridge_converters.values import Object, dig


class Watched:
    """Keeps the catalog converting by the live schemas."""

    def __init__(
        self, name: str, catalog: Catalog, cluster: Cluster, settings: Settings, changed: Callable[[], None]
    ) -> None:
        self._catalog, self._settings, self._changed = catalog, settings, changed
        self.registry = catalog.pipelines[name].registry
        self.name, self.file = name, self.registry.crd
        self.digest = digest_of(self.file)
        self.live: Crd | None = None
        self.was_ours = False
        self._compiled: object = None
        self.mirror = Mirror.of_one(cluster, urls.crds(), name, self._follow)

    def _follow(self, raw: Object | None) -> None:
        live = Crd(raw) if raw else None
        if live:
            pending = self._is_pending(live)
            compiled = (dig(raw, "metadata", "uid"), dig(raw, "metadata", "generation"), pending)
            if compiled != self._compiled:
                self._catalog.pipelines[self.name] = Pipeline(self.registry, live, pending)
                self._compiled = compiled
        owner = live.annotations.get(OWNER) if live else ""
        self.was_ours = self.was_ours if owner is None else owner == self._settings.owner
        self.live = live
        self._changed()

    def _is_pending(self, live: Crd) -> bool:
        if not self._settings.attach:
            return unapplied(self.file, self.digest, self._settings.release, live) is not None
        return any(
            version.schema.raw != live.versions[name].schema.raw
            for name, version in self.file.versions.items()
            if name in live.versions
        )
