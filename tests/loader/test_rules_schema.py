"""The JSON Schema of a rules file."""

import json
from pathlib import Path

import jsonschema_rs
import pytest

from crdbridge.documents.reading import read_documents
from crdbridge.loader.apps import load_app
from crdbridge.loader.rules_schema import SHIPPED, json_schema
from crdbridge_converters.errors import InputError
from tests.support.widgets import RULES, write_app

ROOT = Path(__file__).resolve().parents[2]
VALIDATOR = jsonschema_rs.validator_for(json.loads(SHIPPED.read_text()))


def problems(path):
    return [error.message for each in read_documents(path) for error in VALIDATOR.iter_errors(each.value)]


def test_the_shipped_schema_is_current():
    assert json.loads(SHIPPED.read_text()) == json_schema(), "run: python -m crdbridge.loader.rules_schema"


def test_it_accepts_every_rules_file_of_the_project():
    patterns = ("examples/*/rules.yaml", "tests/conversions/*.yaml", "tests/released/samples/apps/*.yaml")
    files = [path for each in patterns for path in ROOT.glob(each) if "between:" in path.read_text()]
    assert len(files) >= 4
    assert {path.name: found for path in files if (found := problems(path))} == {}


@pytest.mark.parametrize(
    "text",
    [
        "crd: crd.json\nsteps: [{between: [v1, v2]}]\ncarry: false",
        f"{RULES}      - only: {{path: spec.old, version: v1, when: {{up: 'true'}}}}",
        f"{RULES}      - under: {{paths: spec, rules: [use: a]}}\n---\ndefine: {{a: []}}\ninclude: []",
    ],
)
def test_it_accepts_what_loads(tmp_path, text):
    app = write_app(tmp_path, text)
    assert load_app(app) and problems(app) == []


BAD_RULES = [
    "move",
    "mvoe: {from: spec.old, to: spec.host}",
    "move: {from: spec.old}",
    "move: {from: spec.old, to: spec.host, oneway: true}",
    "move: {from: spec.old, to: spec.host, on_conflict: drop}",
    "move: {from: spec.old, to: spec.host, when: true}",
    "move: {from: spec.old, to: spec.host, when: {upp: 'true'}}",
    "{move: {from: spec.old, to: spec.host}, use: a}",
    "only: {path: spec.old}",
    "only: {path: spec.old, in: v1, version: v1}",
    "under: {paths: [spec], rules: [mvoe: {}]}",
    "use: [a]",
]


@pytest.mark.parametrize(
    "text",
    [
        *(f"{RULES}      - {rule}" for rule in BAD_RULES),
        "crd: crd.json",
        RULES.replace("crd: crd.json", "define: {}"),
        RULES.replace("[v1, v2]", "[v1]"),
        f"{RULES}include: common.yaml",
        f"{RULES}define: {{a: [mvoe: {{}}]}}",
        f"{RULES}cary: false",
    ],
    ids=lambda text: text[-40:],
)
def test_it_refuses_what_does_not_load(tmp_path, text):
    app = write_app(tmp_path, text)
    assert problems(app)
    with pytest.raises(InputError, match=r"rules\.yaml:\d"):
        load_app(app)


def test_a_copy_of_it_may_lie_in_a_folder_app(tmp_path):
    write_app(tmp_path, f"# yaml-language-server: $schema={SHIPPED.name}\n{RULES}")
    (tmp_path / SHIPPED.name).write_bytes(SHIPPED.read_bytes())
    assert len(load_app(str(tmp_path))) == 1
