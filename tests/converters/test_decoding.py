"""The typed ways to decode and to copy give what the plain ones do."""

import enum
import random
from collections import Counter, OrderedDict
from datetime import date
from decimal import Decimal

import msgspec
import pytest

from crdbridge_converters.decoding import Metadata, clone_encoded, decode_object, with_plain_metadata
from crdbridge_converters.values import (
    MAX_DEPTH,
    NotJson,
    canonical,
    checked_clone,
    decode,
    encode,
    encode_sorted,
    too_deep,
)

SCALARS = [None, True, 1, 1.0, 1.5, 2**70, "", "a<\u2028"]
METADATA = {
    "annotations": {"a": "b"},
    "creationTimestamp": None,
    "deletionGracePeriodSeconds": 0,
    "deletionTimestamp": "2026-01-02T03:04:05Z",
    "finalizers": ["a"],
    "generateName": "w-",
    "generation": 1,
    "labels": {},
    "managedFields": [{"manager": "m"}],
    "name": "w",
    "namespace": "n",
    "ownerReferences": [{"name": "o", "controller": True}],
    "resourceVersion": "1",
    "selfLink": "/w",
    "uid": "u",
}


class Colour(enum.StrEnum):
    RED = "red"


class Size(enum.IntEnum):
    SMALL = 1


FROM_PYTHON = [float("nan"), float("inf"), Decimal(1), date(2026, 1, 2), b"a", (1,), {1}, {1: 2}]
FROM_PYTHON += [Colour.RED, Size.SMALL, {Colour.RED: 1}, OrderedDict(a=1)]


def random_value(chance, leaves):
    value = chance.choice(leaves)
    for _ in range(chance.choice([0, 1, 2, 3, 3, 12, 25, MAX_DEPTH - 1, MAX_DEPTH, MAX_DEPTH + 1])):
        value = chance.choice([[value], {"a": value}, {"a": value, "b": 1}])
    return value


def random_object(chance):
    metadata = {name: value for name, value in METADATA.items() if chance.random() < 0.5}
    if chance.random() < 0.2:
        metadata[chance.choice([*METADATA, "unknown"])] = random_value(chance, SCALARS)
    obj = {"apiVersion": "test.io/v1", "kind": "Widget", "metadata": metadata}
    for name, share in {"spec": 0.9, "status": 0.3, "data": 0.1, "metadata": 0.05, "kind": 0.05}.items():
        if chance.random() < share:
            obj[name] = random_value(chance, SCALARS)
    return {name: obj[name] for name in chance.sample(list(obj), len(obj))}


def without_managed_fields(obj):
    return obj | {"metadata": obj["metadata"] | {"managedFields": None}}


@pytest.mark.slow
def test_any_object_decodes_whole_and_none_too_deep_has_typed_metadata():
    chance, seen = random.Random(0), Counter()
    for _ in range(2000):
        obj = random_object(chance)
        decoded = decode_object(msgspec.Raw(msgspec.json.format(encode(obj), indent=chance.choice([-1, 0]))))
        plain = with_plain_metadata(decoded)
        for each in (decoded, plain):
            assert encode_sorted(decode(encode(each))) == encode_sorted(obj)
        assert type(plain["metadata"]) is type(obj["metadata"])
        is_typed = type(decoded["metadata"]) is Metadata
        assert not (is_typed and too_deep(without_managed_fields(obj)))
        seen[is_typed, too_deep(obj)] += 1
    assert min(seen[True, False], seen[False, False], seen[False, True]) > 100, seen


def decoded_with(metadata):
    return decode_object(msgspec.Raw(encode({"apiVersion": "a", "kind": "b", "metadata": metadata})))


@pytest.mark.parametrize("unusual", [{}, {"unknown": 1}, {"labels": None}])
def test_managed_fields_stay_as_bytes(unusual):
    metadata = with_plain_metadata(decoded_with(METADATA | unusual))["metadata"]
    assert isinstance(metadata["managedFields"], msgspec.Raw)


def test_converters_get_no_managed_fields():
    assert "managedFields" not in decoded_with(METADATA)["metadata"].for_converters()


def containers(value):
    children = value.values() if isinstance(value, dict) else value
    return {id(value)}.union(*map(containers, children)) if isinstance(value, dict | list) else set()


@pytest.mark.slow
def test_quick_copy_is_the_checked_one():
    chance, refused = random.Random(0), 0
    for _ in range(1000):
        value = {"spec": random_value(chance, SCALARS + FROM_PYTHON)}
        try:
            expected = checked_clone(value)
        except NotJson:
            refused += 1
            with pytest.raises(NotJson):
                clone_encoded(value, encode(value))
            continue
        copy = clone_encoded(value, encode(value))
        assert repr(copy) == repr(expected)  # An enum's member equals its value, and encodes like it.
        assert not containers(copy) & containers(value)
    assert 200 < refused < 800


@pytest.mark.parametrize("number", [0.0, -0.0, 7.0, -7.0, 1e15, 1e16, -1.25e17, 1e22, 1.5e300])
def test_whole_float_is_canonical_as_its_integer_wherever_it_stands(number):
    for wrap in (lambda n: n, lambda n: [n], lambda n: [n, "a"], lambda n: {"b": n, "a": [0.5, "1.0,"]}):
        assert canonical(wrap(number)) == encode_sorted(wrap(int(number)))
