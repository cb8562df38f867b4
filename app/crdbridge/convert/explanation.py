"""`--explain`: what each rule did to an object.

The conversion is run again, a rule at a time, so the webhook's path has nothing to record.
"""

import linecache
from collections.abc import Collection, Iterator
from textwrap import shorten
from typing import Any

from crdbridge.convert.losses import spellings_in
from crdbridge.documents.reading import Document
from crdbridge.safety.views.value_changes import ABSENT, changes_between
from crdbridge_converters.carry.annotations import take_prefixed
from crdbridge_converters.carry.entry import PREFIX, Entry, entries_in
from crdbridge_converters.carry.reasons import Reason, reason_for
from crdbridge_converters.direction import Direction
from crdbridge_converters.errors import ConversionError, Origin
from crdbridge_converters.metadata import check_strings
from crdbridge_converters.pipeline import Pipeline
from crdbridge_converters.schema.paths import render
from crdbridge_converters.values import Object, clone, name_of, show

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
    before = incoming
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
