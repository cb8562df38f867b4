"""Where a field of one version is at another."""

from collections.abc import Sequence

from crdbridge_converters.pipeline import Pipeline
from crdbridge_converters.schema.node import Schema
from crdbridge_converters.schema.paths import Every, Path, render


def followed(pipeline: Pipeline, path: Path, source: str, target: str) -> Path:
    """As far as rules tell. What a function does with it is not known."""
    for direction in pipeline.route_between(source, target):
        path = direction.follow(path)
    return path


def fate_of(pipeline: Pipeline, steps: Sequence[str | int], source: str, target: str) -> str | None:
    """What became of a source's field, in words. None if the source lacks it, or the target has it as it was.

    A step into a list may be anything that picks items.
    """
    old, new = (pipeline.crd.versions[version].schema for version in (source, target))
    path = _path_in(old, steps)
    before = old.at(path)
    if before is None:
        return None
    moved = followed(pipeline, path, source, target)
    after = new.at(moved)
    if after is None:
        return f"{target} has no {render(path)}"
    if moved != path:
        return f"{render(path)} is {render(moved)} at {target}"
    old_type, new_type = before.raw.get("type"), after.raw.get("type")
    if old_type and new_type and old_type != new_type:
        return f"{render(path)} has the type {new_type} at {target}"
    return None


def is_declared(pipeline: Pipeline, steps: Sequence[str | int], version: str) -> bool:
    schema = pipeline.crd.versions[version].schema
    return schema.at(_path_in(schema, steps)) is not None


def _path_in(schema: Schema, steps: Sequence[str | int]) -> Path:
    path: Path = ()
    for step in steps:
        parent = schema.at(path)
        path += (Every.ITEM if parent and parent.items else str(step),)
    return path
