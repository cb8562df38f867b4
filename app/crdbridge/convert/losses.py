"""What a conversion loses without carry: data, or only a spelling such as `90s` for `1m30s`."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from decimal import Decimal
from typing import Any

from crdbridge.convert.kustomizations import followed
from crdbridge.documents.reading import Document
from crdbridge.safety.views.value_changes import ABSENT, ValueChange, changes_between
from crdbridge_converters.carry.annotations import NEWEST_FORMAT, Carried
from crdbridge_converters.carry.entry import Entry, entries_in, kind_of
from crdbridge_converters.carry.reasons import Reason, reason_for
from crdbridge_converters.durations import parse_duration
from crdbridge_converters.errors import ConversionError
from crdbridge_converters.pipeline import Pipeline
from crdbridge_converters.quantity_text import parse_quantity
from crdbridge_converters.schema.paths import Path, generic, render
from crdbridge_converters.values import Object, canonical, clone, decode, name_of, same, show


def dropped_fields(pipeline: Pipeline, original: Document, converted: Object) -> Iterator[str]:
    """A line for each value that converting back does not give again."""
    crd = pipeline.crd
    source, target = str(crd.version_of(original.value)), str(crd.version_of(converted))
    subject = f"{crd.kind} {name_of(original.value)}"
    try:
        returned = pipeline.convert(clone(converted), source)
    except ConversionError as error:
        yield f"warning: {original.where()}: cannot tell what is dropped, as converting back fails: {error}"
        return
    changes = changes_between(original.value, returned, pipeline.registry.inherited_annotations())
    added = {generic(change.place) for change in changes if change.is_addition}
    for change in changes:
        if change.is_addition or change.before is None:
            continue
        field = f"{original.where(change.place)}: {subject}, {render(change.place)}: {show(change.before)}"
        if change.after is not ABSENT:
            verb = "respelt" if mean_the_same(change.before, change.after) else "dropped"
            yield f"{verb} {field} would come back as {show(change.after)}"
        # A one-way move leaves the value in its new field.
        elif followed(pipeline, generic(change.place), source, target) not in added:
            yield f"dropped {field}"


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
