import inspect

import pytest

from crdbridge import rules
from crdbridge.loader.apps import load_app
from crdbridge.loader.resource import registry_of
from crdbridge.loader.rules_models import rule_forms
from crdbridge_converters.errors import ConversionError, InputError
from tests.support.widgets import RULES, write_app


def test_rules_run_both_ways_and_keys_of_values_keep_their_types(tmp_path):
    more = """\
      - move: {from: spec.paused, to: spec.state, values: {true: Paused, false: Running}}
      - split: {from: spec.address, into: [spec.host, spec.port], sep: ":"}
      - fill: {path: spec.old, in: v1, value: x}
      - only: {path: spec.old, in: v1, carry: false}
carry: false
"""
    (widget,) = load_app(write_app(tmp_path, RULES + more))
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
        ("move: {from: a, to: b, up: os.system}", "does not compile"),
        ("move: {from: spec.pasued, to: spec.state}", "the nearest is spec.paused"),
        ("move: {from: spec..a, to: spec.state}", "spec..a"),
        ("only: {path: spec.old, in: v3}", "v3 is neither"),
        ("key: {path: spec.old, fields: []}", "at least one field"),
        ("duration: {from: a, to: b, unit: d}", "unit is one of"),
        ("move: spec.a", "must be a mapping"),
        ("move", "a rule is one name"),
        ("only: {path: spec.old}", "needs `in`"),
        ("only: {path: spec.old, in: v1, version: v1}", "`in` and `version` are one option"),
        ("move: {from_: a, to: b}", "the nearest is from"),
        ("move: {from: a, to: b, values: {1: x, true: y}}", "cannot mix true with 1"),
        ("move: {from: a, to: b, when: true}", "when cannot be true: input should be a valid string, or"),
        ("move: {from: a, to: b, when: {up: 1}}", "when.up cannot be 1"),
        ("move: {from: a, to: b, when: {upp: 'true'}}", "one for up or down"),
        ("under: {paths: [spec, 1], rules: []}", "paths[1] cannot be 1"),
        ("under: {paths: [spec]}", "needs `rules`"),
        ("use: common", '"common" is not defined'),
        ("use: [common]", "`use` takes the name of a list"),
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


@pytest.mark.parametrize("name", rules.__all__)
def test_every_parameter_of_every_rule_is_an_option(name):
    parameters = inspect.signature(getattr(rules, name)).parameters
    assert list(rule_forms()[name].model.model_fields) == list(parameters)


NESTED = """\
      - under:
          paths: spec
          when: "object.metadata.name != 'skipped'"
          rules:
            - only: {path: old, version: v1}
            - move:
                from: paused
                to: state
                up: "self ? 'Paused' : 'Running'"
                down: "self == 'Paused'"
                when:
                  up: "true"
                  down: "size(self) > 0"
"""


def widget_at(version, name="a", **spec):
    return {"apiVersion": f"files.test/{version}", "kind": "Widget", "metadata": {"name": name}, "spec": spec}


def test_under_when_and_expressions_run_from_a_file(tmp_path):
    (widget,) = load_app(write_app(tmp_path, RULES + NESTED))
    assert widget.convert(widget_at("v1", paused=True), "v2")["spec"] == {"state": "Paused"}
    assert widget.convert(widget_at("v2", state="Running"), "v1")["spec"] == {"paused": False}
    assert widget.convert(widget_at("v1", "skipped", paused=True), "v2")["spec"] == {}


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ("!= 'skipped'", "!=", r"does not compile.*\(rules\.yaml:9\)"),
        ("object.metadata.name != 'skipped'", "1", r"gives an int.*\(rules\.yaml:9\)"),
        ("path: old", "path: odl", r"the nearest is spec\.old \(rules\.yaml:11\)"),
        ("to: state", "to: status", r"no field spec\.status.*\(rules\.yaml:12\)"),
        ("self ? 'Paused' : 'Running'", "self", r"gives a bool, where a string is needed \(rules\.yaml:15\)"),
        ("self == 'Paused'", "self ==", r"does not compile.*\(rules\.yaml:16\)"),
        ("size(self) > 0", "self > 0", r"does not compile.*\(rules\.yaml:19\)"),
    ],
)
def test_an_inner_rule_or_expression_is_named_with_its_own_line(tmp_path, right, wrong, message):
    with pytest.raises(InputError, match=f"(?s){message}"):
        load_app(write_app(tmp_path, RULES + NESTED.replace(right, wrong)))


def test_an_expression_that_fails_on_an_object_is_named_with_its_own_line(tmp_path):
    (widget,) = load_app(write_app(tmp_path, RULES + NESTED.replace("size(self)", "int(self)")))
    with pytest.raises(ConversionError, match=r"fails.*\(rules\.yaml:19\)"):
        widget.convert(widget_at("v2", state="Running"), "v1")


def test_an_expression_past_its_cost_limit_is_named_with_its_own_line(tmp_path):
    costly = "self.split('').all(a, self.split('').all(b, a == b))"
    (widget,) = load_app(write_app(tmp_path, RULES + NESTED.replace("size(self) > 0", costly)))
    with pytest.raises(ConversionError, match=r"cost limit of 10,000 iterations.*\(rules\.yaml:19\)"):
        widget.convert(widget_at("v2", state="x" * 200), "v1")


def test_each_path_of_an_only_has_the_line_of_the_rule(tmp_path):
    rules = RULES + "      - only: {path: [spec.old, spec.oldd], in: v1}\n"
    with pytest.raises(InputError, match=rf"no field spec.oldd .*yaml:{len(rules.splitlines())}\)"):
        load_app(write_app(tmp_path, rules))
