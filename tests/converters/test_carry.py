import copy
import json

import pytest

from crdbridge import ConversionError, Resource
from crdbridge.loader.resource import pipeline_of, registry_of
from crdbridge.rules import duration, fill, key, move, only
from crdbridge_converters.crd import Crd
from crdbridge_converters.pipeline import Pipeline
from tests.support.schemas import (
    BOOLEAN,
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

LABEL = "carry.crdbridge/incomplete"


def carried(obj):
    return obj["metadata"].get("annotations", {})


def trip(resource, spec, edit=lambda spec: None, via="v2", start="v1"):
    """The spec after a visit to another version, and an edit there."""
    away = resource.convert(widget(start, spec), via)
    edit(away["spec"])
    back = resource.convert(away, start)
    assert not [text for text in carried(back).values() if json.loads(text)["version"] == start]
    return back["spec"]


def dropping(schema=STRING, **options):
    return two_versions(fields(a=STRING, x=schema), fields(a=STRING), **options)


def test_object_that_loses_nothing_gets_no_annotation():
    assert dropping().convert(widget("v1", {"a": "1"}), "v2") == widget("v2", {"a": "1"})


@pytest.mark.parametrize("value", [False, True, 0, 1, "", [], {}, None, 2**70, "é\n", {"a": {"b": [None]}}])
def test_any_value_comes_back_as_itself(value):
    resource = dropping({"x-kubernetes-preserve-unknown-fields": True, "nullable": True})
    obj = widget("v1", {"x": value})
    away = resource.convert(obj, "v2")
    assert away["spec"] == {}
    assert json.dumps(resource.convert(away, "v1"), sort_keys=True) == json.dumps(obj, sort_keys=True)


@pytest.mark.parametrize("newest_format", [1, 2])
def test_stored_format_is_stable(newest_format):
    """These are the bytes of 0.1.0. Beside its replicas, any others would be a conflict in an apply."""
    resource = two_versions(fields(l=keyed(x=STRING)), fields(l=keyed()))
    pipeline_of(resource).newest_format = newest_format
    assert carried(resource.convert(widget("v1", {"l": [{"name": "a", "x": "1"}]}), "v2")) == {
        "carry.crdbridge/84d1a11e219288210e8b": '{"format":1,"version":"Widget.test.io","version":"v1",'
        '"path":["spec","l",{"name":"a"},"x"],"parent":3,"value":"1","homeless":true}'
    }


def test_each_leaf_has_its_own_annotation_whatever_the_name_or_key_order():
    resource = dropping(fields(p=STRING, q=keyed(r=STRING)))
    one = resource.convert(widget("v1", {"x": {"p": "1", "q": [{"name": "n", "r": "2"}]}}), "v2")
    two = resource.convert(
        widget("v1", {"x": {"q": [{"r": "2", "name": "n"}], "p": "1"}}, name="other"), "v2"
    )
    assert len(carried(one)) == 3
    assert list(carried(one).items()) == list(carried(two).items())


def test_spelling_returns_unless_the_value_was_edited():
    resource = two_versions(fields(t=STRING), fields(s=INTEGER), duration("spec.t", "spec.s"))
    assert trip(resource, {"t": "90s"}) == {"t": "90s"}
    assert trip(resource, {"t": "90s"}, lambda spec: spec.update(s=90.0)) == {"t": "90s"}
    assert trip(resource, {"t": "90s"}, lambda spec: spec.update(s=120)) == {"t": "2m0s"}
    assert trip(resource, {"t": "90s"}, dict.clear) == {}


def test_edit_to_one_field_keeps_what_is_carried_for_the_others():
    old, new = fields(l=keyed(t=STRING, x=INTEGER)), fields(l=keyed(s=INTEGER))
    resource = two_versions(old, new, duration("spec.l[].t", "spec.l[].s"))
    items = [{"name": str(n), "t": "90s", "x": n} for n in range(700)]

    def edit_most(spec):
        for item in spec["l"][1:]:
            item["s"] = 5

    assert trip(resource, {"l": items}, edit_most)["l"] == [
        items[0],
        *(item | {"t": "5s"} for item in items[1:]),
    ]


def test_field_that_the_way_back_adds_is_taken_out_again():
    resource = two_versions(fields(m=STRING), fields(m=STRING), fill("spec.m", "v1", "Auto"))
    assert trip(resource, {"m": "Auto"}) == {"m": "Auto"}
    assert trip(resource, {}) == {}
    assert trip(resource, {}, lambda spec: spec.update(m="Off")) == {"m": "Off"}


def test_true_is_not_one():
    resource = two_versions(FREE, FREE, move("spec.a", "spec.b", up=int))
    assert trip(resource, {"a": True})["a"] is True


LISTS = {
    "schema keys": (keyed(x=INTEGER), keyed(), []),
    "key rule": (array(fields(name=STRING, x=INTEGER)), array(fields(name=STRING)), [key("spec.l", "name")]),
    "content": (array(fields(name=STRING, x=INTEGER)), array(fields(name=STRING)), []),
}


@pytest.mark.parametrize("kind", LISTS)
@pytest.mark.parametrize("names", ["cba", "bc", "zabc", "czb", ""])
def test_value_follows_its_item_through_reorder_insert_and_delete(kind, names):
    old, new, rules = LISTS[kind]
    items = {name: {"name": name, "x": ord(name)} for name in "abc"}
    back = trip(
        two_versions(fields(l=old), fields(l=new), *rules),
        {"l": list(items.values())},
        lambda spec: spec.update(l=[{"name": name} for name in names]),
    )
    assert back["l"] == [items.get(name, {"name": name}) for name in names]


def test_twins_keep_their_own_values_and_lose_them_rather_than_swap():
    resource = two_versions(fields(l=LISTS["content"][0]), fields(l=LISTS["content"][1]))
    twins = {"l": [{"name": "a", "x": 1}, {"name": "a", "x": 2}]}
    assert trip(resource, twins) == twins
    assert trip(resource, twins, lambda spec: spec["l"].pop(0)) == {"l": [{"name": "a"}]}


def test_keyless_item_is_found_after_the_apiserver_defaults_it():
    old, new = array(fields(t=STRING, x=INTEGER)), array(fields(s=INTEGER | {"default": 30}))
    resource = two_versions(fields(l=old), fields(l=new), duration("spec.l[].t", "spec.l[].s"))
    assert trip(resource, {"l": [{"x": 1}]}, lambda spec: spec["l"][0].update(s=30)) == {
        "l": [{"t": "30s", "x": 1}]
    }


@pytest.mark.parametrize("kind", LISTS)
def test_function_that_sorts_and_filters_round_trips_and_keeps_values_on_their_items(kind):
    old, new, rules = LISTS[kind]
    resource = two_versions(fields(l=old), fields(l=new), *rules)

    @resource.converter("v1", "v2")
    def tidy(obj):
        obj["spec"]["l"] = sorted((i for i in obj["spec"]["l"] if i["name"] != "m"), key=lambda i: i["name"])

    items = [{"name": name, "x": ord(name)} for name in "cmab"]
    assert trip(resource, {"l": items}) == {"l": items}
    assert trip(resource, {"l": items}, lambda spec: spec["l"].pop(0))["l"] == [items[0], items[1], items[3]]


@pytest.mark.parametrize(
    "schema", [keyed(), array(fields(name=STRING)), array(FREE) | {"x-kubernetes-list-type": "set"}]
)
def test_list_that_only_one_version_has_keeps_its_order(schema):
    spec = {"x": [{"name": name} for name in "cab"]}
    assert trip(dropping(schema), spec) == spec


def test_maps_and_recursive_structures_are_carried():
    resource = two_versions(
        fields(m=mapping(fields(x=STRING)), r=FREE),
        fields(m=mapping(fields()), r=FREE),
        only("spec.r(.rs[])*.x", "v1"),
    )
    spec = {"m": {"a.b/c": {"x": "1"}}, "r": {"x": 1, "rs": [{"id": 1, "rs": [{"x": 3}]}, {"x": 2}]}}
    assert resource.convert(widget("v1", spec), "v2")["spec"]["r"] == {"rs": [{"id": 1, "rs": [{}]}, {}]}
    assert trip(resource, spec) == spec


def test_deleting_the_parent_deletes_what_was_carried_under_it():
    old, new = fields(p=fields(a=STRING, x=STRING)), fields(q=fields(a=STRING))
    resource = two_versions(old, new, move("spec.p", "spec.q"))
    assert trip(resource, {"p": {"a": "1", "x": "2"}}, dict.clear) == {}
    assert trip(resource, {"p": {"a": "1", "x": "2"}}, lambda spec: spec["q"].clear()) == {"p": {"x": "2"}}


@pytest.mark.parametrize(("nullable", "back"), [(False, {"x": "2"}), (True, None)])
def test_parent_that_server_side_apply_emptied_to_null_keeps_what_is_carried(nullable, back):
    old, new = (each | {"nullable": nullable} for each in (fields(a=STRING, x=STRING), fields(a=STRING)))
    resource = two_versions(fields(p=old), fields(q=new), move("spec.p", "spec.q"))
    assert trip(resource, {"p": {"a": "1", "x": "2"}}, lambda spec: spec.update(q=None)) == {"p": back}


def test_every_version_of_a_chain_gets_its_own_fields_back():
    resource = Resource.from_crd(
        crd(v1=fields(a=STRING, x=STRING), v2=fields(b=STRING), v3=fields(c=STRING, z=BOOLEAN))
    )
    resource.between("v1", "v2", move("spec.a", "spec.b"))
    resource.between("v2", "v3", move("spec.b", "spec.c"))
    far = resource.convert(widget("v1", {"a": "1", "x": "2"}), "v3")
    far["spec"] |= {"c": "edited", "z": False}
    near = resource.convert(far, "v1")
    assert near["spec"] == {"a": "edited", "x": "2"}
    assert resource.convert(near, "v3") == far


def test_carry_can_be_off_for_a_path_or_a_resource():
    by_path = two_versions(fields(x=STRING, y=STRING), fields(), only("spec.x", "v1", carry=False))
    assert trip(by_path, {"x": "1", "y": "2"}) == {"y": "2"}
    assert dropping(carry=False).convert(widget("v1", {"x": "1"}), "v2") == widget("v2", {})


@pytest.mark.parametrize(
    "forge",
    [
        lambda text: text.replace('"x"', '"a"'),
        lambda text: text.replace('"parent":1', '"parent":-4'),
        lambda text: text[:-3],
        lambda text: "[" * 100_000,
        lambda text: "",
    ],
)
def test_forged_or_garbage_annotation_is_ignored_and_counted(forge):
    resource = dropping(STRING | {"enum": ["On", "Off"]})
    away = resource.convert(widget("v1", {"x": "On"}), "v2")
    away["metadata"]["annotations"] = {name: forge(text) for name, text in carried(away).items()}
    notes = []
    assert pipeline_of(resource).convert(away, "v1", notes) == widget("v1", {})
    assert notes == ["ignored"]


@pytest.mark.parametrize("forged", ['"Root"', "7"])
def test_value_that_the_schema_refuses_stays_in_its_annotation_and_is_counted(forged):
    resource = dropping(STRING | {"enum": ["On", "Off"]})
    away = resource.convert(widget("v1", {"x": "On"}), "v2")
    annotations = {name: text.replace('"On"', forged) for name, text in carried(away).items()}
    away["metadata"]["annotations"] = dict(annotations)
    notes = []
    assert pipeline_of(resource).convert(away, "v1", notes) == widget("v1", {}, annotations=annotations)
    assert notes == ["ignored"]


def test_stale_annotation_on_its_own_version_does_not_bring_a_field_back():
    resource = dropping()
    stale = carried(resource.convert(widget("v1", {"x": "old"}), "v2"))
    assert resource.convert(widget("v1", {}, annotations=stale), "v2") == widget("v2", {})


def test_annotation_of_a_later_format_and_users_own_pass_through():
    annotations = {"carry.crdbridge/abc": '{"format":3,"new":1}', "mine": "1"}
    assert carried(dropping().convert(widget("v1", {}, annotations=annotations), "v2")) == annotations


def test_too_much_to_carry_fails_towards_storage():
    with pytest.raises(ConversionError, match=r"Widget w, v1 -> v2: .*256 KiB"):
        dropping(storage="v2").convert(widget("v1", {"x": "é" * 140_000}), "v2")


def test_too_much_to_carry_is_labelled_elsewhere_and_cannot_be_written_back():
    resource = dropping(storage="v1")
    away = resource.convert(widget("v1", {"a": "1", "x": "." * 270_000}), "v2")
    assert away == widget("v2", {"a": "1"}, labels={LABEL: "v1"})
    with pytest.raises(ConversionError, match='write it at "v1"'):
        resource.convert(away, "v1")


def test_forged_label_on_a_stored_object_does_not_fail_its_lists():
    assert dropping(storage="v1").convert(widget("v1", {}, labels={LABEL: "v2"}), "v2") == widget("v2", {})


def test_trip_back_that_raises_counts_as_not_carried():
    for storage in ("v1", "v2"):
        resource = two_versions(FREE, FREE, move("spec.a", "spec.b", down=int), storage=storage)
        if storage == "v1":
            assert resource.convert(widget("v1", {"a": "x"}), "v2")["metadata"]["labels"] == {LABEL: "v1"}
        else:
            with pytest.raises(ConversionError, match="would not convert back"):
                resource.convert(widget("v1", {"a": "x"}), "v2")


def live(resource, pending=False, **specs):
    pipeline = Pipeline(registry_of(resource), Crd(crd(**specs)), pending)
    return lambda obj, version: pipeline.convert(copy.deepcopy(obj), version)


def test_live_schemas_outrank_the_file():
    convert = live(two_versions(fields(), fields()), v1=fields(), v2=fields(new=STRING))
    away = convert(widget("v2", {"new": "1"}), "v1")
    assert away["spec"] == {}
    assert convert(away, "v2") == widget("v2", {"new": "1"})


def test_field_of_a_crd_that_the_watch_has_not_shown_yet_is_carried():
    convert = live(two_versions(fields(), fields(new=STRING)), pending=True, v1=fields(), v2=fields())
    assert convert(convert(widget("v2", {"new": "1"}), "v1"), "v2") == widget("v2", {"new": "1"})


def test_carried_field_returns_after_the_other_version_gains_it():
    away = dropping().convert(widget("v1", {"x": "1"}), "v2")
    later = two_versions(fields(x=STRING), fields(x=STRING))
    assert later.convert(away, "v1")["spec"] == {"x": "1"}
    assert later.convert(away | {"spec": {"x": "edit"}}, "v1")["spec"] == {"x": "edit"}


def test_storage_default_costs_no_annotation_in_a_cluster():
    specs = {"v1": fields(), "v2": fields(n=INTEGER | {"default": 3})}
    convert = live(two_versions(*specs.values()), **specs)
    assert not carried(convert(widget("v2", {"n": 3}), "v1"))
    assert carried(convert(widget("v2", {"n": 4}), "v1"))
