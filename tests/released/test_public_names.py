"""A program, a script or a dashboard that was written for the release still works. Adding is allowed."""

import json
import runpy
from pathlib import Path

import pytest

from crdbridge import create_app
from crdbridge.catalogue import Id
from tests.released import surface
from tests.released.frozen import APPS, sample

ROOT = Path(__file__).resolve().parents[2]
RELEASED = sample("surface")
BY_POSITION = ("POSITIONAL_ONLY", "POSITIONAL_OR_KEYWORD", "VAR_POSITIONAL")


@pytest.fixture(scope="module")
def commands():
    return surface.commands()


@pytest.mark.parametrize("name", RELEASED["python"])
def test_python_name_takes_the_calls_that_it_took(name):
    before, now = RELEASED["python"][name], surface.python_names()[name]
    if before is None:
        assert now is None
        return
    by_name = {parameter["name"]: parameter for parameter in now}
    for position, old in enumerate(before):
        new = by_name.pop(old["name"])
        assert new["kind"] in (old["kind"], "POSITIONAL_OR_KEYWORD"), old
        assert old["default"] in (None, new["default"]), old
        if old["kind"] in BY_POSITION:
            assert now[position] == new
    for added in by_name.values():
        assert added["default"] is not None or added["kind"].startswith("VAR_"), added


def assert_accepts_as_much(old, new, what):
    assert old["required"] or (not new["required"] and new["default"] == old["default"]), what
    assert new["several"] or not old["several"], what
    assert old["env"] in (None, new["env"]), what
    assert new.get("takes_value") == old.get("takes_value"), what
    if new["choices"]:
        assert old["choices"] and set(old["choices"]) <= set(new["choices"]), what


@pytest.mark.parametrize("name", RELEASED["commands"])
def test_command_takes_the_arguments_flags_and_variables_that_it_took(name, commands):
    before, now = RELEASED["commands"][name], commands[name]
    for position, old in enumerate(before["arguments"]):
        assert_accepts_as_much(old, now["arguments"][position], f"argument {position + 1}")
    for flag, old in before["flags"].items():
        assert_accepts_as_much(old, now["flags"][flag], flag)
    added = now["arguments"][len(before["arguments"]) :]
    added += [new for flag, new in now["flags"].items() if flag not in before["flags"]]
    assert not [new for new in added if new["required"]]


def test_create_app_has_every_route():
    app = create_app(runpy.run_path(APPS / "gadgets.py")["gadget"])
    assert set(RELEASED["routes"]) <= {route.path for route in app.routes}


def test_every_finding_id_remains():
    never_reported = {"refusal-behind-cel"}
    assert set(RELEASED["findings"]) - never_reported <= {id.value for id in Id}


def test_every_hold_reason_remains():
    assert set(RELEASED["holds"]) <= set(surface.hold_reasons(ROOT))


def test_every_chart_value_remains():
    schema = json.loads((ROOT / "charts" / "crdbridge" / "values.schema.json").read_text())
    assert set(RELEASED["chart values"]) <= set(surface.chart_values(schema))
