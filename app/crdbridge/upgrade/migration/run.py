"""One migration: wait, rewrite every object, and record on the CRD that it was done."""

import time
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Protocol

from crdbridge.cluster import urls
from crdbridge.cluster.api_errors import ApiError
from crdbridge.cluster.client import Cluster
from crdbridge.findings import Finding, errors, waive
from crdbridge.upgrade import records
from crdbridge.upgrade.live import read_crd, reading_version
from crdbridge.upgrade.migration.pruning import would_be_pruned
from crdbridge.upgrade.migration.repair import Repairer
from crdbridge.upgrade.migration.rewriting import Rewriter, WebhookFailed
from crdbridge.upgrade.probe import ProbeFailed, probe
from crdbridge_converters.crd import Crd
from crdbridge_converters.errors import CrdbridgeError
from crdbridge_converters.pipeline import Pipeline
from crdbridge_converters.registry import Registry
from crdbridge_converters.values import Object, dig, name_of

_PAGE = 100
_RESTARTS = 3


class Observer(Protocol):
    def say(self, message: str) -> None: ...
    def advance(self, done: int, total: int) -> None: ...
    def wait(self, seconds: float) -> None: ...


@dataclass(frozen=True)
class Options:
    settle: float
    rate: float
    """Objects a second, at most."""
    registry: Registry | None = None
    allow: Collection[str] = ()
    dry_run: bool = False
    may_drop: bool = True
    """Leave a field without its owner, where nothing translates its path."""


@dataclass
class Outcome:
    objects: int = 0
    repaired: int = 0
    regenerated: int = 0
    """Those whose `generation` changed."""
    deferred: int = 0
    findings: list[Finding] = field(default_factory=list)


class _Changed(CrdbridgeError):
    pass


def idle_versions(live: Crd) -> list[str]:
    return [name for name in live.versions if name != live.storage and name not in live.served]


def is_due(live: Crd) -> bool:
    stale = set(live.stored_versions) - {live.storage}
    return bool(stale or set(idle_versions(live)) & set(records.in_use(live)))


def migrate(cluster: Cluster, name: str, options: Options, observer: Observer) -> Outcome:
    restarts = 0
    while True:
        try:
            return _Migration(cluster, read_crd(cluster, name), options, observer).run()
        except _Changed as error:
            restarts += 1
            if restarts > _RESTARTS:
                raise
            observer.say(f"{error}, so it starts again")
        except (ProbeFailed, WebhookFailed) as error:
            raise CrdbridgeError(
                f"conversion fails, so the migration of {name} has stopped and storedVersions is as it was. "
                f"Run `crdbridge doctor {name}`, mend the webhook, and migrate again. The cause: {error}"
            ) from None


class _Migration:
    def __init__(self, cluster: Cluster, live: Crd, options: Options, observer: Observer) -> None:
        self._cluster, self._live, self._options, self._observer = cluster, live, options, observer
        self._outcome = Outcome()
        self._dropped: Counter[tuple[str, str, str]] = Counter()

    def run(self) -> Outcome:
        live, options, outcome = self._live, self._options, self._outcome
        version = reading_version(live)
        if version is None:
            raise CrdbridgeError(f"{live.name} serves no version, so its objects cannot be rewritten")
        probe(self._cluster, live)
        if is_due(live) and not options.dry_run and options.settle:
            self._observer.say(f"Waiting {options.settle:g}s for writes that are under way")
            self._observer.wait(options.settle)
        outcome.findings += waive(would_be_pruned(self._cluster, live, live.storage), options.allow, live)
        if errors(outcome.findings):
            return outcome
        try:
            self._rewrite_all(version)
        except ApiError as error:
            raise WebhookFailed(str(error)) if error.code == 500 else error from None
        outcome.findings += [self._unowned(*key, count) for key, count in sorted(self._dropped.items())]
        if not errors(outcome.findings) and not options.dry_run:
            self._record()
        return outcome

    def _rewrite_all(self, version: str) -> None:
        live, options, outcome = self._live, self._options, self._outcome
        pipeline = Pipeline(options.registry, live) if options.registry else None
        repairer = Repairer(live, version, pipeline, options.may_drop)
        rewriter = Rewriter(self._cluster, live, version, repairer, options.dry_run)
        path = urls.objects(live, version)
        first = self._cluster.request("GET", path, limit=1)
        total = len(first["items"]) + (dig(first, "metadata", "remainingItemCount") or 0)
        due = 0.0
        for obj in self._cluster.items(path, _PAGE):
            if outcome.objects % _PAGE == 0:
                self._follow_crd()
            self._observer.wait(max(0, due - time.monotonic()))
            due = time.monotonic() + 1 / options.rate
            self._rewrite(rewriter, obj)
            outcome.objects += 1
            self._observer.advance(outcome.objects, max(total, outcome.objects))

    def _rewrite(self, rewriter: Rewriter, obj: Object) -> None:
        outcome = self._outcome
        try:
            repair, regenerated = rewriter.rewrite(obj)
        except ApiError as error:
            # These would fail every other object in the same way.
            if error.code == 401 or "conversion webhook" in error.message or "cannot patch" in error.message:
                raise
            failure = {"object": name_of(obj), "message": str(error), "fix": "mend that, and migrate again"}
            outcome.findings.append(
                Finding(id="rewrite-failed", severity="error", crd=self._live.name, **failure)
            )
            return
        outcome.repaired += repair.changed
        outcome.deferred += repair.deferred
        outcome.regenerated += regenerated
        self._dropped.update(repair.dropped)

    def _unowned(self, version: str, manager: str, path: str, count: int) -> Finding:
        return Finding(
            id="ownership-dropped",
            severity="warning",
            crd=self._live.name,
            version=version,
            path=path,
            message=f"no converter says where this went, so {manager} loses it (objects: {count})",
            fix=f"--app with converters for {version} keeps ownership; afterwards, {manager} can apply again",
        )

    def _follow_crd(self) -> None:
        """One write is harmless if it left the versions alone. Two may have gone there and back."""
        before, now = self._live, read_crd(self._cluster, self._live.name)
        writes = now.raw["metadata"]["generation"] - before.raw["metadata"]["generation"]
        if writes > 1 or _outline(before) != _outline(now):
            raise _Changed(f"{now.name} changed during the migration")
        self._live = now

    def _record(self) -> None:
        while True:
            self._follow_crd()
            live = self._live
            revision = {"resourceVersion": live.revision}
            cleaned = ",".join(idle_versions(live))
            try:
                if live.stored_versions != [live.storage]:
                    patch: Object = {"metadata": revision, "status": {"storedVersions": [live.storage]}}
                    self._cluster.merge(f"{urls.crds(live.name)}/status", patch)
                elif not self._outcome.deferred and cleaned != live.annotations.get(records.CLEANED, ""):
                    patch = {"metadata": revision | {"annotations": {records.CLEANED: cleaned or None}}}
                    self._cluster.merge(urls.crds(live.name), patch)
                else:
                    return
            except ApiError as error:
                if error.code != 409:
                    raise


def _outline(crd: Crd) -> object:
    return crd.raw["metadata"]["uid"], crd.spec["versions"], crd.has_webhook
