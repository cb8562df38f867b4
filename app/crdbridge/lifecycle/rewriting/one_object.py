"""Writing one object again, without losing a concurrent write or its managedFields."""

import shlex
from dataclasses import dataclass
from typing import NamedTuple

from crdbridge.cluster import urls
from crdbridge.cluster.api_errors import (
    ApiError,
    ClusterError,
    Conflict,
    ConversionFailed,
    Forbidden,
    NotFound,
    Unauthorized,
)
from crdbridge.cluster.client import Cluster
from crdbridge.cluster.retrying import on_conflict
from crdbridge.lifecycle.rewriting.repair import Repair, Repairer, identity, merged
from crdbridge.safety.time_limit import in_time
from crdbridge.state.managed_fields import entries_of
from crdbridge_converters.crd import Crd
from crdbridge_converters.errors import CrdbridgeError
from crdbridge_converters.registry import Registry
from crdbridge_converters.values import Object, encode, name_of

_PATIENCE_SECONDS = 30


@dataclass(frozen=True)
class RewriteOptions:
    rate: float = 200
    """Objects a second, at most."""
    registry: Registry | None = None
    """Converters, which translate the paths in managedFields."""
    dry_run: bool = False
    shows_values: bool = True
    """What is reported goes only to someone who may read the objects."""


class WebhookFailed(CrdbridgeError):
    pass


class Refused(CrdbridgeError):
    """This object cannot be written, though others may be."""


class Rewritten(NamedTuple):
    repair: Repair
    has_new_generation: bool = False


class Rewriter:
    def __init__(
        self, cluster: Cluster, live: Crd, version: str, repairer: Repairer, options: RewriteOptions
    ) -> None:
        self._cluster, self._live, self._version, self._repairer = cluster, live, version, repairer
        self._dry_run, self._shows_values = options.dry_run, options.shows_values

    def rewrite(self, listed: Object) -> Rewritten:
        """Raises Refused, WebhookFailed, or an error that would fail every other object too."""
        obj = listed

        def attempt() -> Rewritten:
            nonlocal obj
            repair = in_time(obj, self._repairer.repair, obj)
            if repair.must_wait:
                return Rewritten(Repair([], deferred=True))
            if obj is not listed and not repair.changed:
                return Rewritten(repair)  # The other write has stored it anew.
            try:
                return self._write(obj, repair)
            except (Conflict, NotFound) as error:
                newer = self._cluster.get(self._path(obj))
                if newer is None:
                    return Rewritten(Repair([]))
                # An admission webhook can answer with these codes too.
                if newer["metadata"]["resourceVersion"] == obj["metadata"]["resourceVersion"]:
                    raise Refused(error.text(self._shows_values)) from None
                if isinstance(error, Conflict) and error.may_be_own_write:
                    self._expect_entries(obj, repair, newer)
                obj = newer
                raise Conflict(409, error.status) from None

        try:
            return on_conflict(self._cluster.clock, attempt)
        except ApiError as error:
            if isinstance(error, Unauthorized | ConversionFailed) or (
                isinstance(error, Forbidden) and error.by_rbac
            ):
                raise
            raise Refused(error.text(self._shows_values)) from None

    def _write(self, obj: Object, repair: Repair) -> Rewritten:
        reply = self._patch(obj, repair.entries, repair.changed)
        self._expect_entries(obj, repair, reply)
        return Rewritten(repair, reply["metadata"].get("generation") != obj["metadata"].get("generation"))

    def _expect_entries(self, obj: Object, repair: Repair, written: Object) -> None:
        """While the webhook fails, the apiserver erases managedFields and still answers 200."""
        if repair.entries and not entries_of(written):
            outcome = "Nothing was written" if self._dry_run else self._write_back(obj, repair, written)
            raise WebhookFailed(f"the apiserver erased the managedFields of {name_of(obj)}. {outcome}")

    def _write_back(self, obj: Object, repair: Repair, erased: Object) -> str:
        """Entries at other versions would be erased again for as long as the webhook fails."""
        clock = self._cluster.clock
        plain = self._repairer.needing_no_webhook(obj)
        deadline = clock.monotonic() + _PATIENCE_SECONDS
        while True:
            if self._restore(erased, repair.entries) or (
                plain.dropped <= repair.dropped and self._restore(erased, plain.entries)
            ):
                return "They have been written back"
            if clock.monotonic() > deadline:
                break
            clock.sleep(0.5)
        done = "only in part" if self._restore(erased, plain.entries) else "not"
        if not self._shows_values:  # The entries hold the keys of list items, and the members of sets.
            return f"They could {done} be written back, so each manager regains its fields by its next apply"
        kind = f"{self._live.plural}.{self._version}.{self._live.group}"
        place = ["--namespace", obj["metadata"]["namespace"]] if self._live.namespaced else []
        patch = encode({"metadata": {"managedFields": repair.entries}}).decode()
        command = ["kubectl", "patch", kind, obj["metadata"]["name"], *place, "--type=merge", "-p", patch]
        return f"They could {done} be written back. Once the webhook works, run: {shlex.join(command)}\n"

    def _restore(self, erased: Object, entries: list[Object]) -> bool:
        """Does the object have its entries again, or need them no longer?"""

        def attempt() -> bool:
            current = self._cluster.get(self._path(erased))
            if current is None or current["metadata"]["uid"] != erased["metadata"]["uid"]:
                return True
            # An apply meanwhile has given all that was there to a made-up manager.
            since = [each for each in entries_of(current) if each.get("manager") != "before-first-apply"]
            applied = {identity(each) for each in since if each.get("operation") == "Apply"}
            earlier = [each for each in entries if identity(each) not in applied]
            return bool(entries_of(self._patch(current, merged(earlier + since), changed=True)))

        try:
            return on_conflict(self._cluster.clock, attempt)
        except ClusterError:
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
