"""The text of a starting project's files."""

import keyword
import re
import textwrap
from itertools import pairwise

from crdbridge.scaffold.differences import differences
from crdbridge.scaffold.suggesting import literal, suggest
from crdbridge_converters.crd import Crd, in_version_order

_RULES = ("duration", "fill", "move", "only")
_TAKEN = (*_RULES, "key", "split", "int", "str")
_LONG_LINE = 88
_HEAD = '''\
"""Conversions between versions. Rules are written once and run both ways.

Each comment in a step is a difference between two schemas, for you to decide.
Uncomment the rules that are right, from the top: a rule uses the paths that
those above it leave. Renames are guesses, so check each one.
"""
'''

TEST = """\
import crdbridge.testing


def test_conversions_lose_nothing():
    crdbridge.testing.verify("converters.py")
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


def converters_text(crds: dict[str, Crd]) -> str:
    """`crds` is by file name."""
    lines: list[str] = []
    names: list[str] = []
    for file, crd in crds.items():
        name = _variable_for(crd, taken=names)
        names.append(name)
        lines += ["", f"{name} = Resource.from_crd({literal(file)})"]
        for low, high in pairwise(in_version_order(crd.versions)):
            lines += ["", *_step(name, crd, low, high)]
    imports = ["from crdbridge import Resource"]
    if used := [rule for rule in _RULES if any(line.startswith(f"    # {rule}(") for line in lines)]:
        imports.append(f"from crdbridge.rules import {', '.join(used)}  # noqa: F401")
    waiver = ["# ruff: noqa: E501, RUF100"] if max(map(len, lines)) > _LONG_LINE else []
    return "\n".join([*waiver, _HEAD, *imports, *lines, ""])


def _variable_for(crd: Crd, taken: list[str]) -> str:
    name = re.sub(r"[^a-z0-9]", "", str(crd.kind).lower())
    if not name.isidentifier() or len(name) == 1:
        name = "resource"
    while keyword.iskeyword(name) or name in _TAKEN or name in taken:
        name += "_"
    return name


def _step(name: str, crd: Crd, low: str, high: str) -> list[str]:
    lines = []
    last = None
    for difference in differences(crd.versions[low].schema, crd.versions[high].schema):
        remark, rule = suggest(difference, low, high)
        if remark != last:
            lines += _remark(remark)
        if rule:
            lines.append(f"    # {rule},")
        last = remark
    lines = lines or _remark("The same fields, types, enums and defaults.")
    return [f"{name}.between(", f"    {literal(low)},", f"    {literal(high)},", *lines, ")"]


def _remark(text: str) -> list[str]:
    """With two marks, so that it is still a comment after an editor uncomments the whole step."""
    # A `#` in the CRD's text could start a linter's directive.
    escaped = re.sub(r"[^ -~]|#", lambda match: ascii(match[0])[1:-1].replace("#", r"\x23"), text)
    wrapped = textwrap.wrap(escaped, 80, break_long_words=False, break_on_hyphens=False)
    return [f"    ## {line}" for line in wrapped]
