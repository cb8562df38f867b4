"""What is pruned, dropped and stored. A real apiserver is the judge."""

import json
import random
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


def random_schema(chance, depth):
    if depth == 0:
        return chance.choice([STRING, FREE, fields(), {}])
    below = [random_schema(chance, depth - 1) for _ in range(2)]
    node = chance.choice([fields(a=below[0], b=below[1]), array(below[0]), mapping(below[0]), below[0]])
    return node | {"x-kubernetes-preserve-unknown-fields": True} if chance.random() < 0.15 else node


def random_value(chance, depth):
    if depth == 0 or chance.random() < 0.1:
        return chance.choice(["a", None, {}])
    if chance.random() < 0.4:
        return [random_value(chance, depth - 1) for _ in range(2)]
    return {name: random_value(chance, depth - 1) for name in "abc" if chance.random() < 0.5}


def test_quick_look_for_undeclared_fields_agrees_with_the_search():
    chance, pruned = random.Random(0), 0
    for _ in range(4000):
        schema, value, found = Schema(random_schema(chance, 3)), random_value(chance, 4), []
        schema._undeclared(value, (), found)
        assert schema.declares(value) == (not found), (schema.raw, value)
        pruned += bool(found)
    assert 400 < pruned < 3600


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
