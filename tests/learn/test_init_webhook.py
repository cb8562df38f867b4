"""`init --webhook`, against webhooks whose rules are known."""

import json
import re

import pytest
import yaml

from crdbridge import Resource
from crdbridge.loader.apps import load_app
from crdbridge.rules import move, only
from tests.support import go_webhook
from tests.support.any_webhook import Refusal, converting_with, omitting_zeros, reviewing, run_against
from tests.support.schemas import BOOLEAN, FREE, INTEGER, STRING, array, crd, fields, keyed, mapping, widget

INT32 = INTEGER | {"format": "int32"}
NUMBER = {"type": "number", "minimum": 0, "maximum": 1}
PAIR = fields(x=STRING, y=INTEGER)
NOTE = 'metadata.annotations["example.com/note"]'
INIT = ("init", "crd.yaml", "--rules", "--webhook", "WEBHOOK", "--out", "out")


def enum(*values):
    return STRING | {"enum": list(values)}


def learn(folder, convert, definition, *flags):
    done = run_against(reviewing(convert), folder, *INIT, *flags, definition=definition)
    assert "Traceback" not in done.stderr
    text = (folder / "out" / "rules.yaml").read_text()
    return done, text, [step["rules"] or [] for step in yaml.safe_load(text)["steps"]]


def to_do(text):
    return " ".join(re.findall(r"^ *## (?! )(.*)", text, re.MULTILINE))


def black_box(folder, definition, rules, carry=False):
    (folder / "box.crd.yaml").write_text(json.dumps(definition))
    document = {"crd": "box.crd.yaml", "carry": carry, "steps": [{"between": ["v1", "v2"], "rules": rules}]}
    (folder / "box.yaml").write_text(yaml.safe_dump(document, sort_keys=False))
    return converting_with(load_app(str(folder / "box.yaml"))[0])


KINDS = {
    "move": (fields(a=STRING), fields(b=fields(c=STRING)), "- move: {from: spec.a, to: spec.b.c}"),
    "object": (fields(a=PAIR), fields(b=PAIR), "- move: {from: spec.a, to: spec.b}"),
    "free-form": (fields(a=FREE), fields(b=FREE), "- move: {from: spec.a, to: spec.b}"),
    "reused name": (
        fields(a=STRING, b=INTEGER),
        fields(b=STRING, c=INTEGER),
        "[move: {from: spec.b, to: spec.c}, move: {from: spec.a, to: spec.b}]",
    ),
    "enum": (
        fields(a=enum("p", "q", "z")),
        fields(a=enum("P", "Q", "z")),
        "- move: {from: spec.a, to: spec.a, values: {p: P, q: Q}}",
    ),
    "boolean to enum": (
        fields(a=BOOLEAN),
        fields(b=enum("Paused", "Running")),
        "- move: {from: spec.a, to: spec.b, values: {true: Paused, false: Running}}",
    ),
    "negation": (
        fields(a=BOOLEAN),
        fields(b=BOOLEAN),
        "- move: {from: spec.a, to: spec.b, values: {true: false, false: true}}",
    ),
    "one way": (
        fields(a=STRING, b=STRING),
        fields(b=STRING),
        "- move: {from: spec.a, to: spec.b, one_way: true, on_conflict: keep}",
    ),
    "cast": (fields(a=STRING), fields(a=INTEGER), "- cast: {from: spec.a, to: spec.a}"),
    "cast items": (
        fields(a=array(INTEGER)),
        fields(a=array(STRING)),
        "- cast: {from: 'spec.a[]', to: 'spec.a[]'}",
    ),
    "annotation": (fields(a=STRING), fields(), f"- move: {{from: spec.a, to: '{NOTE}'}}"),
    "from an annotation": (fields(), fields(a=INTEGER), f"- cast: {{from: '{NOTE}', to: spec.a}}"),
    "JSON": (fields(a=PAIR), fields(), f"- cast: {{from: spec.a, to: '{NOTE}'}}"),
    "scale": (fields(a=INT32), fields(b=INTEGER), "- scale: {from: spec.a, to: spec.b, factor: 1000}"),
    "scale down": (fields(a=INTEGER), fields(b=INT32), "- scale: {from: spec.a, to: spec.b, factor: 1/60}"),
    "ratio": (fields(a=NUMBER), fields(b=INT32), "- scale: {from: spec.a, to: spec.b, factor: 100}"),
    "duration": (fields(a=INT32), fields(b=STRING), "- duration: {from: spec.a, to: spec.b, unit: ms}"),
    "quantity": (fields(a=STRING), fields(b=INT32), "- quantity: {from: spec.a, to: spec.b, unit: Mi}"),
    "wrap": (fields(a=STRING), fields(b=array(STRING)), "- wrap: {from: spec.a, to: spec.b}"),
    "wrap an object": (fields(a=array(PAIR)), fields(b=PAIR), "- wrap: {from: spec.a, to: spec.b}"),
    "index": (
        fields(a=keyed(size=INTEGER, note=STRING)),
        fields(b=mapping(fields(size=INTEGER, note=STRING))),
        "- index: {from: spec.a, to: spec.b, by: name}",
    ),
    "index a value": (
        fields(a=mapping(STRING)),
        fields(a=keyed(text=STRING)),
        "- index: {from: spec.a, to: spec.a, by: name, value: text}",
    ),
    "split": (
        fields(a=STRING),
        fields(host=STRING, port=INT32),
        "- split: {from: spec.a, into: [spec.host, spec.port], sep: ':'}",
    ),
    "split a list": (
        fields(a=STRING),
        fields(a=array(STRING)),
        "- split: {from: spec.a, into: spec.a, sep: ;}",
    ),
    "join": (
        fields(tag=STRING, name=STRING),
        fields(image=STRING),
        "- join: {from: [spec.name, spec.tag], to: spec.image, sep: ':', optional: 1}",
    ),
    "pick": (
        fields(reason=STRING),
        fields(conditions=array(fields(type=STRING, reason=STRING))),
        "- move: {from: spec.reason, to: 'spec.conditions[type=Ready].reason'}",
    ),
    "only": (
        fields(a=PAIR, b=STRING),
        fields(c=array(PAIR)),
        "[only: {path: [spec.a, spec.b], in: v1}, only: {path: spec.c, in: v2}]",
    ),
    "fill": (fields(a=STRING), fields(a=STRING), "- fill: {path: spec.a, in: v2, value: TCP, one_way: true}"),
    "fill a new field": (
        fields(a=STRING),
        fields(a=STRING, b=STRING),
        "[only: {path: spec.b, in: v2}, fill: {path: spec.b, in: v2, value: TCP}]",
    ),
    "omit_zero": (
        fields(a=INTEGER),
        fields(a=INTEGER | {"minimum": 1}),
        "- omit_zero: {path: spec.a, in: v2}",
    ),
    "cap": (fields(a=INT32), fields(a=INT32 | {"maximum": 100_000}), "- cap: {path: spec.a, in: v2}"),
    "cap at a constant": (
        fields(a=INTEGER),
        fields(a=INTEGER),
        "- cap: {path: spec.a, in: v2, maximum: 100}",
    ),
    "in lists and maps": (
        fields(a=array(fields(b=mapping(fields(c=STRING))))),
        fields(d=array(fields(b=mapping(fields(e=INT32))))),
        "[move: {from: spec.a, to: spec.d}, duration: {from: 'spec.d[].b.*.c', to: 'spec.d[].b.*.e'}]",
    ),
    "repeats": (
        fields(**dict.fromkeys("abc", fields(old=STRING, same=STRING))),
        fields(**dict.fromkeys("abc", fields(new=STRING, same=STRING))),
        "- under: {paths: [spec.a, spec.b, spec.c], rules: [move: {from: old, to: new}]}",
    ),
}


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_rule_is_learned_as_a_person_would_write_it(tmp_path, kind):
    old, new, written = KINDS[kind]
    definition, rules = crd(v1=old, v2=new), yaml.safe_load(written)
    done, text, steps = learn(tmp_path, black_box(tmp_path, definition, rules), definition)
    assert (done.returncode, steps) == (0, [rules]), text


