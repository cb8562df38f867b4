"""Which of an object's managedFields entries move to the storage version, and what they become."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

from crdbridge.lifecycle.rewriting.fieldsets import Field, as_path, parse, serialise
from crdbridge.lifecycle.rewriting.translation import Translator
from crdbridge.state.managed_fields import entries_of, is_stale, version_in
from crdbridge_converters.crd import Crd, in_version_order
from crdbridge_converters.pipeline import Pipeline
from crdbridge_converters.values import Object


@dataclass
class Repair:
    entries: list[Object]
    changed: bool = False
    deferred: bool = False
    """An entry that must move has not, since that would drop something."""
    must_wait: bool = False
    """The object is not to be written: with the webhook gone, that would erase its entries."""
    dropped: set[tuple[str, str, str]] = field(default_factory=set)
    """The version, the manager and the path of what loses its owner."""


def identity(entry: Object) -> tuple[object, ...]:
    """The apiserver keeps one Apply entry for a manager, and an Update entry for each version."""
    version = entry.get("apiVersion") if entry.get("operation") == "Update" else None
    return entry.get("manager"), entry.get("operation"), entry.get("subresource"), version


def merged(entries: Iterable[Object]) -> list[Object]:
    found: dict[tuple[object, ...], Object] = {}
    for entry in entries:
        if earlier := found.get(identity(entry)):
            latest = max(earlier, entry, key=lambda each: each.get("time") or "")
            entry = latest | {"fieldsV1": serialise(_fields(earlier) | _fields(entry))}
        found[identity(entry)] = entry
    return [entry for entry in found.values() if entry.get("fieldsV1")]


def _fields(entry: Object) -> set[Field]:
    return set(parse(entry.get("fieldsV1") or {}))


class Repairer:
    """For objects that were read at `version`. Unless `may_drop`, an entry moves whole or not at all."""

    def __init__(
        self,
        live: Crd,
        version: str,
        pipeline: Pipeline | None,
        may_drop: bool = True,
        without_webhook: bool = False,
    ) -> None:
        self._without_webhook = without_webhook
        self._live, self._version, self._pipeline, self._may_drop = live, version, pipeline, may_drop
        order = in_version_order(live.versions)
        self._outgoing = {*order[: order.index(live.storage)], *live.stored_versions} - {live.storage}
        """Likely to go. Their clients may still write, so until then an entry moves only if that is free."""

    def repair(self, obj: Object) -> Repair:
        if self._without_webhook:
            repair = self._move(obj, (), (), self._may_drop)
            repair.must_wait = repair.deferred
            return repair
        may_stay = {version_in(entry) for entry in entries_of(obj) if not is_stale(entry, self._live)}
        return self._move(obj, may_stay, may_stay - self._outgoing, self._may_drop)

    def needing_no_webhook(self, obj: Object) -> Repair:
        """Every entry at the object's own version."""
        return self._move(obj, (), (), may_drop=True)

    def _move(self, obj: Object, may_stay: Collection[str], stay: Collection[str], may_drop: bool) -> Repair:
        repair = Repair(list(entries_of(obj)))
        versions = [version_in(entry) for entry in repair.entries]
        moving = [index for index, name in enumerate(versions) if name != self._version and name not in stay]
        if not moving:
            return repair
        sets = [(name, _fields(entry)) for name, entry in zip(versions, repair.entries, strict=True)]
        claimed = {field for name, fields in sets if name == self._version for field in fields}
        others = [index for index, name in enumerate(versions) if name != self._version]
        schema = self._live.versions[self._version].schema
        translator = Translator(obj, self._version, schema, self._pipeline, claimed)
        translated = dict(zip(others, translator.translate([sets[index] for index in others]), strict=True))
        for index in moving:
            entry, result = repair.entries[index], translated[index]
            if versions[index] in may_stay and not result.is_exact:
                continue
            if result.dropped and not may_drop:
                repair.deferred = True
                continue
            repair.changed = True
            repair.dropped |= {
                (versions[index], entry.get("manager", ""), as_path(f)) for f in result.dropped
            }
            repair.entries[index] = entry | {
                "apiVersion": obj["apiVersion"],
                "fieldsV1": serialise(result.owned),
            }
        repair.entries = merged(repair.entries)
        return repair
