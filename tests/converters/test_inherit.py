import json

import pytest

from crdbridge import ConversionError, Resource
from crdbridge.loader.apps import load_app
from crdbridge.rules import inherit, key, move, only
from crdbridge.testing import verify
from tests.support.schemas import (
    FREE,
    INTEGER,
    STRING,
    array,
    crd,
    fields,
    keyed,
    mapping,
    two_versions,
    widget,
)
from tests.support.serving import write_app

DATA = "cluster.x-k8s.io/conversion-data"
OLD = fields(a=STRING, legacy=STRING)
NEW = fields(a=STRING, tier=STRING | {"enum": ["gold", "silver"]}, limits=fields(cpu=INTEGER))
ONLY = (only("spec.legacy", "v1"), only("spec.tier", "v2"), only("spec.limits", "v2"))


def annotated(obj, kept):
    text = kept if isinstance(kept, str) else json.dumps({"spec": kept})
    obj["metadata"].setdefault("annotations", {})[DATA] = text
    return obj


def inherited(resource, spec, kept):
    return resource.convert(annotated(widget("v1", spec), kept), "v2")["spec"]


@pytest.fixture(params=["v1", "v2"])
def resource(request):
    return two_versions(OLD, NEW, inherit(DATA, "v2"), *ONLY, storage=request.param)


def test_fills_what_only_gives_the_version_and_no_other_field(resource):
    kept = {"a": "removed at v1", "tier": "gold", "limits": {"cpu": 0, "undeclared": 1}}
    new = resource.convert(annotated(widget("v1", {}), kept), "v2")
    assert new == widget("v2", {"tier": "gold", "limits": {"cpu": 0}})


def test_consumed_annotation_does_not_return_through_carry(resource):
    old = widget("v1", {"a": "x", "legacy": "y"}, annotations={"mine": "kept"})
    new = resource.convert(annotated(old, {"tier": "gold"}), "v2")
    back = resource.convert(new, "v1")
    assert "conversion-data" not in json.dumps([new, back])
    assert back["spec"] == old["spec"] and back["metadata"]["annotations"]["mine"] == "kept"
    assert resource.convert(back, "v2") == new


def test_annotation_left_on_the_newer_version_brings_back_no_removed_field(resource):
    old = resource.convert(annotated(widget("v2", {"a": "x"}), {"tier": "gold"}), "v1")
    assert old == widget("v1", {"a": "x"})


def test_old_manifest_applied_over_carried_values_brings_back_no_removed_field(resource):
    old = resource.convert(widget("v2", {"a": "x", "tier": "silver"}), "v1")
    new = resource.convert(annotated(old, {"tier": "gold", "limits": {"cpu": 1}}), "v2")
    assert new == widget("v2", {"a": "x", "tier": "silver"})


@pytest.mark.parametrize(
    "kept",
    [
        *("", "{", "[]", "null", '{"spec": 1}', '{"spec": {"tier": "\\ud800"}}'),
        pytest.param("[" * 100_000, id="deep"),
        *({"tier": "tin"}, {"tier": None}, {"tier": ["gold"]}, {"limits": {"cpu": "1"}}, {"limits": 1}),
    ],
)
def test_garbage_and_values_that_break_the_schema_are_dropped(resource, kept):
    assert resource.convert(annotated(widget("v1", {"a": "x"}), kept), "v2") == widget("v2", {"a": "x"})


def test_partial_object_gains_no_parent_that_it_could_have_had(resource):
    partial = annotated(widget("v1", {}), {"tier": "gold"})
    del partial["spec"]
    assert "spec" not in resource.convert(partial, "v2")


def test_parent_that_only_the_version_has_is_made():
    resource = two_versions(OLD, NEW, inherit(DATA, "v2", "spec.limits.cpu"), carry=False)
    assert inherited(resource, {}, {"limits": {"cpu": 2}, "tier": "gold"}) == {"limits": {"cpu": 2}}
    assert inherited(resource, {}, {"limits": {}}) == {}


def test_present_field_wins():
    resource = two_versions(OLD, NEW, inherit(DATA, "v2", "spec.a"))
    assert inherited(resource, {"a": "edited"}, {"a": "kept"}) == {"a": "edited"}


KEPT_ITEMS = [{"name": "a", "n": 1}, {"name": "b", "n": 2}]
BY_KEY = [{"name": "b", "n": 2}, {"name": "c"}, {"name": "a", "n": 1}]
BY_POSITION = [{"name": "b", "n": 1}, {"name": "c", "n": 2}, {"name": "a"}]


