"""From a fault to a finding: its fix, its line, and its severity after waivers and `--strict`."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path as FilePath
from typing import Any

from crdbridge.catalogue import Id
from crdbridge.findings import ALLOW, Finding, annotated_waivers, covers, waive, waiver_for
from crdbridge.verify.converter_reads import step_of
from crdbridge_converters.crd import Crd
from crdbridge_converters.errors import Origin
from crdbridge_converters.pipeline import Pipeline
from crdbridge_converters.schema.field_paths import path_of
from crdbridge_converters.schema.node import Schema
from crdbridge_converters.schema.paths import Path, covered, parse, render, without_picks
from crdbridge_converters.values import Place, show

_NARROW = "rule the value out in the schema, with a pattern or a CEL rule, or convert it"
FIXES = {
    Id.CONVERTER_CRASH: "handle this object, in which any field may be absent, or raise ConversionError",
    Id.NOT_DETERMINISTIC: "use nothing but the object: no clock, random value or state between calls",
    Id.UNDECLARED_FIELD: "write a field that the schema declares, or declare this one",
    Id.WRONG_TYPE: "convert the value to the type that the schema declares",
    Id.ROUND_TRIP_DIFFERS: "make each direction undo the other, or declare the loss with only()",
    Id.GOLDEN_DIFFERS: "correct the converter or the golden, or say which way it holds with --golden-from",
    Id.STORED_OBJECT_REFUSED: f"one such object makes the kind unlistable: {_NARROW}",
    Id.CEL_NOT_EVALUATED: "if the rule keeps out an object that is reported, waive that finding",
    Id.OBJECT_REFUSED: _NARROW,
    Id.PARTIAL_OBJECT_REFUSED: "skip what is absent: server-side apply sends parts of objects",
    Id.INVALID_OUTPUT: "map the value, or give both versions the same limits",
    Id.CARRIED_ONLY: "map the field, or say with only() that it has no counterpart",
    Id.DIRECTIONS_DISAGREE: "make each direction undo the other",
    Id.EDIT_IGNORED: "refuse such an object, in the converter or the schema, or let the edit take effect",
    Id.KEYLESS_CARRY: "say what identifies the items, with key() or x-kubernetes-list-map-keys",
    Id.DEFAULT_DIFFERS: "give both versions the same default, or give the field its default with fill()",
    Id.CRD_PATH_WRONG: "name the field that has the value at this version, or move the value there",
    Id.INVALID_OBJECT: "correct the object: the apiserver would not store it as it is",
    Id.UNUSED_WAIVER: "remove the waiver, or correct its id or path",
    Id.NOT_GENERATED: "pass objects that have this field with --objects",
}
"""What to do about each finding, in the order in which they are reported."""
_OWN_IDS = FIXES.keys() - {Id.CARRIED_ONLY}
"""A CRD's annotation also holds waivers for other commands, and `carried-only` is theirs too."""


@dataclass(frozen=True)
class Fault:
    """Something wrong that one object showed. It equals another of the same cause, whatever showed that."""

    id: Id
    version: str
    path: str | None
    cause: str = ""
    """What tells faults at one path apart: a converter's line, a keyword or a step."""
    message: str = field(default="", compare=False)
    origin: Origin | None = field(default=None, compare=False)
    """The line that raised, if one did."""
    ends: tuple[str, str] | None = field(default=None, compare=False)
    """The source and the target of the conversion that showed it. `version` is one of them."""


def field_at(schema: Schema, place: Place | Path) -> str | None:
    """As a fault names it. None for the whole object."""
    return render(path_of(schema, place)) or None


def finding_of(pipeline: Pipeline, fault: Fault, **more: Any) -> Finding:
    """Its file is relative to the working folder if it is under it."""
    if origin := fault.origin or _origin_of(pipeline, fault):
        file = FilePath(origin.file).absolute()
        if file.is_relative_to(FilePath.cwd()):
            file = file.relative_to(FilePath.cwd())
        more |= {"file": str(file), "line": origin.line}
    # Nothing is lost until the field's version is unserved, nor by a blank column.
    is_mild = fault.id == Id.CARRIED_ONLY or (
        fault.id == Id.CRD_PATH_WRONG and not fault.cause.startswith("scale")
    )
    return Finding.of(
        fault.id,
        pipeline.crd.name,
        fault.message,
        severity="warning" if is_mild else None,
        version=fault.version,
        path=fault.path,
        fix=FIXES[fault.id],
        **more,
    )


def _origin_of(pipeline: Pipeline, fault: Fault) -> Origin | None:
    """The rule that names the field.

    Failing that a function on the way, a rule that names the field's parent, or the step, which is where a
    missing rule belongs.
    """
    if fault.ends is None:
        return None
    leaving = fault.version == fault.ends[0]
    route = pipeline.route_between(fault.version, fault.ends[1 if leaving else 0])
    path: Path = ()
    with suppress(ValueError):  # A function's ConversionError may give any text as its path.
        path = without_picks(parse(fault.path or ""))
    functions: list[Origin] = []
    by_levels_up: dict[int, Origin] = {}
    for direction in route:
        step = step_of(pipeline, direction)
        if function := step.functions.get(direction.source if leaving else direction.target):
            functions.append(function[1])
        for rule in step.rules_from(direction.source):
            for read in rule.inputs(direction.way):
                if (length := covered(without_picks(read.path), path)) is not None:
                    by_levels_up.setdefault(len(path) - length, rule.origin)
            if rule.is_unconditional:
                path = rule.follow(path, direction.way.up)
    if functions and 0 not in by_levels_up:
        return functions[0]
    return by_levels_up[min(by_levels_up)] if by_levels_up else step_of(pipeline, route[0]).origin


def judged(findings: list[Finding], allow: Iterable[str], crds: list[Crd], *, strict: bool) -> list[Finding]:
    """The findings with their final severities, and one more for each waiver that covers none."""
    given = list(dict.fromkeys(allow))
    unused = list(_unused(given, findings, ", ".join(crd.name for crd in crds)))
    for crd in crds:
        waivers = [waiver for waiver in annotated_waivers(crd) if waiver.partition(":")[0] in _OWN_IDS]
        own = [finding for finding in findings if finding.crd == crd.name]
        unused += _unused(waivers, own, crd.name, f" in the annotation {ALLOW}")
    found = waive(findings + unused, given, *crds)
    return [_as_error(each) if strict and each.severity == "warning" else each for each in found]


def _as_error(finding: Finding) -> Finding:
    accept = "" if finding.id == Id.UNUSED_WAIVER else f". To accept it, allow {waiver_for(finding)}"
    return finding.model_copy(update={"severity": "error", "fix": f"{finding.fix}{accept}"})


def _unused(waivers: list[str], findings: list[Finding], crd: str, where: str = "") -> Iterator[Finding]:
    for waiver in waivers:
        if waiver != Id.UNUSED_WAIVER and not any(covers(waiver, finding) for finding in findings):
            message = f"the waiver {show(waiver)}{where} matches no finding"
            yield Finding.of(Id.UNUSED_WAIVER, crd, message, fix=FIXES[Id.UNUSED_WAIVER])
