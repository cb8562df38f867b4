"""`crdbridge.testing.verify`."""

import json
import os
import textwrap
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from crdbridge.documents.reading import PathLike
from crdbridge.findings import Finding, errors
from crdbridge.loader.apps import load_app
from crdbridge.loader.resource import Resource, pipeline_of, with_claim
from crdbridge.verify.faults import judged
from crdbridge.verify.real_objects import read_given, read_goldens
from crdbridge.verify.verification import Verification
from crdbridge_converters.rules.base import caller


def verify(
    app_or_resource: Resource | PathLike,
    objects: Iterable[PathLike | dict[str, Any]] | PathLike = (),
    seed: int = 0,
    allow: Iterable[str] = (),
    *,
    strict: bool = False,
    golden: PathLike | None = None,
    golden_from: Iterable[str] = (),
) -> list[Finding]:
    """Test the converters, as `crdbridge verify` does. Raises AssertionError if any finding is an error.

    `objects` are real objects: files, folders or dicts. Paths are relative to the calling file.
    `allow` holds waivers, each `ID` or `ID:PATH`. With `strict`, a warning that is not waived is an error.
    `golden` holds folders of VERSION.yaml files. `golden_from` limits the versions that they convert from.
    """
    __tracebackhide__ = True
    folder = Path(caller(skip=1).file).parent
    if isinstance(app_or_resource, Resource):
        resources = with_claim(app_or_resource)
    else:
        resources = load_app(_located(os.fspath(app_or_resource), folder))
    pipelines = [pipeline_of(resource) for resource in resources]
    given: list[Any] = [objects] if isinstance(objects, str | os.PathLike | dict) else list(objects)
    crds = [pipeline.crd for pipeline in pipelines]
    real = read_given([each if isinstance(each, dict) else folder / each for each in given], crds)
    sources = [golden_from] if isinstance(golden_from, str) else list(golden_from)
    goldens = read_goldens([] if golden is None else [folder / golden], pipelines, sources)
    found = [each for pipeline in pipelines for each in Verification(pipeline, seed).run(real, (), goldens)]
    found = judged(found, [allow] if isinstance(allow, str) else allow, crds, strict=strict)
    if failed := errors(found):
        raise AssertionError("\n".join(map(_describe, failed)))
    return found


def _located(app: str, folder: Path) -> str:
    """A module's name stays as it is."""
    target = app.partition(":")[0]
    is_name = all(part.isidentifier() for part in target.split("."))
    is_file = target.endswith((".py", ".yaml", ".yml", ".json")) or (folder / target).exists()
    return str(folder / app) if is_file or not is_name else app


def _describe(finding: Finding) -> str:
    shown = f"\n    object: {json.dumps(finding.object)}" if isinstance(finding.object, dict) else ""
    if finding.diff:
        shown += "\n" + textwrap.indent(finding.diff, "    ")
    return f"{finding}{shown}\n    fix: {finding.fix}"
