"""`convert --explain`, `--no-carry` and `--no-carry-spelling`."""

import json
import re
from pathlib import Path

import pytest

from crdbridge.convert.effects import mean_the_same
from tests.support.widgets import CRD, RULES, write_app

ROOT = Path(__file__).parents[2]
WIDGET = "apiVersion: files.test/v1\nkind: Widget\nmetadata: {name: a}\nspec:\n  cron: x\n"


@pytest.fixture
def convert(run, tmp_path, monkeypatch):
    """Gives the object, if there is one, and the lines of standard error."""
    write_app(tmp_path / "app")
    monkeypatch.chdir(tmp_path)

    def convert(text, *flags, to="v2", app="app"):
        Path("w.yaml").write_text(text if isinstance(text, str) else json.dumps(text))
        _, output, errors = run("convert", app, "w.yaml", "--to", to, "-o", "json", *flags)
        return json.loads(output or "null"), errors.splitlines()

    return convert


def test_explain_shows_each_rule_that_fired_and_why_values_are_carried(convert):
    text = f"{WIDGET}  timeout: 90s\n  old: kept\n"
    obj, lines = convert(text, "--explain")
    assert obj == convert(text)[0]
    assert lines == [
        "w.yaml:1: Widget a",
        "  v1 -> v2",
        "    rules.yaml:5  move: {from: spec.cron, to: spec.schedule}",
        '      spec.cron: "x" -> (absent)',
        '      spec.schedule: (absent) -> "x"',
        "    rules.yaml:6  duration: {from: spec.timeout, to: spec.seconds}",
        '      spec.timeout: "90s" -> (absent)',
        "      spec.seconds: (absent) -> 90",
        "    no rule, and no such field at v2",
        '      spec.old: "kept" -> (absent)',
        '  carried for v1: spec.old: "kept", since v2 has no field for it',
        '  carried for v1: spec.timeout: "90s", since converting back would spell it another way',
    ]


def test_explain_shows_what_is_restored_and_no_idle_rule(convert):
    _, lines = convert(convert(f"{WIDGET}  old: kept\n")[0], "--explain", to="v1")
    assert lines[-3:] == [
        "    restored from annotations",
        '      spec.old: (absent) -> "kept"',
        "  nothing is carried",
    ]
    assert not any("duration" in line for line in lines)


def test_explain_shows_the_rules_before_a_failure(convert):
    obj, lines = convert(f"{WIDGET}  timeout: soon\n", "--explain")
    assert obj is None
    assert lines[-2] == '      spec.schedule: (absent) -> "x"'
    assert "w.yaml:6: Widget a, v1 -> v2, spec.timeout" in lines[-1]


@pytest.mark.parametrize("metadata", ["[a]", "{annotations: [a]}", "{labels: a}"])
@pytest.mark.parametrize("flag", ["--explain", "--no-carry", "--no-carry-spelling"])
def test_malformed_metadata_is_an_error_under_each_flag(convert, metadata, flag):
    obj, lines = convert(WIDGET.replace("{name: a}", metadata), flag)
    assert obj is None
    assert "w.yaml:3: Widget (unnamed)" in lines[-1]


def test_the_manuals_explanation_is_what_the_example_gives(run, monkeypatch):
    monkeypatch.chdir(ROOT / "examples/crontab")
    shown = re.search(
        r"^\$ crdbridge (.*--explain) >/dev/null\n((?s:.*?))```", (ROOT / "docs/files.md").read_text(), re.M
    )
    assert run(*shown[1].split())[2] == shown[2]


def test_no_carry_lists_what_is_lost(convert):
    assert convert(f"{WIDGET}  timeout: 1500ms\n  old: lost\n", "--no-carry")[1] == [
        'dropped w.yaml:6: Widget a, spec.timeout: "1500ms" would come back as "1s"',
        'dropped w.yaml:7: Widget a, spec.old: "lost"',
    ]
    assert convert(f"{WIDGET}  timeout: 90s\n", "--no-carry")[1] == [
        'respelt w.yaml:6: Widget a, spec.timeout: "90s" would come back as "1m30s"'
    ]


def test_a_field_that_moved_one_way_is_not_listed_as_dropped(convert, tmp_path):
    app = write_app(
        tmp_path / "one-way", f"{RULES}      - move: {{from: spec.old, to: spec.address, one_way: true}}\n"
    )
    crd = json.loads((tmp_path / "one-way/crd.json").read_text())
    crd["spec"]["versions"][1]["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"]["address"] = {
        "type": "string"
    }
    (tmp_path / "one-way/crd.json").write_text(json.dumps(crd))
    obj, lines = convert(f"{WIDGET}  old: moved\n", "--no-carry", app=app)
    assert (obj["spec"]["address"], lines) == ("moved", [])


@pytest.mark.parametrize(
    ("timeout", "returned", "annotations"), [("90s", "1m30s", 1), ("1500ms", "1500ms", 2)]
)
def test_only_a_spelling_is_left_out_of_carry(convert, timeout, returned, annotations):
    obj, _ = convert(f"{WIDGET}  timeout: {timeout}\n  old: kept\n", "--no-carry-spelling")
    assert len(obj["metadata"]["annotations"]) == annotations
    assert convert(obj, to="v1")[0]["spec"] == {"cron": "x", "timeout": returned, "old": "kept"}


def test_spellings_are_removed_from_an_object_that_was_converted_before(convert):
    noisy, _ = convert(f"{WIDGET}  timeout: 90s\n")
    assert noisy["metadata"]["annotations"]
    assert convert(noisy, "--no-carry-spelling")[0] == noisy | {"metadata": {"name": "a"}}


@pytest.mark.parametrize(
    ("left", "right"),
    [("90s", "1m30s"), ("1024Mi", "1Gi"), ("0.5", "500m"), ("007", "7"), ("80", 80), ('{"a": 1}', '{"a":1}')],
)
def test_spellings_of_one_value(left, right):
    assert mean_the_same(left, right)


@pytest.mark.parametrize(
    ("left", "right"),
    [("1500ms", "1s"), ("1G", "1Gi"), ("true", "1"), ("a", "A"), ("1.5", "1"), ("", None), ("sNaN", "1")],
)
def test_different_values(left, right):
    assert not mean_the_same(left, right)


def test_unserved_version_with_no_step_is_neither_source_nor_target(convert):
    unserved = {**CRD["spec"]["versions"][0], "name": "v1alpha1", "served": False}
    spec = {**CRD["spec"], "versions": [unserved, *CRD["spec"]["versions"]]}
    Path("app/crd.json").write_text(json.dumps({**CRD, "spec": spec}))
    assert convert(WIDGET)[0]["spec"] == {"schedule": "x"}
    obj, (error,) = convert(WIDGET, to="v1alpha1")
    assert obj is None and '"v1alpha1" is not served and has no step' in error
    obj, (error,) = convert(WIDGET.replace("/v1", "/v1alpha1"))
    assert obj is None and "the converters know v1, v2" in error
