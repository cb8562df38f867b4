"""Carried values that record only how a value was written, such as `90s` for `1m30s`."""

from collections import defaultdict
from collections.abc import Callable, Collection
from contextlib import suppress
from decimal import Decimal
from typing import Any

from crdbridge.safety.views.value_changes import ValueChange, changes_between
from crdbridge_converters.carry.annotations import NEWEST_FORMAT, Carried
from crdbridge_converters.carry.entry import Entry, entries_in, kind_of
from crdbridge_converters.carry.reasons import Reason, reason_for
from crdbridge_converters.durations import parse_duration
from crdbridge_converters.errors import ConversionError
from crdbridge_converters.pipeline import Pipeline
from crdbridge_converters.quantity_text import parse_quantity
from crdbridge_converters.schema.paths import Path, generic
from crdbridge_converters.values import Object, canonical, clone, decode, same


def spellings_in(pipeline: Pipeline, obj: Object) -> set[str]:
    """The keys of the entries without which the way back gives the same value, spelt another way.

    Not every other form is a spelling: `1500ms` comes back as `1s` from a field of whole seconds.
    """
    forms = [entry for entry in entries_in(obj) if reason_for(entry) is Reason.OTHER_FORM]
    keys: set[str] = set()
    for version in {entry.version for entry in forms}:
        # What cannot be shown to be a spelling is kept.
        with suppress(ConversionError):
            keys |= _spellings_at(pipeline, obj, version, [each for each in forms if each.version == version])
    return keys


def without_entries(pipeline: Pipeline, obj: Object, keys: Collection[str]) -> Object:
    """The object, or a copy that lacks those carried values."""
    if not keys:
        return obj
    copy: Object = clone(obj)
    metadata = copy["metadata"]
    carried = Carried(kind_of(pipeline.crd.kind, pipeline.crd.group), NEWEST_FORMAT)
    carried.take_from(metadata)
    for version in {entry.version for entry in carried.entries()}:
        for entry in carried.take(version):
            if entry.key not in keys:
                carried.add(entry)
    if annotations := carried.added_to(metadata.get("annotations") or {}):
        metadata["annotations"] = annotations
    return copy


def _spellings_at(pipeline: Pipeline, obj: Object, version: str, forms: list[Entry]) -> set[str]:
    with_forms = pipeline.convert(clone(obj), version)
    without_forms = pipeline.convert(without_entries(pipeline, obj, {entry.key for entry in forms}), version)
    changes: defaultdict[tuple[Path, bytes], list[ValueChange]] = defaultdict(list)
    for change in changes_between(with_forms, without_forms, ()):
        if not change.is_addition:
            changes[generic(change.place), canonical(change.before)].append(change)
    keys = set()
    for entry in forms:
        own = changes[entry.field, canonical(entry.value)]
        if own and all(mean_the_same(change.before, change.after) for change in own):
            keys.add(entry.key)
    return keys


_READERS: tuple[Callable[[str], Any], ...] = (parse_duration, parse_quantity, Decimal, decode)


def mean_the_same(left: Any, right: Any) -> bool:
    """Are they one duration, quantity, number or JSON value, as text?"""
    if not {type(left), type(right)} <= {str, int, float}:
        return False
    for read in _READERS:
        with suppress(ValueError, ArithmeticError, RecursionError):
            if same(read(str(left)), read(str(right))):
                return True
    return False
