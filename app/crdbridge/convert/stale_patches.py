"""Kustomize patches that are written for another version than the one that the objects now have."""

import re
from collections.abc import Collection, Iterator
from typing import Any

from crdbridge.convert.field_routes import fate_of, is_declared
from crdbridge.convert.kustomizations import Node, Patch
from crdbridge_converters.crd import Crd
from crdbridge_converters.pipeline import Pipeline


def faults_of(patch: Patch, pipeline: Pipeline, target: str, names: Collection[str]) -> Iterator[str]:
    """A line for each thing to change. `names` are those of the CRD's objects in the files."""
    crd, selector, header = pipeline.crd, patch.selector, patch.header
    if selector and not _may_select(selector, crd, names):
        return
    written_for = crd.version_of(header.value) if header else None
    if not selector and not written_for:
        return
    old = [version for version in crd.versions if version != target]
    if selector and not _matches(selector.at("version").value, target):
        old = [version for version in old if _matches(selector.at("version").value, version)]
        if old:
            selects = f"this {patch.what} selects {crd.kind} {', '.join(old)}"
            yield f"{selector.at('version').where()}: {selects}, so it no longer matches at {target}"
    if header and written_for in old:
        old = [str(written_for)]
        where = header.at("apiVersion").where()
        yield f"{where}: this patch is written for {crd.kind} {written_for}, not {target}"
    # A patch that says it is for the new version is taken at its word for fields that exist there.
    is_updated = written_for == target or (selector is not None and selector.at("version").value == target)
    for field in patch.fields:
        if is_updated and is_declared(pipeline, field.steps, target):
            continue
        # Where a version has no step, nothing tells what became of its fields.
        for version in (each for each in old if each in pipeline.versions):
            if fate := fate_of(pipeline, field.steps, version, target):
                yield f"{field.where}: this {patch.what} names a field of {crd.kind} {version}: {fate}"
                break


def _may_select(selector: Node, crd: Crd, names: Collection[str]) -> bool:
    """At any version. One that names neither group nor kind is held to the names in the files."""
    group, kind, name = (selector.at(key).value for key in ("group", "kind", "name"))
    if group or kind:
        return _matches(group, crd.group) and _matches(kind, crd.kind)
    return any(_matches(name, each) for each in names)


def _matches(pattern: Any, text: str) -> bool:
    """A selector's field is a regular expression for the whole text. Left out, it matches anything."""
    try:
        return not pattern or bool(re.fullmatch(str(pattern), text))
    except re.error:
        return False
