"""Which rule or function a finding is about."""

from collections.abc import Iterator
from pathlib import Path as FilePath
from typing import Any

from crdbridge_converters.errors import Origin
from crdbridge_converters.registry import Registry, Step
from crdbridge_converters.schema.paths import Path, covered, parse, without_picks


def origin_of(registry: Registry, ends: tuple[str, str], version: str, path: str | None) -> Origin:
    """For a field of `version`, which is one of the `ends` of a conversion.

    The rule that names the field. Failing that a function on the way, a rule that names the field's parent,
    or the step, which is where a missing rule belongs.
    """
    route = registry.routes()[ends]
    leaving = version == ends[0]
    versions = route if leaving else route[::-1]
    steps = [registry.steps[frozenset(versions[at : at + 2])] for at in range(len(versions) - 1)]
    naming = sorted(_rules_naming(steps, versions, _parsed(path)), key=lambda each: each[0])
    if naming and naming[0][0] == 0:
        return naming[0][1]
    for step, near in zip(steps, versions, strict=False):
        source = near if leaving else step.other(near)
        if source in step.functions:
            return step.functions[source][1]
    return naming[0][1] if naming else steps[0].origin


def _rules_naming(steps: list[Step], versions: list[str], path: Path) -> Iterator[tuple[int, Origin]]:
    """Each rule that reads the field or a parent, with how many levels up that is."""
    for step, version in zip(steps, versions, strict=False):
        way = step.way_from(version)
        for rule in step.rules_from(version):
            for read in rule.inputs(way):
                if (length := covered(without_picks(read.path), path)) is not None:
                    yield len(path) - length, rule.origin
            if rule.is_unconditional:
                path = rule.follow(path, way.up)


def _parsed(path: str | None) -> Path:
    """A function's ConversionError may give any text as its path."""
    try:
        return without_picks(parse(path or ""))
    except ValueError:
        return ()


def file_and_line(origin: Origin | None) -> dict[str, Any]:
    """As a Finding has them. The file is relative to the working folder if it is under it."""
    if origin is None:
        return {}
    file = FilePath(origin.file).absolute()
    if file.is_relative_to(FilePath.cwd()):
        file = file.relative_to(FilePath.cwd())
    return {"file": str(file), "line": origin.line}
