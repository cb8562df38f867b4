"""Carrying out a retirement. It starts from the CRD as it is, so one that was cut short can be run again."""

import time
from collections.abc import Callable, Iterable
from dataclasses import replace

from crdbridge.cluster import urls
from crdbridge.cluster.api_errors import ApiError
from crdbridge.cluster.client import Cluster
from crdbridge.findings import Finding, errors, waive
from crdbridge.upgrade import records
from crdbridge.upgrade.live import read_crd
from crdbridge.upgrade.member import CLOCK_SKEW, LABEL, READY, members_of, overdue
from crdbridge.upgrade.migration.pruning import would_be_pruned
from crdbridge.upgrade.migration.run import Observer, Options, migrate
from crdbridge.upgrade.probe import probe
from crdbridge.upgrade.retirement.carried import only_copies
from crdbridge.upgrade.retirement.dependents import dependents
from crdbridge.upgrade.retirement.plan import Step, patch_for, steps, storage_after
from crdbridge_converters.crd import Crd
from crdbridge_converters.errors import CrdbridgeError
from crdbridge_converters.values import show

_SERVING_SECONDS = 30
_REPLICAS_SECONDS = 600


class Retirement:
    def __init__(
        self,
        cluster: Cluster,
        name: str,
        version: str,
        options: Options,
        observer: Observer,
        show_findings: Callable[[list[Finding]], None],
    ) -> None:
        self._cluster, self._version, self._options, self._observer = cluster, version, options, observer
        self._show, self._shown = show_findings, set[tuple[str, str | None, str]]()
        self._live = read_crd(cluster, name)

    def run(self, asked_storage: str | None) -> str:
        """Returns what there is to say at the end."""
        live, version = self._live, self._version
        if version not in live.versions:
            retired = records.retired(live)
            if retired and version in retired.versions:
                return f"{version} of {live.name} is retired already"
            raise CrdbridgeError(
                f"{live.name} has {', '.join(live.versions)}, and no {show(version)}. "
                f"If managedFields still name it: crdbridge migrate {live.name}"
            )
        storage = storage_after(live, version, asked_storage)
        plan = {
            step: step.value.format(version=version, storage=storage)
            for step in steps(live, version, storage)
        }
        probe(self._cluster, live)
        self._judge(dependents(self._cluster, live, version, storage))
        self._judge(would_be_pruned(self._cluster, live, storage))
        if Step.SERVE not in plan:
            self._judge_carry(storage)
        if self._options.dry_run:
            return "\n".join(f"Would {text}" for text in plan.values())
        for number, (step, text) in enumerate(plan.items(), 1):
            self._observer.say(f"Step {number} of {len(plan)}: {text}")
            self._take(step, storage)
        advice = "" if records.RELEASE in live.annotations else ". Take it out of the CRD's manifest too"
        return f"Retired {version} of {live.name}{advice}"

    def _take(self, step: Step, storage: str) -> None:
        if step is Step.MIGRATE:
            self._migrate(self._options)
        elif step is Step.REPAIR:
            self._repair()
            self._judge_carry(storage)  # Its clients wrote until a moment ago.
        else:
            self._write(step, storage)
        if step is Step.SERVE:
            path = urls.objects(self._live, storage)
            self._until(
                lambda: self._cluster.get(path, limit=1), _SERVING_SECONDS, f"{storage} is not served"
            )
            self._judge_carry(storage)

    def _write(self, step: Step, storage: str) -> None:
        while True:
            before, live = self._live, read_crd(self._cluster, self._live.name)
            if live.spec["versions"] != before.spec["versions"]:
                raise CrdbridgeError(
                    f"something else has changed the versions of {live.name}. Run this again"
                )
            try:
                patch = patch_for(step, live, self._version, storage)
                self._live = Crd(self._cluster.merge(urls.crds(live.name), patch))
            except ApiError as error:
                if error.code != 409:
                    raise
            else:
                return

    def _migrate(self, options: Options) -> int:
        outcome = migrate(self._cluster, self._live.name, options, self._observer)
        self._judge(outcome.findings)
        return outcome.deferred

    def _repair(self) -> None:
        """Replicas have the converters that we may lack."""
        name, helped = self._live.name, not self._options.registry and self._replicas_migrate()
        if self._migrate(replace(self._options, may_drop=not helped)):
            self._observer.say("Waiting for the replicas, whose converters can translate the rest")
            self._until(
                lambda: self._version not in records.in_use(read_crd(self._cluster, name)),
                _REPLICAS_SECONDS,
                f"the replicas have not cleaned {self._version}. See their log, or give --app",
            )

    def _replicas_migrate(self) -> bool:
        namespace, _, name = self._live.annotations.get(records.OWNER, "").partition("/")
        try:
            leases = (
                list(self._cluster.items(urls.leases(namespace), labelSelector=f"{LABEL}={name}"))
                if name
                else []
            )
        except ApiError:
            return False
        fresh = [lease for lease in leases if overdue(lease, time.time()) < CLOCK_SKEW]
        return any(
            member.migrates and member.state == READY and self._version in member.versions(self._live.name)
            for member in members_of(fresh).values()
        )

    def _until(self, condition: Callable[[], object], seconds: float, otherwise: str) -> None:
        deadline = time.monotonic() + seconds
        while not condition():
            if time.monotonic() > deadline:
                raise CrdbridgeError(otherwise)
            time.sleep(0.5)

    def _judge_carry(self, storage: str) -> None:
        objects = self._cluster.items(urls.objects(self._live, storage))
        self._judge(only_copies(self._live, self._version, objects))

    def _judge(self, found: Iterable[Finding]) -> None:
        findings = waive(found, self._options.allow, self._live)
        fresh = {(each.id, each.path, each.message + str(each.object)): each for each in findings}
        self._show([each for key, each in fresh.items() if key not in self._shown])
        self._shown |= fresh.keys()
        if errors(findings):
            raise CrdbridgeError(f"{self._version} stays in {self._live.name}, for the errors above")
