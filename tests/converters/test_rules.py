from dataclasses import FrozenInstanceError

import pytest

from crdbridge import ConversionError, Resource
from crdbridge.loader.resource import registry_of
from crdbridge.rules import duration, fill, key, move, only, split
from crdbridge_converters.crd import Crd
from crdbridge_converters.pipeline import Pipeline
from tests.support.schemas import FREE, INTEGER, STRING, array, crd, fields, two_versions, widget

PARTS = ["spec.at.host", "spec.at.port"]


def run(rule, spec, source, target):
    resource = two_versions(FREE, FREE, rule, carry=False)
    return resource.convert(widget(source, spec), target).get("spec")


@pytest.mark.parametrize(
    ("rule", "old", "new"),
    [
        (move("spec.a", "spec.b"), {"a": 1, "c": 2}, {"b": 1, "c": 2}),
        (move("spec.a", "spec.b"), {"c": 2}, {"c": 2}),
        (move("spec.a", "spec.b"), {"a": False}, {"b": False}),
        (move("spec.a.x", "spec.b.y"), {"a": {"x": 1}}, {"b": {"y": 1}}),
        (move("spec.a.x", "spec.y"), {"a": {"x": 1, "z": 2}}, {"a": {"z": 2}, "y": 1}),
        (move("spec.a", "spec.a.name"), {"a": "x"}, {"a": {"name": "x"}}),
        (move("spec.l[].a", "spec.l[].b"), {"l": [{"a": 1}, {}, None]}, {"l": [{"b": 1}, {}, None]}),
        (move("spec.l[]", "spec.l[].name"), {"l": ["x"]}, {"l": [{"name": "x"}]}),
        (move("spec.m.*.a", "spec.m.*.b"), {"m": {"k": {"a": 1}}}, {"m": {"k": {"b": 1}}}),
        (move('spec["a.b"]', "spec.c"), {"a.b": 1}, {"c": 1}),
        (
            move("spec.r(.rs[])*.a", "spec.r(.rs[])*.b"),
            {"r": {"a": 1, "rs": [{"rs": [{"a": 2}]}]}},
            {"r": {"b": 1, "rs": [{"rs": [{"b": 2}]}]}},
        ),
        (move("spec.a", "spec.b", values={"rsa": "RSA"}), {"a": "rsa"}, {"b": "RSA"}),
        (move("spec.a", "spec.b", values={"rsa": "RSA"}), {"a": "other"}, {"b": "other"}),
        (move("spec.a", "spec.b", values={True: "On"}), {"a": 1}, {"b": 1}),
        (move("spec.a", "spec.b", up=str, down=int), {"a": 7}, {"b": "7"}),
        (duration("spec.a", "spec.b"), {"a": "1m30s"}, {"b": 90}),
        (duration("spec.a", "spec.b", unit="ms"), {"a": "1.5s"}, {"b": 1500}),
        (split("spec.a", PARTS, ":"), {"a": "db:80"}, {"at": {"host": "db", "port": "80"}}),
        (split("spec.a", PARTS, ":", absent="*"), {"a": "*:80"}, {"at": {"port": "80"}}),
        (split("spec.a", PARTS, ":", absent="*"), {"a": "*:*"}, {"at": {}}),
        (fill("spec.mode", "v2", "Auto"), {}, {"mode": "Auto"}),
        (fill("spec.mode", "v2", "Auto"), {"mode": "Off"}, {"mode": "Off"}),
        (key("spec.l", "id"), {"l": [{"id": 1}]}, {"l": [{"id": 1}]}),
    ],
)
def test_rule_runs_both_ways(rule, old, new):
    assert run(rule, old, "v1", "v2") == new
    assert run(rule, new, "v2", "v1") == old


def test_one_way_move_does_nothing_going_down():
    rule = move("spec.a", "spec.b", one_way=True)
    assert run(rule, {"a": 1}, "v1", "v2") == {"b": 1}
    assert run(rule, {"b": 1}, "v2", "v1") == {"b": 1}


def test_occupied_target_raises_unless_kept():
    with pytest.raises(
        ConversionError, match=r"Widget w, v1 -> v2, spec.a: .*already set \(test_rules.py:\d+\)"
    ):
        run(move("spec.a", "spec.b"), {"a": 1, "b": 2}, "v1", "v2")
    assert run(move("spec.a", "spec.b", on_conflict="keep"), {"a": 1, "b": 2}, "v1", "v2") == {"b": 2}


def test_only_removes_the_field_from_the_other_version():
    assert run(only("spec.a", "v2"), {"a": 1, "b": 2}, "v2", "v1") == {"b": 2}


def test_error_in_a_list_names_the_item():
    with pytest.raises(ConversionError, match=r'spec.l\[1\].a: "soon" is not a duration'):
        run(duration("spec.l[].a", "spec.l[].b"), {"l": [{"a": "1s"}, {"a": "soon"}]}, "v1", "v2")


