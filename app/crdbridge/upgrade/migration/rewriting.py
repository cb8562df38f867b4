"""Writing one object again, without losing a concurrent write or its managedFields."""

import shlex
import time
from contextlib import suppress

from crdbridge.cluster import urls
from crdbridge.cluster.api_errors import ApiError, ClusterError
from crdbridge.cluster.client import Cluster
from crdbridge.upgrade.migration.repair import Repair, Repairer, entries_of, identity, merged
from crdbridge_converters.crd import Crd
from crdbridge_converters.errors import CrdbridgeError
from crdbridge_converters.values import Object, encode, name_of

_CONFLICTS = 30
_PATIENCE_SECONDS = 30


class WebhookFailed(CrdbridgeError):
    pass


class Rewriter:
    def __init__(self, cluster: Cluster, live: Crd, version: str, repairer: Repairer, dry_run: bool) -> None:
        self._cluster, self._live, self._version, self._repairer = cluster, live, version, repairer
        self._dry_run = dry_run

    def rewrite(self, obj: Object) -> tuple[Repair, bool]:
        """What was repaired, and whether `generation` changed."""
        conflicts = 0
        while True:
            repair = self._repairer.repair(obj)
            if conflicts and not repair.changed:
                return repair, False  # The other write has stored it anew.
            try:
                reply = self._patch(obj, repair.entries, repair.changed)
            except ApiError as error:
                conflicts += 1
                if error.code not in (404, 409) or conflicts > _CONFLICTS:
                    raise
                newer = self._cluster.get(self._path(obj))
                if newer is None:
                    return Repair([]), False
                # An admission webhook can answer with these codes too.
                if newer["metadata"]["resourceVersion"] == obj["metadata"]["resourceVersion"]:
                    raise
                obj = newer
                continue
            if repair.entries and not entries_of(reply):
                outcome = "Nothing was written" if self._dry_run else self._write_back(obj, repair, reply)
                raise WebhookFailed(f"the apiserver erased the managedFields of {name_of(obj)}. {outcome}")
            return repair, reply["metadata"].get("generation") != obj["metadata"].get("generation")

    def _write_back(self, obj: Object, repair: Repair, erased: Object) -> str:
        """Entries at other versions would be erased again for as long as the webhook fails."""
        plain = self._repairer.needing_no_webhook(obj)
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while True:
            if self._restore(erased, repair.entries) or (
                plain.dropped <= repair.dropped and self._restore(erased, plain.entries)
            ):
                return "They have been written back"
            if time.monotonic() > deadline:
                break
            time.sleep(0.5)
        done = "only in part" if self._restore(erased, plain.entries) else "not"
        kind = f"{self._live.plural}.{self._version}.{self._live.group}"
        place = ["--namespace", obj["metadata"]["namespace"]] if self._live.namespaced else []
        patch = encode({"metadata": {"managedFields": repair.entries}}).decode()
        command = ["kubectl", "patch", kind, obj["metadata"]["name"], *place, "--type=merge", "-p", patch]
        return f"They could {done} be written back. Once the webhook works, run: {shlex.join(command)}\n"

    def _restore(self, erased: Object, entries: list[Object]) -> bool:
        for _ in range(_CONFLICTS):
            with suppress(ClusterError):
                current = self._cluster.get(self._path(erased))
                if current is None or current["metadata"]["uid"] != erased["metadata"]["uid"]:
                    return True
                # An apply meanwhile has given all that was there to a made-up manager.
                since = [each for each in entries_of(current) if each.get("manager") != "before-first-apply"]
                applied = {identity(each) for each in since if each.get("operation") == "Apply"}
                earlier = [each for each in entries if identity(each) not in applied]
                try:
                    return bool(entries_of(self._patch(current, merged(earlier + since), True)))
                except ApiError as error:
                    if error.code == 409:
                        continue
            break
        return False

    def _patch(self, obj: Object, entries: list[Object], changed: bool) -> Object:
        metadata = {"resourceVersion": obj["metadata"]["resourceVersion"]}
        if entries or changed:
            # The apiserver ignores an empty list, and takes one empty entry to mean none.
            metadata["managedFields"] = entries or [{}]
        dry_run = "All" if self._dry_run else None
        return self._cluster.merge(self._path(obj), {"metadata": metadata}, dryRun=dry_run)

    def _path(self, obj: Object) -> str:
        return urls.one_object(self._live, self._version, obj)