@pytest.mark.parametrize(
    ("items", "rules", "expected"),
    [
        (keyed(n=INTEGER), [], BY_KEY),
        (array(fields(name=STRING, n=INTEGER)), [key("spec.old", "name")], BY_KEY),
        (array(fields(name=STRING, n=INTEGER)), [], BY_POSITION),
    ],
)
def test_items_match_by_key_or_else_by_position(items, rules, expected):
    rules = [*rules, only("spec.old[].n", "v2"), move("spec.old", "spec.new"), inherit(DATA, "v2")]
    resource = two_versions(fields(old=array(fields(name=STRING))), fields(new=items), *rules)
    spec = {"old": [{"name": name} for name in "bca"]}
    assert inherited(resource, spec, {"new": KEPT_ITEMS}) == {"new": expected}
    assert inherited(resource, {}, {"new": KEPT_ITEMS}) == {}


def test_map_values_and_repeats_are_filled_and_never_made():
    old, new = fields(m=mapping(fields()), r=FREE), fields(m=mapping(fields(n=INTEGER)), r=FREE)
    resource = two_versions(old, new, inherit(DATA, "v2", "spec.m.*.n", "spec.r(.rs[])*.n"))
    tree = {"n": 3, "rs": [{"n": 4}]}
    kept = {"m": {"a": {"n": 1}, "deleted": {"n": 2}}, "r": tree}
    assert inherited(resource, {"m": {"a": {}}, "r": {"rs": [{}]}}, kept) == {"m": {"a": {"n": 1}}, "r": tree}


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("not valid!", "v2", "spec.tier"), "needs an annotation's key"),
        (("carry.crdbridge/x", "v2", "spec.tier"), "carry's own"),
        ((DATA, None, "spec.tier"), "both as strings"),
        ((DATA, "v3", "spec.tier"), "v3 is neither v1 nor v2"),
        ((DATA, "v2", "spec.teir"), "the nearest is spec.tier"),
        ((DATA, "v2", "metadata.labels.a"), "every version has metadata"),
        ((DATA, "v2"), "nothing to fill"),
    ],
)
def test_wrong_rule_is_refused_at_start_with_its_line(arguments, words):
    with pytest.raises(ConversionError, match=rf"{words}.*test_inherit\.py:\d+"):
        two_versions(OLD, NEW, inherit(*arguments)).convert(widget("v1", {}), "v2")


def test_annotation_holds_one_version():
    resource = two_versions(OLD, NEW, *ONLY, inherit(DATA, "v2"), inherit(DATA, "v1"))
    with pytest.raises(ConversionError, match="holds the fields of one version"):
        resource.convert(widget("v1", {}), "v2")


def test_annotation_passes_through_earlier_steps():
    resource = Resource.from_crd(crd(v0=OLD, v1=OLD, v2=NEW))
    resource.between("v0", "v1")
    resource.between("v1", "v2", *ONLY, inherit(DATA, "v2"))
    assert resource.convert(annotated(widget("v0", {}), {"tier": "gold"}), "v2") == widget(
        "v2", {"tier": "gold"}
    )


@pytest.mark.parametrize("spelling", ["in", "version"])
def test_rules_file_has_it(tmp_path, spelling):
    rule = {"inherit": {"annotation": DATA, spelling: "v2", "paths": ["spec.tier"]}}
    write_app(tmp_path, crd(v1=OLD, v2=NEW), [{"between": ["v1", "v2"], "rules": [rule]}])
    [resource] = load_app(str(tmp_path))
    assert inherited(resource, {}, {"tier": "gold", "limits": {"cpu": 1}}) == {"tier": "gold"}


def test_verify_finds_nothing(resource):
    objects = [annotated(widget(version, {"a": "x"}), {"tier": "gold"}) for version in ("v1", "v2")]
    assert verify(resource, objects) == []


@pytest.mark.parametrize(("kept", "expected"), [("gold", {"tier": "gold"}), ("silver", {})])
def test_condition_chooses_among_the_inherited_values(kept, expected):
    resource = two_versions(OLD, NEW, *ONLY, inherit(DATA, "v2", "spec.tier", when="self == 'gold'"))
    assert inherited(resource, {"a": "x"}, {"tier": kept}) == {"a": "x"} | expected