def test_go_webhook_gives_inherit_and_no_rule_for_its_zero_values_and_check_then_agrees(tmp_path):
    definition = crd(v1=go_webhook.V1, v2=go_webhook.V2)
    done, text, (rules,) = learn(tmp_path, go_webhook.convert, definition)
    assert done.returncode == 0
    assert rules == [
        {"move": {"from": "spec.cron", "to": "spec.schedule"}},
        {"only": {"path": "spec.tier", "in": "v2"}},
        {"inherit": {"annotation": go_webhook.DATA, "in": "v2"}},
    ]
    assert "loses" not in text + done.stdout

    def check():
        command = ("check", "--app", "out/rules.yaml", "--old-webhook", "WEBHOOK", "--allow", "zero-values")
        return run_against(reviewing(go_webhook.convert), tmp_path, *command)

    assert check().returncode == 0
    (tmp_path / "out" / "rules.yaml").write_text(
        text.replace("to: spec.schedule", "to: spec.schedule, values: {a: b}")
    )
    checked = check()
    assert checked.returncode == 1
    assert 'spec.cron: is "b" today, and would be "a"' in checked.stdout


def test_it_says_what_the_webhook_loses_unless_the_webhook_keeps_it(tmp_path):
    definition, rules = crd(v1=fields(a=STRING), v2=fields()), [{"only": {"path": "spec.a", "in": "v1"}}]
    for carry in (False, True):
        (folder := tmp_path / str(carry)).mkdir()
        done, text, steps = learn(folder, black_box(folder, definition, rules, carry), definition)
        assert steps == [rules]
        assert ("crdbridge carries it" in text, "carries them: spec.a" in done.stdout) == (
            not carry,
            not carry,
        )


def on_spec(up, down=lambda spec: spec):
    return lambda obj, version: obj | {"spec": (up if version == "v2" else down)(obj.get("spec") or {})}


def renamed(old, new, change=lambda value, spec: value):
    return lambda spec: {
        new if key == old else key: change(each, spec) if key == old else each for key, each in spec.items()
    }


