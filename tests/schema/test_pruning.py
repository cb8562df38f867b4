"""What is pruned, dropped and stored. A real apiserver is the judge."""

import json
from copy import deepcopy

from crdbridge_converters.schema.node import Schema
from crdbridge_converters.schema.pruning import as_stored, dropped_nulls, prune, pruned_places
from tests.support.api import CRDS, connect
from tests.support.schemas import FREE, INTEGER, STRING, array, crd, fields, mapping, widget
from tests.support.serving import unique, until

NULLABLE, DEFAULTED = STRING | {"nullable": True}, STRING | {"default": "d"}


def root(spec):
    return Schema(fields(spec=spec), root=True)


def test_undeclared_fields_are_found_at_any_depth_and_only_prune_removes_them():
    schema = root(fields(items=array(fields(a=STRING)), free=FREE))
    obj = widget("v1", {"items": [{"a": "x", "b": 1}], "free": {"c": 1}, "d": {"e": 1}})
    before = deepcopy(obj)
    places = [("spec", "items", 0, "b"), ("spec", "d")]
    assert (pruned_places(schema, obj), obj) == (places, before)
    assert prune(schema, obj) == places
    assert obj == widget("v1", {"items": [{"a": "x"}], "free": {"c": 1}})


def test_a_null_is_dropped_if_the_old_schema_kept_it_and_the_new_one_declares_it_not_nullable():
    old = fields(lost=NULLABLE, kept=NULLABLE, pruned=NULLABLE, never_kept=STRING, free=FREE)
    new = fields(lost=STRING, kept=NULLABLE, never_kept=STRING, free=FREE | fields(a=STRING))
    spec = dict.fromkeys(["lost", "kept", "pruned", "never_kept"]) | {"free": {"a": None, "b": None}}
    assert dropped_nulls(root(old), root(new), widget("v1", spec)) == [
        ("spec", "lost"),
        ("spec", "free", "a"),
    ]


def test_as_stored_gives_what_the_apiserver_stores(control_plane):
    cases = {
        "whole": (INTEGER, 90.0),
        "half": ({"type": "number"}, 0.5),
        "plain": (STRING, None),
        "nullable": (NULLABLE, None),
        "defaulted": (DEFAULTED, None),
        "both": (NULLABLE | DEFAULTED, None),
        "nested": (fields(a=DEFAULTED) | {"default": {}}, None),
        "absent": (fields(a=DEFAULTED), {"undeclared": 1}),
        "list": (array(DEFAULTED), ["a", None]),
        "map": (mapping(STRING), {"a": None, "b": "b"}),
        "defaultedMap": (mapping(DEFAULTED), {"a": None}),
        "free": (FREE | fields(a=STRING), {"a": None, "b": None, "c": [2.0]}),
    }
    schema = fields(**{name: node for name, (node, _) in cases.items()})
    group = f"{unique()}.test.io"
    obj = widget("v1", {name: value for name, (_, value) in cases.items()}, group)
    before = deepcopy(obj)
    widgets = f"/apis/{group}/v1/namespaces/default/widgets"
    with connect(control_plane) as api:
        api.post(CRDS, json=crd(group=group, v1=schema)).raise_for_status()
        until(lambda: api.get(widgets).is_success)
        stored = api.post(widgets, json=obj).raise_for_status().json()
        api.delete(f"{CRDS}/widgets.{group}").raise_for_status()
    # As text, since 90.0 == 90.
    ours = as_stored(root(schema), obj)
    assert json.dumps(ours["spec"], sort_keys=True) == json.dumps(stored["spec"], sort_keys=True)
    assert obj == before
