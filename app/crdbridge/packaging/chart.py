"""A copy of the chart whose default values are one APP's."""

import textwrap
from pathlib import PurePosixPath
from typing import Any

import yaml

from crdbridge.packaging.own_source import CHART


class _Dumper(yaml.SafeDumper):
    """No string is left bare, since Helm reads more words as numbers and booleans than PyYAML does."""


def _string(dumper: _Dumper, text: str) -> yaml.ScalarNode:
    # PyYAML turns to double quotes and escapes for text that a block cannot hold.
    is_block = "\n" in text and not text[0].isspace() and not text.endswith("\n\n")
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, style="|" if is_block else '"')


_Dumper.add_representer(str, _string)


def chart_with(values: dict[str, Any], own: dict[str, bytes]) -> dict[str, bytes]:
    """`values` are by dotted path. The other values and the comments stay."""
    chart = {
        path.relative_to(CHART).as_posix(): own[str(path)]
        for path in map(PurePosixPath, own)
        if path.is_relative_to(CHART)
    }
    text = chart["values.yaml"].decode()
    for path, value in values.items():
        if value:
            text = _with_value(text, path, value)
    return chart | {"values.yaml": text.encode()}


def _with_value(text: str, path: str, value: Any) -> str:
    node: Any = yaml.compose(text, yaml.SafeLoader)
    for name in path.split("."):
        key, node = next(pair for pair in node.value if pair[0].value == name)
    block = yaml.dump(value, Dumper=_Dumper, width=2**31)
    block = textwrap.indent(block, " " * (key.start_mark.column + 2)).removesuffix("\n")
    return f"{text[: key.end_mark.index]}:\n{block}{text[node.end_mark.index :]}"
