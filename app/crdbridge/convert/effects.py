"""What a conversion does to an object: what each rule changed, where each field went, and what is lost.

Each is found by converting again, so the webhook's path has nothing to record.
"""

import linecache
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from decimal import Decimal
from textwrap import shorten
from typing import Any

from crdbridge.documents.editing import Moves
from crdbridge.documents.reading import Document
from crdbridge.safety.views.value_changes import ABSENT, ValueChange, changes_between
from crdbridge_converters.carry.annotations import NEWEST_FORMAT, Carried, take_prefixed
from crdbridge_converters.carry.entry import PREFIX, Entry, Reason, entries_in, kind_of, reason_for
from crdbridge_converters.carry.outlines import Outlines
from crdbridge_converters.direction import Direction
from crdbridge_converters.durations import parse_duration
from crdbridge_converters.errors import ConversionError, Origin
from crdbridge_converters.metadata import check_strings
from crdbridge_converters.pipeline import Pipeline
from crdbridge_converters.quantity_text import parse_quantity
from crdbridge_converters.schema.paths import Path, generic, render
from crdbridge_converters.values import Object, Place, canonical, clone, decode, dig, name_of, same, show

_WIDEST_VALUE = 200


def explain_steps(pipeline: Pipeline, original: Document, target: str) -> Iterator[str]:
    """Stops at a failure, which the conversion itself then reports."""
    source = str(pipeline.crd.version_of(original.value))
    yield f"{original.where()}: {pipeline.crd.kind} {name_of(original.value)}"
    if source == target:
        yield f"  is at {target} already"
    obj = original.value
    for direction in pipeline.route_between(source, target):
        yield f"  {direction.source} -> {direction.target}"
        try:
            incoming = _as_rules_see_it(pipeline, obj)
            yield from _explain_rules(direction, incoming)
            obj = pipeline.convert(clone(original.value), direction.target)
            yield from _section("restored from annotations", direction.run(incoming), obj)
        except ConversionError:
            return


def explain_carry(pipeline: Pipeline, converted: Object, left_out: Collection[str]) -> Iterator[str]:
    """`left_out` has the keys of the entries that the output will lack."""
    entries = sorted(entries_in(converted), key=lambda entry: (entry.version, _place_of(entry)))
    if not entries:
        yield "  nothing is carried"
    spellings = spellings_in(pipeline, converted)
    for entry in entries:
        verb = "left out" if entry.key in left_out else "carried"
        why = _why(entry, str(pipeline.crd.version_of(converted)), spellings)
        yield f"  {verb} for {entry.version}: {_place_of(entry)}: {why}"


def _as_rules_see_it(pipeline: Pipeline, obj: Object) -> Object:
    copy: Object = clone(obj)
    metadata = copy["metadata"] = copy.get("metadata") or {}
    if not isinstance(metadata, dict):
        raise ConversionError("is not an object", "metadata")
    metadata.pop("managedFields", None)
    if pipeline.registry.carry:
        for part in ("labels", "annotations"):
            take_prefixed(metadata, part, PREFIX)
    return copy


def _explain_rules(direction: Direction, incoming: Object) -> Iterator[str]:
    before = incoming = direction.as_rules_see(incoming)
    for stage in direction.stages():
        check_strings(before["metadata"], stage.origin)
        after = stage.run(clone(before))
        check_strings(after.setdefault("metadata", {}), stage.origin)
        yield from _section(_quoted(stage.origin), before, after)
        before = after
    yield from _section(
        f"no rule, and no such field at {direction.target}", before, direction.run(clone(incoming))
    )


def _section(heading: str, before: Object, after: Object) -> Iterator[str]:
    """Nothing if nothing changed. What is removed comes first, so that a move reads in order."""
    changes = changes_between(before, after | {"apiVersion": before["apiVersion"]}, ())
    if changes:
        yield f"    {heading}"
    for change in sorted(changes, key=lambda change: change.is_addition):
        yield f"      {render(change.place)}: {_shown(change.before)} -> {_shown(change.after)}"


def _quoted(origin: Origin) -> str:
    """The place, with what the user wrote there."""
    line = linecache.getline(origin.file, origin.line).strip().removeprefix("- ").removesuffix(",")
    return f"{origin}  {shorten(line, 100, placeholder=' ...')}".rstrip()


def _why(entry: Entry, version: str, spellings: Collection[str]) -> str:
    match reason_for(entry):
        case Reason.ONLY_COPY:
            return f"{_shown(entry.value)}, since {version} has no field for it"
        case Reason.OTHER_FORM if entry.key in spellings:
            return f"{_shown(entry.value)}, since converting back would spell it another way"
        case Reason.OTHER_FORM:
            return f"{_shown(entry.value)}, since converting back would not give this value"
        case Reason.ABSENCE:
            return "its absence, since converting back would add it"
        case Reason.ORDER:
            return "the order of its items, since converting back would change it"


def _place_of(entry: Entry) -> str:
    """An item is named by its key fields, if it has any."""
    text = ""
    for step in entry.path:
        if isinstance(step, dict):
            text += f"[{','.join(f'{name}={show(value)}' for name, value in step.items())}]"
        elif isinstance(step, list):
            text += "[]"
        else:
            text += f".{render((step,))}".replace(".[", "[", 1)
    return text.removeprefix(".")


def _shown(value: Any) -> str:
    return "(absent)" if value is ABSENT else show(value, _WIDEST_VALUE)


