"""Whether every object can be read at every served version, and can still be applied."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice

from crdbridge.catalogue import Id, Severity
from crdbridge.cluster import urls
from crdbridge.doctor.checked_crd import CheckedCrd
from crdbridge.doctor.reader import Denied, Failure, KindReader, OutOfTime, Reader, UnreadableObject
from crdbridge.findings import Finding
from crdbridge.state import stanza, versions
from crdbridge.state.managed_fields import entries_of, is_of_a_migration, stale_versions, version_in
from crdbridge.state.replicas import LABEL, READY, replica_of
from crdbridge_converters.crd import Crd
from crdbridge_converters.errors import CrdbridgeError
from crdbridge_converters.schema.node import PRESERVE
from crdbridge_converters.values import Object, dig, name_of, show

_NAMED = 5
_MANAGERS_NAMED = 3
_HELM_RELEASE = "meta.helm.sh/release-name"
_REVISION = "deployment.kubernetes.io/revision"


class ObjectReads:
    def __init__(self, checked: CheckedCrd, has_replicas: bool) -> None:
        self._checked, self._kind = checked, KindReader(checked.reader, checked.crd)
        self._has_replicas = has_replicas
        self._reported: set[str] = set()
        self._rollback = _Rollback(self._kind, checked.reader, *checked.owner) if checked.owner else None
        self._older_than_release: list[tuple[str, UnreadableObject]] = []
        """Each with the version at which it fails."""
        self.converts = False
        """The apiserver was seen to get an answer from the webhook."""

    def check(self) -> Iterator[Finding]:
        crd = self._checked.crd
        reading = versions.for_reading(crd)
        if reading is None or not crd.established:
            yield self._not_probed("it serves no version" if reading is None else "it is not established")
            return
        first = self._kind.page(reading, 1, None)
        if isinstance(first, Failure) and first.is_outage:
            yield self._probe_failed(reading, first)
            return
        if not isinstance(first, Failure) and not first.get("items"):
            if crd.has_webhook:
                yield self._not_probed("it has no objects, so the apiserver has nothing to convert")
            return
        # Without a webhook, what reads at one version reads at all.
        others = [version for version in crd.served if crd.has_webhook and version != reading]
        key = None if isinstance(first, Failure) else name_of(first["items"][0])
        yield from self._scan(reading)
        if crd.has_webhook and not others and len(crd.versions) > 1:
            yield self._not_probed("it serves one version, so a read need not call the webhook")
        for version in others:
            # A list may come from the watch cache, but a get is converted there and then.
            failure = self._kind.read(version, key) if key else None
            self.converts |= bool(key) and failure is None
            if failure and failure.is_outage:
                yield self._probe_failed(version, failure)
            elif failure := self._kind.walk(version, lambda _: None) or failure:
                yield from self._explain(version, failure)
        if key and crd.has_webhook and (failure := self._kind.read(reading, key)) and failure.is_outage:
            self.converts = False
            yield self._probe_failed(reading, failure)

    def broken_by_release(self) -> Iterator[Finding]:
        """One finding for all that `check` left out because a rollback may mend them."""
        if not self._rollback or not self._older_than_release:
            return
        version, first = self._older_than_release[0]
        keys = ", ".join(dict.fromkeys(each.key for _, each in self._older_than_release))
        failing = ", ".join(dict.fromkeys(each for each, _ in self._older_than_release))
        message = (
            f"the running release cannot convert objects that were last written before it started, which "
            f"fails every list of the kind at {failing}. Roll it back. If the objects are at fault, mend "
            f"each instead, as in `{self._edit(first)}`. They include {keys}. "
            f"The cause: {first.failure.cause}"
        )
        fix = self._checked.shell(*self._rollback.command())
        yield self._checked.finding(Id.UNLISTABLE_OBJECT, message, fix, version=version, object=first.key)

    def _scan(self, version: str) -> Iterator[Finding]:
        """At the version that needs the webhook least. What is counted is reported even if time runs out."""
        stale: dict[str, _StaleEntries] = {}
        owned: list[str] = []

        def visit(obj: Object) -> None:
            _count_stale(obj, self._checked.crd, stale)
            if not owned and any(map(is_of_a_migration, entries_of(obj))):
                owned.append(name_of(obj))

        try:
            failure = self._kind.walk(version, visit)
        finally:
            for name in owned:
                message = "an earlier migration owns defaults that it filled in, so an apply of one conflicts"
                fix = self._checked.crdbridge("migrate")
                yield self._checked.finding(Id.MIGRATION_OWNS_FIELDS, message, fix, object=name)
            yield from (_stale_finding(self._checked, name, each) for name, each in stale.items())
        if failure:
            yield from self._explain(version, failure)

    def _explain(self, version: str, failure: Failure) -> Iterator[Finding]:
        """A list that failed is reported, even if the search for its cause is cut short."""
        if failure.removed_version in self._reported:
            return
        named: list[UnreadableObject] = []
        cut_short = None
        try:
            if not failure.is_outage:
                named.extend(islice(self._kind.unreadable_objects(version, failure), _NAMED))
        except (OutOfTime, Denied) as error:
            cut_short = error
        for key, own in [*((each.key, each.failure) for each in named), (None, failure)]:
            if (removed := own.removed_version) and removed not in self._reported:
                self._reported.add(removed)
                yield self._stranded(removed, key)
        blamed = [each for each in named if not each.failure.removed_version]
        for each in blamed:
            if self._rollback and each.readable_at and self._rollback.may_mend(each.key, each.readable_at):
                self._older_than_release.append((version, each))
            else:
                yield self._unlistable(version, each)
        if not blamed and not failure.removed_version:
            yield self._probe_failed(version, failure)
        if cut_short:
            raise cut_short

    def _not_probed(self, reason: str) -> Finding:
        checked = self._checked
        conditions = dig(checked.crd.raw, "status", "conditions") or ()
        unmet = [each.get("message", "") for each in conditions if each["status"] == "False"]
        message = ". ".join([f"not probed: {reason}", *(() if checked.crd.established else unmet)])
        return checked.finding(Id.NOT_PROBED, message, checked.crdbridge("doctor"))

    def _probe_failed(self, version: str, failure: Failure) -> Finding:
        checked, config = self._checked, stanza.client_config(self._checked.crd)
        webhook = f" through the webhook {stanza.target(config)}" if config else ""
        message = f"the apiserver cannot read the kind at {version}{webhook}: {failure.cause}"
        fix = checked.kubectl("describe")
        if service := config.get("service"):
            words = ["service", f"--namespace={service['namespace']}", service["name"]]
            fix = checked.shell("kubectl", "describe", *words)
        if config:
            message += ". Only a webhook converts it, so mend it or install it again"
        if config and not self._has_replicas:
            leaving = checked.leaving
            message += f". {leaving.advice}"
            # Another's Service may only be down for a while, and service-missing says when it has gone.
            if leaving.command and (checked.owner or not service):
                fix = leaving.command
        return checked.finding(Id.PROBE_FAILED, message, fix, version=version)

    def _stranded(self, version: str, key: str | None) -> Finding:
        checked = self._checked
        schema = {"openAPIV3Schema": {"type": "object", PRESERVE: True}}
        entry = {"name": version, "served": False, "storage": False, "schema": schema}
        message = (
            f"objects are stored at {version}, which the CRD no longer has, so they cannot be read and the "
            f"kind cannot be listed. Put {version} back, and then run `crdbridge retire`. If its fields "
            f"differed from {checked.crd.storage}'s, a webhook must convert it first, "
            "or a write will lose them"
        )
        fix = checked.patch([{"op": "add", "path": "/spec/versions/-", "value": entry}])
        return checked.finding(Id.STRANDED_OBJECTS, message, fix, version=version, object=key)

    def _edit(self, unreadable: UnreadableObject) -> str:
        crd = self._checked.crd
        namespace, _, name = unreadable.key.rpartition("/")
        words = [f"{crd.plural}.{unreadable.readable_at}.{crd.group}", name]
        if namespace:
            words.append(f"--namespace={namespace}")
        return self._checked.shell("kubectl", "edit", *words)

    def _unlistable(self, version: str, unreadable: UnreadableObject) -> Finding:
        checked, crd = self._checked, self._checked.crd
        message = f"this object fails every list of the kind at {version}: {unreadable.failure.cause}. "
        if unreadable.readable_at:
            fix = self._edit(unreadable)
            message += f"Mend it at {unreadable.readable_at}, or mend the converter"
        else:
            unserved = [index for index, name in enumerate(crd.versions) if name not in crd.served]
            patch = [{"op": "add", "path": f"/spec/versions/{n}/served", "value": True} for n in unserved]
            fix = checked.patch(patch) if patch else checked.crdbridge("doctor")
            message += "No served version can read it. Mend the converter"
            message += ", or serve the version that it is stored at and mend it there" if patch else ""
        return checked.finding(Id.UNLISTABLE_OBJECT, message, fix, version=version, object=unreadable.key)


@dataclass
class _StaleEntries:
    """The managedFields entries that name a version, counted so that memory does not grow with the kind."""

    first_object: str
    objects: int = 0
    managers: set[str] = field(default_factory=set)


def _count_stale(obj: Object, crd: Crd, by_version: dict[str, _StaleEntries]) -> None:
    for version in stale_versions(obj, crd):
        tally = by_version.setdefault(version, _StaleEntries(name_of(obj)))
        tally.objects += 1
        for entry in entries_of(obj):
            if version_in(entry) == version and len(tally.managers) < _MANAGERS_NAMED:
                tally.managers.add(entry.get("manager", ""))


def _stale_finding(checked: CheckedCrd, version: str, tally: _StaleEntries) -> Finding:
    severity: Severity = "error"
    harm = "which is gone, so every server-side apply of them fails"
    if version in checked.crd.versions:
        severity = "warning"
        harm = "which is not served. Once it is removed, every server-side apply of them will fail"
    message = (
        f"the managedFields of {tally.objects} object{'s' * (tally.objects != 1)} name {version}, {harm}. "
        f"Among the managers: {', '.join(map(show, sorted(tally.managers)))}. "
        "If fields have moved since, give migrate the converters with --app"
    )
    fix, first = checked.crdbridge("migrate"), tally.first_object
    return checked.finding(Id.STALE_MANAGED_FIELDS, message, fix, severity, version=version, object=first)


class _Rollback:
    """Tells objects that a release broke from those that were written broken, and how to roll it back.

    What cannot be read here only makes the advice less exact, and must not lose the finding.
    """

    def __init__(self, kind: KindReader, reader: Reader, namespace: str, name: str) -> None:
        self._kind, self._reader = kind, reader
        self._namespace, self._name = namespace, name

    def may_mend(self, key: str, version: str) -> bool:
        """Was the object last written before the running release started? It can be read at `version`."""
        with suppress(CrdbridgeError):
            if self._started and (obj := self._kind.get(version, key)):
                # The apiserver writes times in UTC and to the second, so they compare as text.
                times = [entry["time"] for entry in entries_of(obj) if entry.get("time")]
                is_older = all(
                    each < self._started for each in (obj["metadata"]["creationTimestamp"], *times)
                )
                return is_older and self._deployment_annotations.get(_REVISION) != "1"
        return False

    def command(self) -> tuple[str, ...]:
        if release := self._deployment_annotations.get(_HELM_RELEASE):
            return "helm", "rollback", release, f"--namespace={self._namespace}"
        return "kubectl", "rollout", "undo", f"deployment/{self._name}", f"--namespace={self._namespace}"

    @cached_property
    def _started(self) -> str | None:
        """When the first ready replica of the release that started last did so."""
        starts: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
        for lease in self._reader.live_leases(self._namespace):
            replica = replica_of(lease)
            if lease["metadata"]["labels"][LABEL] == self._name and replica.state == READY:
                starts[replica.release, replica.fingerprint].append(lease["metadata"]["creationTimestamp"])
        return max(map(min, starts.values()), default=None)

    @cached_property
    def _deployment_annotations(self) -> dict[str, str]:
        path = urls.grouped("apps/v1", "deployments", self._namespace, self._name)
        with suppress(CrdbridgeError):
            return dig(self._reader.get("deployments.apps", path), "metadata", "annotations") or {}
        return {}
