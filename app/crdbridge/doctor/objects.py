"""Whether every object can be read at every served version."""

from collections.abc import Iterator
from itertools import islice

from crdbridge.doctor.case import Case, as_json
from crdbridge.doctor.culprits import Culprit, culprits
from crdbridge.doctor.listing import Failure, Kind
from crdbridge.doctor.ownership import StaleOwnership
from crdbridge.doctor.reader import Forbidden, OutOfTime, Reader
from crdbridge.findings import Finding
from crdbridge.upgrade import stanza
from crdbridge.upgrade.live import reading_version
from crdbridge_converters.schema.node import PRESERVE
from crdbridge_converters.values import dig, name_of

_NAMED = 5


class Objects:
    def __init__(self, case: Case, reader: Reader) -> None:
        self._case, self._kind = case, Kind(reader, case.crd)
        self._reported: set[str] = set()
        self.converts = False
        """The apiserver was seen to get an answer from the webhook."""

    def check(self) -> Iterator[Finding]:
        crd = self._case.crd
        reading = reading_version(crd)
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

    def _scan(self, version: str) -> Iterator[Finding]:
        stale = StaleOwnership(self._case)
        try:
            failure = self._kind.walk(version, stale.count)
        except OutOfTime:
            yield from stale.findings()
            raise
        yield from stale.findings()
        if failure:
            yield from self._explain(version, failure)

    def _explain(self, version: str, failure: Failure) -> Iterator[Finding]:
        """A list that failed is reported, even if the search for its cause is cut short."""
        if failure.removed_version in self._reported:
            return
        named: list[Culprit] = []
        cut_short = None
        try:
            if not failure.is_outage:
                named.extend(islice(culprits(self._kind, version, failure), _NAMED))
        except (OutOfTime, Forbidden) as error:
            cut_short = error
        for key, own in [*((each.key, each.failure) for each in named), (None, failure)]:
            if (removed := own.removed_version) and removed not in self._reported:
                self._reported.add(removed)
                yield self._stranded(removed, key)
        blamed = [each for each in named if not each.failure.removed_version]
        yield from (self._unlistable(version, each) for each in blamed)
        if not blamed and not failure.removed_version:
            yield self._probe_failed(version, failure)
        if cut_short:
            raise cut_short

    def _not_probed(self, reason: str) -> Finding:
        case = self._case
        conditions = dig(case.crd.raw, "status", "conditions") or ()
        unmet = [each.get("message", "") for each in conditions if each["status"] == "False"]
        message = ". ".join([f"not probed: {reason}", *(() if case.crd.established else unmet)])
        return case.finding("not-probed", "info", message, case.crdbridge("doctor"))

    def _probe_failed(self, version: str, failure: Failure) -> Finding:
        case, config = self._case, stanza.client_config(self._case.crd)
        webhook = f" through the webhook {stanza.target(config)}" if config else ""
        message = f"the apiserver cannot read the kind at {version}{webhook}: {failure.cause}"
        if service := config.get("service"):
            words = ["service", f"--namespace={service['namespace']}", service["name"]]
            fix = case.shell("kubectl", "describe", *words)
        elif config:
            message += ". Mend the webhook or, if it is gone for good, detach it"
            fix = case.crdbridge("detach")
        else:
            fix = case.kubectl("describe")
        return case.finding("probe-failed", "error", message, fix, version=version)

    def _stranded(self, version: str, key: str | None) -> Finding:
        case = self._case
        schema = {"openAPIV3Schema": {"type": "object", PRESERVE: True}}
        entry = {"name": version, "served": False, "storage": False, "schema": schema}
        patch = [{"op": "add", "path": "/spec/versions/-", "value": entry}]
        message = (
            f"objects are stored at {version}, which the CRD no longer has, so they cannot be read and the "
            f"kind cannot be listed. Put {version} back, and then run `crdbridge retire`. If its fields "
            f"differed from {case.crd.storage}'s, a webhook must convert it first, or a write will lose them"
        )
        fix = case.kubectl("patch", "--type=json", "--patch", as_json(patch))
        return case.finding("stranded-objects", "error", message, fix, version=version, object=key)

    def _unlistable(self, version: str, culprit: Culprit) -> Finding:
        case, crd = self._case, self._case.crd
        message = f"this object fails every list of the kind at {version}: {culprit.failure.cause}. "
        if culprit.readable_at:
            namespace, _, name = culprit.key.rpartition("/")
            words = [f"{crd.plural}.{culprit.readable_at}.{crd.group}", name]
            fix = case.shell("kubectl", "edit", *words, *([f"--namespace={namespace}"] if namespace else []))
            message += f"Mend it at {culprit.readable_at}, or mend the converter"
        else:
            unserved = [index for index, name in enumerate(crd.versions) if name not in crd.served]
            patch = [{"op": "add", "path": f"/spec/versions/{n}/served", "value": True} for n in unserved]
            serve = case.kubectl("patch", "--type=json", "--patch", as_json(patch))
            fix = serve if patch else case.crdbridge("doctor")
            message += "No served version can read it. Mend the converter"
            message += ", or serve the version that it is stored at and mend it there" if patch else ""
        return case.finding("unlistable-object", "error", message, fix, version=version, object=culprit.key)
