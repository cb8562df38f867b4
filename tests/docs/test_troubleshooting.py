"""Each message of crdbridge that docs/troubleshooting.md quotes is in the source."""

import ast
import re
from functools import cache
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
KUBERNETES_SECTION = "From kubectl or your operator"


def quoted_messages():
    sections = (ROOT / "docs" / "troubleshooting.md").read_text().split("\n## ")[1:]
    ours = "".join(section for section in sections if not section.startswith(KUBERNETES_SECTION))
    first_cells = re.findall(r"^\| (.*?) \|", ours, re.MULTILINE)
    return [message for cell in first_cells for message in re.findall(r"`(.*?)`", cell)]


def text_of(node):
    """A string, or an f-string with `{}` for each of its values."""
    if isinstance(node, ast.JoinedStr):
        return "".join(part.value if isinstance(part, ast.Constant) else "{}" for part in node.values)
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else ""


@cache
def strings_in_source():
    strings = set()
    for file in [*ROOT.glob("app/crdbridge/**/*.py"), *ROOT.glob("converters/crdbridge_converters/**/*.py")]:
        nodes = list(ast.walk(ast.parse(file.read_text())))
        docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
        strings.update(text_of(node) for node in nodes if node not in docstrings)
    return strings


def is_in_source(message):
    pattern = re.compile(".*".join(map(re.escape, message.split(" ... "))))
    return any(map(pattern.search, strings_in_source()))


def test_every_quoted_message_is_in_the_source():
    messages = quoted_messages()
    assert "has no route between" in messages
    assert [message for message in messages if not is_in_source(message)] == []


@pytest.mark.parametrize("message", ["has no path between", "mean ... this release would change"])
def test_a_reworded_message_is_not_found(message):
    assert not is_in_source(message)
