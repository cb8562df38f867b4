"""Two rules of style that the linter has no check for."""

import ast
from collections import defaultdict
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
CHECKED_FOLDERS = ("app", "converters", "certs")


def source_files():
    files = []
    for folder in CHECKED_FOLDERS:
        found = sorted((ROOT / folder).rglob("*.py"))
        assert found, f"{folder} has no Python files"
        files += [path.relative_to(ROOT) for path in found]
    return files


def lines_looping_over_a_conditional(source):
    return [
        node.iter.lineno
        for node in ast.walk(ast.parse(source))
        if isinstance(node, ast.For | ast.AsyncFor | ast.comprehension) and isinstance(node.iter, ast.IfExp)
    ]


def shared_names(paths):
    """A command's file in cli/ is named after the command, as the code behind it may be."""
    by_name = defaultdict(list)
    for path in paths:
        if path.name != "__init__.py" and not is_command(path):
            by_name[path.name].append(str(path))
    return {name: files for name, files in by_name.items() if len(files) > 1}


def is_command(path):
    if path.parent != Path("app/crdbridge/cli"):
        return False
    statements = ast.parse((ROOT / path).read_text()).body
    return any(isinstance(node, ast.FunctionDef) and node.name == "command" for node in statements)


def test_no_loop_runs_over_a_conditional_expression():
    places = [
        f"{path}:{line}"
        for path in source_files()
        for line in lines_looping_over_a_conditional((ROOT / path).read_text())
    ]
    assert not places, "write the `if` before the loop:\n" + "\n".join(places)


def test_no_two_source_files_share_a_name():
    shared = shared_names(source_files())
    assert not shared, f"name each file for its own job: {shared}"


@pytest.mark.parametrize(
    ("source", "lines"),
    [
        ("for x in a if b else (): pass", [1]),
        ("async def f():\n  async for x in a if b else c: pass", [2]),
        ("[x for x in (a if b else ())]", [1]),
        ("{x: y for x in a\n for y in (x if b else ())}", [2]),
        ("[x if b else y for x in a if x]", []),
    ],
)
def test_each_form_of_loop_is_examined(source, lines):
    assert lines_looping_over_a_conditional(source) == lines


def test_only_packages_and_commands_may_share_a_name():
    allowed = ["a/__init__.py", "b/__init__.py", "app/crdbridge/cli/convert.py", "a/convert.py"]
    clashing = ["app/crdbridge/cli/options.py", "a/options.py"]
    assert shared_names(map(Path, allowed + clashing)) == {"options.py": clashing}
