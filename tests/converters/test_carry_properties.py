"""Carry against converters that mangle anything."""

import copy
import json
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crdbridge.rules import key
from crdbridge_converters.carry.entry import Entry
from crdbridge_converters.values import canonical
from tests.support.schemas import FREE, fields, keyed, two_versions, widget

SEEDED = settings(derandomize=True, deadline=None, max_examples=400, database=None)
NAMES = st.sampled_from(["a", "b", "l", "name"])
VALUES = st.recursive(
    st.sampled_from([None, True, False, 0, 1, 1.5, "", "a", "b"]),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(NAMES, inner, max_size=4),
    max_leaves=25,
)
SPECS = st.dictionaries(NAMES, VALUES)


def mangle(value, chance):
    if chance.random() < 0.08:
        return chance.choice([0, "x", {}, [], {"a": [1]}, None])
    if isinstance(value, dict):
        added = {"added": {"deep": 1}} if chance.random() < 0.1 else {}
        return {name: mangle(value[name], chance) for name in sorted(value) if chance.random() > 0.15} | added
    if isinstance(value, list):
        items = [mangle(item, chance) for item in value if chance.random() > 0.15]
        items += [{"name": "new"}] * (chance.random() < 0.15)
        return items[::-1] if chance.random() < 0.3 else items
    return value


@pytest.mark.slow
@SEEDED
@given(SPECS, st.integers(0, 1000), st.booleans())
def test_round_trip_is_exact_whatever_the_converters_do(spec, seed, keys):
    resource = two_versions(FREE, FREE, *[key("spec.l", "name")] * keys)

    def converter(obj):
        mangled = mangle(obj["spec"], random.Random(f"{seed}{canonical(obj['spec'])}"))
        obj["spec"] = mangled if isinstance(mangled, dict) else {}

    resource.converter("v1", "v2")(converter)
    resource.converter("v2", "v1")(converter)
    obj = widget("v1", spec)
    assert canonical(resource.convert(resource.convert(obj, "v2"), "v1")) == canonical(obj)


STEPS = (
    NAMES | st.dictionaries(NAMES, VALUES, max_size=2) | st.lists(st.sampled_from(["f", 0, 1]), max_size=4)
)
ENTRIES = st.builds(
    Entry,
    format=st.just(1),
    version=st.just("v1"),
    path=st.builds(
        lambda head, rest: (*head, *rest),
        st.sampled_from([["spec"], ["spec", "l"], ["metadata"], []]),
        st.lists(STEPS, max_size=3),
    ),
    parent=st.integers(0, 3),
    value=VALUES,
    op=st.sampled_from(["set", "unset", "order"]),
    homeless=st.booleans(),
)


@pytest.mark.slow
@SEEDED
@given(st.lists(ENTRIES, max_size=5), SPECS)
def test_well_formed_forgery_never_raises_nor_changes_what_is_there(entries, inner):
    schema = fields(a=FREE, l=keyed(b=FREE))
    resource = two_versions(schema, schema)
    annotations = {}
    for entry in entries:
        raw = json.loads(entry.text())
        annotations[entry.key] = json.dumps(
            {k: v for k, v in raw.items() if (k, entry.op) != ("value", "unset")}
        )
    spec = {"a": inner, "l": [{"name": "a", "b": {"a": 1}}]}
    converted = resource.convert(widget("v2", copy.deepcopy(spec), annotations=annotations), "v1")
    assert converted["metadata"]["name"] == "w"
    if not any(entry.homeless for entry in entries):  # Such an entry may fill an absent field.
        returned = resource.convert(converted, "v2")["spec"]
        assert canonical(returned, nulls=False) == canonical(spec, nulls=False)