def followed(pipeline: Pipeline, path: Path, source: str, target: str) -> Path:
    """As far as rules tell. What a function does with it is not known."""
    for direction in pipeline.route_between(source, target):
        path = direction.follow(path)
    return path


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
    forms: defaultdict[str, list[Entry]] = defaultdict(list)
    for entry in entries_in(obj):
        if reason_for(entry) is Reason.OTHER_FORM:
            forms[entry.version].append(entry)
    keys = set()
    for version, entries in forms.items():
        changes: defaultdict[tuple[Path, bytes], list[ValueChange]] = defaultdict(list)
        # What cannot be shown to be a spelling is kept.
        with suppress(ConversionError):
            bare = without_entries(pipeline, obj, {entry.key for entry in entries})
            with_forms, without_forms = pipeline.convert(clone(obj), version), pipeline.convert(bare, version)
            for change in changes_between(with_forms, without_forms, ()):
                if not change.is_addition:
                    changes[generic(change.place), canonical(change.before)].append(change)
        for entry in entries:
            own = changes[entry.field, canonical(entry.value)]
            if own and all(mean_the_same(change.before, change.after) for change in own):
                keys.add(entry.key)
    return keys


def without_entries(pipeline: Pipeline, obj: Object, keys: Collection[str]) -> Object:
    """The object, or a copy that lacks those carried values."""
    if not keys:
        return obj
    copy: Object = clone(obj)
    metadata = copy["metadata"]
    kind = kind_of(pipeline.crd.kind, pipeline.crd.group)
    carried, outlines = Carried(kind, NEWEST_FORMAT), Outlines(kind)
    outlines.take_from(metadata)
    carried.take_from(metadata)
    for version in {entry.version for entry in carried.entries()}:
        for entry in carried.take(version):
            if entry.key not in keys:
                carried.add(entry)
    others = (metadata.get("annotations") or {}) | next(outlines.choices(carried.entries), {})
    if annotations := carried.added_to(others):
        metadata["annotations"] = annotations
    return copy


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


def moves_of(pipeline: Pipeline, original: Object, converted: Object, places: list[Place]) -> Moves:
    """Where the fields at `places` went, by whatever rule or function."""
    sources: dict[Place, Place | None] = {}
    gone = {canonical(dig(original, *leaf)) for leaf in _differing_leaves(original, converted, ())}
    for place in places:
        value = dig(original, *place)
        if place in (("apiVersion",), ("kind",), ("metadata",)):
            continue
        affected = _affected_by(pipeline, original, converted, place)
        if affected and (target := _target_among(affected, original, converted, place, gone)):
            # Of several fields that make one, the first has it, unless another was copied as it is.
            if not sources.get(target) or same(dig(converted, *target), value):
                sources[target] = place
        elif affected == [] and not same(dig(converted, *place), value):
            sources.setdefault(place, None)  # It is gone, and whatever is there now is another field.
    # What only went along with its parent is no move.
    return {
        to: source
        for to, source in sources.items()
        if not source or source[-1] != to[-1] or source[:-1] != sources.get(to[:-1], to[:-1])
    }


def _affected_by(pipeline: Pipeline, original: Object, converted: Object, place: Place) -> list[Place] | None:
    """The leaves of the result that change with a field. None if no other value for it would convert."""
    altered, without = clone(original), clone(original)
    dig(altered, *place[:-1])[place[-1]] = _altered(dig(original, *place))
    del dig(without, *place[:-1])[place[-1]]
    affected = None
    # Without an item of a list, all those after it would seem to change.
    for variant in (altered, without) if isinstance(place[-1], str) else (altered,):
        with suppress(ConversionError):
            result = pipeline.convert(variant, str(pipeline.crd.version_of(converted)))
            affected = list(_differing_leaves(converted, result, ()))
            if affected:
                break
    return affected


def _altered(value: Any) -> Any:
    """Another value of the same form: `2m` for `1m`."""
    if isinstance(value, dict):
        return {key: _altered(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_altered(item) for item in value]
    if isinstance(value, str):
        if first := re.search("[0-9A-Za-z]", value):
            other = "12" if first[0].isdigit() else "ab"
            return value[: first.start()] + other[first[0] == other[0]] + value[first.end() :]
        return value + "a"
    return not value if value is None or isinstance(value, bool) else value + 1


def _differing_leaves(value: Any, other: Any, place: Place) -> Iterator[Place]:
    """Of `value`, apart from carry's annotations."""
    if same(value, other) or (place and str(place[-1]).startswith(PREFIX)):
        return
    if not value or not isinstance(value, dict | list):
        yield place
        return
    for key in value if isinstance(value, dict) else range(len(value)):
        yield from _differing_leaves(value[key], dig(other, key), (*place, key))


def _target_among(
    affected: list[Place], original: Object, converted: Object, place: Place, gone: set[bytes]
) -> Place | None:
    """Which of the leaves that a field affects, or of their parents, is the field itself.

    `gone` has the values that are no longer where they were.
    """
    value = dig(original, *place)
    if any(leaf[: len(place)] == place for leaf in affected):
        return place
    around = dict.fromkeys(leaf[:depth] for leaf in affected for depth in range(len(leaf), 0, -1))
    if copies := [each for each in around if same(dig(converted, *each), value)]:
        return copies[0]
    if not isinstance(value, dict | list):
        # A field that only decides whether another one moves has not become that one.
        made = [leaf for leaf in affected if canonical(dig(converted, *leaf)) not in gone]
        return made[0] if made else None
    # The innermost new place that holds them all, and of the same type if there is one.
    new = [each for each in around if dig(original, *each) is None]
    new = [each for each in new if all(leaf[: len(each)] == each for leaf in affected)]
    alike = [each for each in new if type(dig(converted, *each)) is type(value)]
    return next(iter(alike or new), None)
