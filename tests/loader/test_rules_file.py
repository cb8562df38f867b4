import pytest

from crdbridge.loader.apps import load_app
from crdbridge.loader.resource import registry_of
from crdbridge_converters.errors import InputError
from tests.support.widgets import RULES, write_app


def test_rules_run_both_ways_and_keys_of_values_keep_their_types(tmp_path):
    rules = """\
      - move: {from: spec.paused, to: spec.state, values: {true: Paused, false: Running}}
      - split: {from: spec.address, into: [spec.host, spec.port], sep: ":"}
      - fill: {path: spec.old, in: v1, value: x}
      - only: {path: spec.old, in: v1, carry: false}
carry: false
"""
    (widget,) = load_app(write_app(tmp_path, RULES + rules))
    spec = {"cron": "@daily", "timeout": "1m0s", "paused": False, "address": "db:80", "old": "x"}
    new = widget.convert({"apiVersion": "files.test/v1", "kind": "Widget", "spec": spec}, "v2")
    assert new["spec"] == {"schedule": "@daily", "seconds": 60, "state": "Running", "host": "db", "port": 80}
    assert widget.convert(new, "v1")["spec"] == spec
    assert registry_of(widget).carry is False


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ("mvoe: {from: a, to: b}", "the nearest is move"),
        ("move: {form: a, to: b}", "the nearest is from"),
        ("move: {from: a}", "needs `to`"),
        ("move: {from: 1, to: b}", "cannot be 1"),
        ("move: {from: a, to: b, up: os.system}", 'unknown option "up"'),
        ("move: {from: spec.pasued, to: spec.state}", "the nearest is spec.paused"),
        ("move: {from: spec..a, to: spec.state}", "spec..a"),
        ("only: {path: spec.old, in: v3}", "v3 is neither"),
        ("key: {path: spec.old, fields: []}", "at least one field"),
        ("duration: {from: a, to: b, unit: d}", "unit is one of"),
        ("move: spec.a", "must be a mapping"),
        ("move", "a rule is one name"),
    ],
)
def test_a_bad_rule_is_named_with_its_line(tmp_path, rule, message):
    with pytest.raises(InputError, match=r"rules\.yaml:7") as caught:
        load_app(write_app(tmp_path, f"{RULES}      - {rule}\n"))
    assert message in str(caught.value)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (RULES.replace("crd.json", "gone.json"), r"gone\.json: cannot be read.*rules\.yaml:1"),
        ("crd: crd.json\nsteps: []\n", r"no route.*rules\.yaml:2"),
        (f"{RULES}---\n{RULES}", r"two Resources, in .*rules\.yaml:1 and in .*rules\.yaml:8"),
        ("kind: Pod\n", "not a rules file"),
    ],
)
def test_a_bad_file_is_named_with_its_line(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        load_app(write_app(tmp_path, text))