UNEXPLAINED = {
    "lower case": renamed("a", "b", lambda text, spec: text.lower()),
    "one odd value": renamed("a", "b", lambda text, spec: text or "none"),
    "a sibling decides": renamed("a", "b", lambda text, spec: "" if spec.get("mode") == "z" else text),
    "another field is added": renamed("a", "b", lambda text, spec: text + spec.get("c", "")),
}


@pytest.mark.parametrize("case", UNEXPLAINED)
def test_what_no_rule_explains_is_a_comment_with_its_paths_and_an_object(tmp_path, case):
    shared = {"mode": enum(*"vwxyz"), "c": STRING}
    definition = crd(v1=fields(a=STRING, old=INTEGER, **shared), v2=fields(b=STRING, new=INTEGER, **shared))
    up, down = UNEXPLAINED[case], renamed("b", "a")
    convert = on_spec(
        lambda spec: up(renamed("old", "new")(spec)), lambda spec: down(renamed("new", "old")(spec))
    )
    done, text, steps = learn(tmp_path, convert, definition)
    assert (done.returncode, steps) == (1, [[{"move": {"from": "spec.old", "to": "spec.new"}}]]), text
    assert "spec.a" in to_do(text)
    assert "spec.b" in to_do(text)
    assert re.search(r'sent at v1: .*"a": ', text)


def test_a_value_that_comes_from_the_objects_name_is_no_constant(tmp_path):
    def convert(obj, version):
        return obj | {"spec": {"owner": obj["metadata"]["name"]} if version == "v2" else {}}

    done, text, steps = learn(tmp_path, convert, crd(v1=fields(), v2=fields(owner=STRING)))
    assert (done.returncode, steps) == (1, [[]])
    assert "spec.owner" in to_do(text)


def test_a_field_that_the_webhook_forgets_is_kept_and_named(tmp_path):
    def forget(spec):
        return {name: value for name, value in spec.items() if name != "b"}

    both = fields(a=STRING, b=STRING)
    done, text, steps = learn(tmp_path, on_spec(forget, forget), crd(v1=both, v2=both))
    assert (done.returncode, steps) == (1, [[]])
    assert "crdbridge keeps it: spec.b" in to_do(text)


def test_refusals_panics_and_omitted_zeros_do_not_stop_it_and_a_seed_gives_one_file(tmp_path):
    def convert(obj, version):
        spec = obj["spec"]  # An object with no spec closes the connection.
        if not re.fullmatch(r"\d+s", spec["every"]):
            raise Refusal("time: invalid duration")
        return omitting_zeros(
            obj | {"spec": (renamed("a", "b") if version == "v2" else renamed("b", "a"))(spec)}
        )

    old, new = (fields(every=STRING, **{name: INTEGER}) | {"required": ["every"]} for name in "ab")
    texts = set()
    for name in "12":
        (folder := tmp_path / name).mkdir()
        done, text, steps = learn(folder, convert, crd(v1=old, v2=new))
        assert (done.returncode, steps) == (0, [[{"move": {"from": "spec.a", "to": "spec.b"}}]]), text
        texts.add(text)
    assert len(texts) == 1


def test_a_given_object_contradicts_a_rule_that_generated_ones_do_not(tmp_path):
    convert = on_spec(renamed("a", "b", lambda text, spec: text.replace("legacy", "new")), renamed("b", "a"))
    (tmp_path / "real.yaml").write_text(yaml.safe_dump(widget("v1", {"a": "legacy"})))
    done, text, steps = learn(
        tmp_path, convert, crd(v1=fields(a=STRING), v2=fields(b=STRING)), "--objects", "real.yaml"
    )
    assert (done.returncode, steps) == (1, [[]])
    assert '"a": "legacy"' in text
    assert "# - move: {from: spec.a, to: spec.b}" in text


@pytest.mark.parametrize(("middle", "first_step"), [(fields(b=STRING), "[v1, v2]"), (fields(), "[v1, v3]")])
def test_steps_are_a_chain_unless_a_version_on_the_way_lacks_a_field(tmp_path, middle, first_step):
    definition = crd(v1=fields(a=STRING), v2=middle, v3=fields(c=STRING))
    hub = Resource.from_crd(definition, carry=False)
    hub.between("v1", "v3", move("spec.a", "spec.c"))
    hub.between("v2", "v3", move("spec.b", "spec.c") if middle["properties"] else only("spec.c", "v3"))
    done, text, _ = learn(tmp_path, converting_with(hub), definition)
    assert done.returncode == 0
    assert re.findall(r"between: (.*)", text) == [first_step, "[v2, v3]"]


def test_a_map_whose_keys_a_cel_rule_lists_is_learned(tmp_path):
    listed = {"x-kubernetes-validations": [{"rule": "self.all(k, k in ['cpu', 'memory'])"}]}
    definition = crd(v1=fields(a=mapping(STRING) | listed), v2=fields(b=mapping(STRING) | listed))
    done, _, steps = learn(tmp_path, on_spec(renamed("a", "b"), renamed("b", "a")), definition)
    assert (done.returncode, steps) == (0, [[{"move": {"from": "spec.a", "to": "spec.b"}}]])
