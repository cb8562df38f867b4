"""The text of a starting project's files."""

import keyword
import re
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from crdbridge import rules
from crdbridge.loader.rules_schema import SHIPPED
from crdbridge.scaffold.differences import differences
from crdbridge.scaffold.forms import (
    as_python,
    as_yaml,
    flow,
    literal,
    python_import,
    step_lines,
    wrapped_remark,
)
from crdbridge.scaffold.rule_call import Suggestion
from crdbridge.scaffold.suggesting import suggestions_for
from crdbridge_converters.crd import Crd, in_version_order
from crdbridge_converters.registry import Registry

_LONG_LINE = 88
_ADVICE = """\
Conversions between versions. Rules are written once and run both ways.

Each comment in a step is a difference between two schemas, for you to decide.
Uncomment the rules that are right, from the top: a rule uses the paths that
those above it leave. What is "likely" is a guess, so check each one.
"""

TEST = """\
import crdbridge.testing


def test_conversions_lose_nothing():
    crdbridge.testing.verify("{app}", strict=True)
"""

VALUES = """\
# Values for the crdbridge chart. Hand it the project's files when you install it:
{flags}

# The version of your converters. Raise it with each change to them or to a CRD.
release: 0.1.0

# Fill in the crdbridge image that your cluster pulls. An empty tag means the chart's appVersion.
image:
  repository: ""
  tag: ""
"""


def values_text(files: list[str]) -> str:
    keys = {file: file.replace(".", r"\.") for file in files}
    return VALUES.format(
        flags="\n".join(f"#   --set-file 'files.{key}={file}'" for file, key in keys.items())
    )


class _Step(NamedTuple):
    low: str
    high: str
    suggestions: list[Suggestion]


def converters_text(crds: dict[str, Crd]) -> str:
    """`crds` is by file name."""
    lines: list[str] = []
    names: list[str] = []
    every: list[Suggestion] = []
    for file, crd in crds.items():
        name = _variable_for(crd, taken=names)
        names.append(name)
        lines += ["", *(line[1:] for line in _left_out(crd)), f"{name} = Resource.from_crd({literal(file)})"]
        for low, high, suggestions in _steps(crd):
            body = [
                f"{literal(low)},",
                f"{literal(high)},",
                *step_lines(suggestions, as_python, commented=True),
            ]
            lines += ["", f"{name}.between(", *(f"    {line}" for line in body), ")"]
            every += suggestions
    imports = ["from crdbridge import Resource"]
    if statement := python_import(every):
        imports.append(f"{statement}  # noqa: F401")
    waiver = ["# ruff: noqa: E501, RUF100"] if max(map(len, lines)) > _LONG_LINE else []
    return "\n".join([*waiver, f'"""{_ADVICE}"""\n', *imports, *lines, ""])


def rules_text(crds: dict[str, Crd]) -> str:
    """`crds` is by file name."""
    documents: list[str] = []
    for file, crd in crds.items():
        lines = [f"# yaml-language-server: $schema=./{SHIPPED.name}"]
        if not documents:
            lines += ["", *(f"# {line}".rstrip() for line in _ADVICE.splitlines())]
        lines += [f"crd: {file}", *_left_out(crd), "steps:"]
        for low, high, suggestions in _steps(crd):
            lines += [f"  - between: {flow([low, high])}", "    rules:"]
            lines += [f"      {line}" for line in step_lines(suggestions, as_yaml, commented=True)]
        documents.append("\n".join([*lines, ""]))
    return "---\n".join(documents)


def _variable_for(crd: Crd, taken: list[str]) -> str:
    name = re.sub(r"[^a-z0-9]", "", str(crd.kind).lower())
    if not name.isidentifier() or len(name) == 1:
        name = "resource"
    while keyword.iskeyword(name) or name in (*rules.__all__, "int", "str", *taken):
        name += "_"
    return name


def _converted_versions(crd: Crd) -> list[str]:
    wanted = {*Registry(crd, carry=True).versions, *crd.stored_versions}
    return in_version_order(version for version in crd.versions if version in wanted)


def _left_out(crd: Crd) -> list[str]:
    unserved = [version for version in crd.versions if version not in _converted_versions(crd)]
    if not unserved:
        return []
    return wrapped_remark(
        f"Not served, so in no step: {', '.join(unserved)}. Add one for a version that a cluster still "
        "has in status.storedVersions or in managedFields."
    )


def _steps(crd: Crd) -> Iterator[_Step]:
    for low, high in pairwise(_converted_versions(crd)):
        found = differences(crd.versions[low].schema, crd.versions[high].schema)
        same = Suggestion("The same fields, types, enums and defaults.")
        yield _Step(low, high, suggestions_for(found, low, high) or [same])
