"""The rules about lists, on seeded random values and under `verify`."""

import random
from collections import Counter

import pytest

from crdbridge.loader.resource import pipeline_of
from crdbridge.rules import index, join, key, only, split, wrap
from crdbridge.testing import verify
from crdbridge_converters.schema.validation import accepts
from crdbridge_converters.values import clone, encode_sorted
from tests.support.schemas import INTEGER, STRING, array, fields, keyed, mapping, two_versions, widget

ITEM = fields(name=STRING, value=STRING, note=STRING)
NUMBERED = array(fields(name=INTEGER, value=STRING))
ADDRESS = STRING | {"samples": ["", "db", "db:", "db:1", "db:01", ":2"]}
PARTS = fields(host=STRING, port=INTEGER)
A, B, HOST_AND_PORT = "spec.a", "spec.b", ["spec.b.host", "spec.b.port"]

# The rules, and the schemas of spec.a at v1 and of spec.b at v2.
CASES = {
    "wrap": ([wrap(A, B)], STRING, array(STRING)),
    "unwrap": ([wrap(A, B)], array(ITEM), fields(name=STRING, value=STRING)),
    "unwrap keyed": ([wrap(A, B)], keyed(value=STRING), keyed(value=STRING)["items"]),
    "index": ([index(A, B, "name")], array(ITEM), mapping(fields(value=STRING, note=STRING))),
    "index keyed": ([index(A, B, "name", "value")], keyed(value=STRING, note=STRING), mapping(STRING)),
    "index keeping keys": ([index(A, B, "name")], array(ITEM), mapping(ITEM)),
    "unindex": ([index(A, B, "name", "value")], mapping(STRING), array(ITEM)),
    "index numbers": ([index(A, B, "name", "value")], NUMBERED, mapping(STRING)),
    "split": ([split(A, B, ",")], STRING, array(STRING)),
    "join numbers": ([join(A, B, ",")], array(INTEGER), STRING | {"samples": ["", "1", "01,2", "+3,3"]}),
    "split optional": ([split(A, HOST_AND_PORT, ":", optional=1)], ADDRESS, PARTS),
    "join optional": ([join(["spec.a.host", "spec.a.port"], B, ":", optional=1)], PARTS, ADDRESS),
}
ROUNDS = 100


def resource_of(case, storage=None):
    rules, old, new = CASES[case]
    return two_versions(fields(a=old, z=STRING), fields(b=new, z=STRING), *rules, storage=storage)


def random_value(chance, schema):
    if "samples" in schema:
        return chance.choice(schema["samples"])
    if schema["type"] == "string":
        return chance.choice(["a", "b", "c", "", "a,b"])
    if schema["type"] == "integer":
        return chance.choice([-1, 2, 10])
    if schema["type"] == "array":
        items = [random_value(chance, schema["items"]) for _ in range(chance.randrange(4))]
        if "x-kubernetes-list-map-keys" in schema:
            return list({item["name"]: item for item in items}.values())
        return items
    if "additionalProperties" in schema:
        names = chance.sample(["2", "10", "-1"], chance.randrange(4))
        return {name: random_value(chance, schema["additionalProperties"]) for name in names}
    return {
        name: random_value(chance, child)
        for name, child in schema["properties"].items()
        if name in schema.get("required", ()) or chance.random() < 0.8
    }


def random_spec(chance, resource, version):
    return {"z": "z"} | random_value(chance, pipeline_of(resource).schemas[version].at(["spec"]).raw)


@pytest.mark.parametrize(("source", "target"), [("v1", "v2"), ("v2", "v1")])
@pytest.mark.parametrize("case", CASES)
def test_round_trip_loses_nothing_and_an_edit_wins(case, source, target):
    chance, resource = random.Random(case), resource_of(case, storage=source)
    for _ in range(ROUNDS):
        obj = widget(source, random_spec(chance, resource, source))
        view = resource.convert(obj, target)
        assert resource.convert(view, source) == obj

        edited = view | {"spec": random_spec(chance, resource, target)}
        stored = resource.convert(edited, source)
        assert accepts(pipeline_of(resource).schemas[source].at(["spec"]), stored["spec"])
        assert resource.convert(stored, target)["spec"] == edited["spec"]


@pytest.mark.parametrize("case", CASES)
def test_what_a_rule_proves_is_true(case):
    chance, resource, proofs = random.Random(case), resource_of(case), Counter()
    for direction in pipeline_of(resource).directions.values():
        for _ in range(ROUNDS):
            obj = widget(direction.source, random_spec(chance, resource, direction.source))
            converted, proven = direction.attempt(clone(obj))
            proofs[proven] += 1
            if proven:
                assert encode_sorted(direction.back.run(converted)) == encode_sorted(obj)
    assert proofs[True] > ROUNDS / 4 and proofs[False]


def test_items_known_by_position_keep_what_they_carry_through_edits_in_place():
    chance, lacking = random.Random(0), fields(name=STRING, value=STRING)
    rules = key(A, by_position=True), only("spec.a[].note", "v1")
    resource = two_versions(fields(a=array(ITEM)), fields(a=array(lacking)), *rules)
    for _ in range(ROUNDS):
        items = random_value(chance, array(ITEM))
        view = resource.convert(widget("v1", {"a": items}), "v2")
        view["spec"]["a"] = [item | {"value": "edited"} for item in view["spec"]["a"]]
        assert resource.convert(view, "v1")["spec"] == {"a": [item | {"value": "edited"} for item in items]}
    assert verify(resource, strict=True) == []


@pytest.mark.slow
@pytest.mark.parametrize("case", ["wrap", "unwrap keyed", "index", "index keeping keys", "split"])
def test_verify_finds_no_fault_in_a_rule_that_maps_everything(case):
    assert verify(resource_of(case), strict=True) == []


def test_verify_finds_a_key_that_is_no_number():
    with pytest.raises(AssertionError, match="is not a plain whole number"):
        verify(resource_of("index numbers"))