def test_split_gives_a_number_where_the_schema_wants_one():
    new = fields(at=fields(host=STRING, port=INTEGER))
    resource = two_versions(fields(a=STRING), new, split("spec.a", PARTS, ":"))
    assert resource.convert(widget("v1", {"a": "db:80"}), "v2")["spec"] == {"at": {"host": "db", "port": 80}}
    with pytest.raises(ConversionError, match="not 2 parts"):
        resource.convert(widget("v1", {"a": "db"}), "v2")


@pytest.mark.parametrize(
    ("old", "new", "nearest"),
    [
        ("spec.jobs[].timout", "spec.jobs[].seconds", r"spec.jobs\[\].timeout"),
        ("spec.jobs[].timeout", "spec.jobs[].secnds", r"spec.jobs\[\].seconds"),
        ("spec.jobs.timeout", "spec.jobs.seconds", r"spec.jobs\[\].timeout"),
    ],
)
def test_typo_gets_its_line_and_nearest_match(old, new, nearest):
    before, after = fields(jobs=array(fields(timeout=STRING))), fields(jobs=array(fields(seconds=STRING)))
    with pytest.raises(ConversionError, match=rf"the nearest is {nearest} \(test_rules.py:\d+\)"):
        two_versions(before, after, move(old, new)).convert(widget("v1", {}), "v2")


def test_later_rule_is_checked_against_the_shape_that_earlier_ones_left():
    rules = move("spec.a", "spec.b"), move("spec.b.x", "spec.b.y")
    resource = two_versions(fields(a=fields(x=STRING)), fields(b=fields(y=STRING)), *rules)
    assert resource.convert(widget("v1", {"a": {"x": "1"}}), "v2")["spec"] == {"b": {"y": "1"}}


@pytest.mark.parametrize("path", ["metadata.name", "kind", "spec..a", "spec[", "", "spec(.a"])
def test_unusable_path_is_refused(path):
    with pytest.raises(ConversionError, match="test_rules"):
        two_versions(fields(a=STRING), fields(b=STRING), move(path, "spec.b"))


def test_rule_that_two_steps_share_goes_by_each_steps_own_schemas():
    rule = split("spec.a", PARTS, ":")
    numbered, named = (fields(at=fields(host=STRING, port=port)) for port in (INTEGER, STRING))
    resource = Resource.from_crd(crd(v1=fields(a=STRING), v2=numbered, v3=named))
    resource.between("v1", "v2", rule)
    resource.between("v1", "v3", rule)
    other = two_versions(fields(a=STRING), named, rule)
    obj = widget("v1", {"a": "db:80"})
    for _ in range(2):
        assert resource.convert(obj, "v2")["spec"]["at"]["port"] == 80
        assert resource.convert(obj, "v3")["spec"]["at"]["port"] == "80"
        assert other.convert(obj, "v2")["spec"]["at"]["port"] == "80"


@pytest.mark.parametrize(("live", "port"), [({"port": STRING}, "80"), ({"port": INTEGER}, 80)])
def test_split_goes_by_the_live_type(live, port):
    old, rule = fields(a=STRING), split("spec.a", PARTS, ":")
    resource = two_versions(old, fields(at=fields(host=STRING, port=INTEGER)), rule)
    pipeline = Pipeline(registry_of(resource), Crd(crd(v1=old, v2=fields(at=fields(host=STRING, **live)))))
    assert pipeline.convert(widget("v1", {"a": "db:80"}), "v2")["spec"]["at"]["port"] == port


@pytest.mark.parametrize(
    "rule",
    [
        move("spec.a", "spec.b"),
        move("spec.a", "spec.b", values={1: 2}),
        duration("spec.a", "spec.b"),
        split("spec.a", PARTS, ":"),
        fill("spec.a", "v2", 1),
        only("spec.a", "v2"),
        key("spec.l", "id"),
    ],
)
def test_rule_cannot_be_changed(rule):
    with pytest.raises(FrozenInstanceError):
        rule.remembered = 1


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: move("spec.l[].a", "spec.b"), "fields of the same items"),
        (lambda: move("spec.a", "spec.b", on_conflict="drop"), "on_conflict is"),
        (lambda: move("spec.a", "spec.b", values={1: 2}, up=int), "either values, or up and down"),
        (lambda: move("spec.a", "spec.b", values={1: object()}), "must map JSON values"),
        (lambda: duration("spec.a", "spec.b", unit="d"), "unit is one of"),
        (lambda: split("spec.a", ["spec.b", "spec.b"], ":"), "two or more different paths"),
        (lambda: split("spec.a", ["spec.l[].b", "spec.c"], ":"), "fields of the same items"),
        (lambda: fill("spec.a", "v2", float("nan")), "cannot fill in NaN"),
        (
            lambda: two_versions(fields(), fields(), only("metadata.name", "v2")),
            "only labels and annotations",
        ),
        (lambda: key("spec.l"), "at least one field"),
    ],
)
def test_wrong_argument_is_refused_at_the_users_line(make, message):
    with pytest.raises(ConversionError, match=rf"{message}.*\(test_rules.py:\d+\)"):
        make()
