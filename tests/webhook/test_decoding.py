"""Leaving managedFields as bytes gives what decoding everything gives."""

import random

import msgspec

from crdbridge.webhook.decoding import decode_object
from crdbridge_converters.values import decode, encode

VALUES = [None, 1, 1.5, "a", [], {}, [{"manager": "m"}], {"managedFields": [1]}, {"name": "n", "x": {"y": 1}}]


def test_any_object_decodes_whole():
    chance, kept_as_bytes = random.Random(0), 0
    for _ in range(2000):
        names = [
            name for name in ("apiVersion", "kind", "metadata", "spec", "status") if chance.random() < 0.9
        ]
        names += ["data"] * (chance.random() < 0.2)
        obj = {name: chance.choice(VALUES) for name in chance.sample(names, len(names))}
        decoded = decode_object(msgspec.Raw(msgspec.json.format(encode(obj), indent=chance.choice([-1, 2]))))
        assert decode(encode(decoded)) == obj
        if obj.get("metadata") == {"managedFields": [1]}:
            assert isinstance(decoded["metadata"]["managedFields"], msgspec.Raw)
            kept_as_bytes += 1
    assert kept_as_bytes > 100
