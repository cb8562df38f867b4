"""The managedFields of a write. The apiserver works them out before admission, from what the client sent."""

from collections.abc import Set
from functools import cache
from typing import Any, NamedTuple

from crdbridge.state.managed_fields import entries_of, identity_of, version_in, without_entries
from crdbridge_converters.carry.entry import entries_in
from crdbridge_converters.errors import ConversionError
from crdbridge_converters.pipeline import Pipeline
from crdbridge_converters.schema.node import LIST_TYPE
from crdbridge_converters.schema.validation import keyword_violations
from crdbridge_converters.values import Object, canonical, clone, decode, dig, same

_ERASED = (
    "this write would erase managedFields, as happens while the conversion webhook does not answer. "
    "Try again. To reset managedFields, do so in a write that changes nothing else"
)
_UNCLEAR = (
    "cannot tell whether this write is an empty apply, which gives up its manager's carried values, or an "
    "update that drops their annotations. Make it at {}"
)


class _Values(NamedTuple):
    """One place of the object, at one version. None where there is nothing."""

    old: Any
    sent: Any
    final: Any


class Owners:
    def __init__(self, pipeline: Pipeline, old: Object, sent: Object) -> None:
        self._pipeline, self._old, self._sent = pipeline, old, sent
        self._old_at = cache(lambda version: self._convert(old, version))
        self._sent_at = cache(lambda version: self._convert(sent, version))

    def given_up_by_apply(self, manager: str, subresource: str | None, missing: Set[str]) -> Set[str]:
        """The missing annotations that an apply has removed. Raises ConversionError.

        Admission gets an apply as an update, and a manager may make both, so only its entries tell.
        """
        before, after = (_by_identity(each) for each in (self._old, self._sent))
        api_version = self._sent["apiVersion"]
        as_apply, as_update = (
            (manager, "Apply", subresource, None),
            (manager, "Update", subresource, api_version),
        )
        if not before:
            # Kubernetes 1.21 takes them off the old object before admission.
            is_apply = dig(after.get(as_apply), "apiVersion") == api_version and as_update not in after
            return missing if is_apply else set()
        applied = before.pop(as_apply, None)
        has_updated = as_update in after and dig(before.get(as_update), "time") != after[as_update].get(
            "time"
        )
        if not (missing and applied) or has_updated:
            return set()
        if applied["apiVersion"] == api_version:
            owned = dig(applied, "fieldsV1", "f:metadata", "f:annotations") or {}
            return {key for key in missing if f"f:{key}" in owned}
        if as_apply in after:
            return missing if after[as_apply]["apiVersion"] == api_version else set()
        # An empty apply leaves no entry, and takes nothing from other managers.
        if before != after:
            return set()
        part = subresource or "spec"
        if not entries_in(self._sent) and same(self._old.get(part), self._sent.get(part)):
            raise ConversionError.plain(_UNCLEAR.format(version_in(applied)))
        return missing

    def after(self, final: Object, may_reset: bool) -> list[Object]:
        """As if the client had sent `final`. Raises ConversionError."""
        before, after = (_by_identity(each) for each in (self._old, self._sent))
        if not after and any(entry["apiVersion"] != final["apiVersion"] for entry in before.values()):
            if not self._could_be_tracked():
                return entries_of(self._old)
            if any(map(self._still_owns, filter(self._is_known, before.values()))):
                # A reset looks just like a failed conversion.
                if not may_reset or _is_edit(self._old, final):
                    raise ConversionError.plain(_ERASED)
                return []
        if final == self._sent:
            return entries_of(self._sent)
        final_at = cache(lambda version: self._convert(final, version))
        entries = []
        for identity, entry in (before | after).items():
            tree, version = dig(after.get(identity), "fieldsV1"), version_in(entry)
            if self._is_known(entry):
                earlier = before.get(identity, {})
                old_tree = earlier["fieldsV1"] if version_in(earlier) == version else None
                old = self._old_at(version) if before else None
                tree = _owned(old_tree, tree, _Values(old, self._sent_at(version), final_at(version)))
            if tree:
                entries.append(entry | {"fieldsV1": tree})
        return entries

    def _could_be_tracked(self) -> bool:
        """If not, that is why the entries are gone. This write mends the object, or validation refuses it."""
        schema = self._pipeline.schemas[version_in(self._sent)]
        found = keyword_violations(schema, self._old) + keyword_violations(schema, self._sent)
        try:
            for entry in filter(self._is_known, entries_of(self._old)):
                self._old_at(version_in(entry))
        except ConversionError:
            return False
        return not any(each.keyword in ("type", "required", LIST_TYPE) for each in found)

    def _still_owns(self, entry: Object) -> bool:
        version = version_in(entry)
        return _has_unchanged(entry["fieldsV1"], self._old_at(version), self._sent_at(version))

    def _is_known(self, entry: Object) -> bool:
        return version_in(entry) in self._pipeline.versions

    def _convert(self, obj: Object, version: str) -> Object:
        return self._pipeline.convert(clone(without_entries(obj)), version)


def _is_edit(old: Object, sent: Object) -> bool:
    """The apiserver fills in the rest of the metadata after admission."""
    parts = ("labels", "annotations", "finalizers", "ownerReferences")
    before, after = (
        each | {"metadata": [dig(each, "metadata", part) or None for part in parts]} for each in (old, sent)
    )
    return not same(before, after)


def _by_identity(obj: Object) -> dict[tuple[object, ...], Object]:
    return {identity_of(entry): entry for entry in entries_of(obj)}


def _owned(before: Object | None, after: Object | None, values: _Values) -> Object | None:
    """What a manager owns of one place, from its fieldsV1 there before and after. None for nothing."""
    if same(values.sent, values.final):
        return after
    if values.final is None:
        return None
    elements = [each for each in (before or {}) | (after or {}) if each != "."]
    is_put_back = values.sent is None or (not elements and same(values.old, values.final))
    owns_it = _owns_itself(before if is_put_back else after)
    tree: Object = {}
    for element, *parts in zip(elements, *(_parts(value, elements) for value in values), strict=True):
        below = _owned(dig(before, element), dig(after, element), _Values(*parts))
        if below is not None:
            tree[element] = below
    if not tree:
        return {} if owns_it else None
    return tree | {".": {}} if owns_it else tree


def _owns_itself(tree: Object | None) -> bool:
    return tree is not None and (not tree or "." in tree)


def _has_unchanged(tree: Object, old: Any, sent: Any) -> bool:
    """Would the manager still own something, had the apiserver worked it out?"""
    if old is None or sent is None:
        return False
    if same(old, sent) or "." in tree:
        return True
    elements = list(tree)
    return any(map(_has_unchanged, tree.values(), _parts(old, elements), _parts(sent, elements)))


def _parts(value: Any, elements: list[str]) -> list[Any]:
    """What each element of fieldsV1 names: `f:` a field, `k:` an item by its keys, `v:` one by its value."""
    if not (isinstance(value, list) and elements and elements[0][0] in "kv"):
        return [dig(value, element[2:]) for element in elements]
    names = [decode(element[2:]) for element in elements]
    if elements[0][0] == "k":
        items = {canonical({key: dig(item, key) for key in names[0]}): item for item in value}
    else:
        items = {canonical(item): item for item in value}
    return [items.get(canonical(name)) for name in names]
