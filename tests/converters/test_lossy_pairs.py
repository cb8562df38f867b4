"""Expressions and functions that lose something both ways never undo an edit."""

import random
from itertools import product

import pytest

from crdbridge.rules import move
from tests.support.schemas import INTEGER, STRING, fields, two_versions, widget


def test_edit_that_up_cannot_give_wins_over_the_carried_value():
    capped = move("spec.a", "spec.b", up="self > 10 ? 10 : self", down="self")
    resource = two_versions(fields(a=INTEGER), fields(b=INTEGER), capped)
    view = resource.convert(widget("v1", {"a": 15}), "v2")
    stored = resource.convert(view | {"spec": {"b": 20}}, "v1")
    assert stored["spec"] == {"a": 20}
    assert resource.convert(stored, "v2")["spec"] == {"b": 20}


def by_tables(chance, size, width):
    """Each way is a random function of all the fields. `x` and `y` are in one version only."""
    values = list(product(range(size), repeat=width))
    old, new = "ab"[:width], "cd"[:width]
    resource = two_versions(
        fields(x=STRING, **dict.fromkeys(old, INTEGER)), fields(y=STRING, **dict.fromkeys(new, INTEGER))
    )

    def converter(source, target):
        table = {value: chance.choice(values) for value in values}

        def convert(obj):
            obj["spec"] = dict(zip(target, table[tuple(obj["spec"][name] for name in source)], strict=True))

        return convert

    resource.converter("v1", "v2")(converter(old, new))
    resource.converter("v2", "v1")(converter(new, old))
    return (
        resource,
        [dict(zip(old, each, strict=True)) for each in values],
        [dict(zip(new, each, strict=True)) for each in values],
    )


@pytest.mark.slow
@pytest.mark.parametrize(("size", "width"), [(4, 1), (2, 2), (3, 2)])
def test_what_is_written_is_read_back_whatever_the_functions_lose(size, width):
    for seed in range(150):
        chance = random.Random(seed)
        resource, at_v1, at_v2 = by_tables(chance, size, width)
        view = widget("v1", chance.choice(at_v1) | {"x": "1"})
        for version, other, specs in [("v2", "v1", at_v2), ("v1", "v2", at_v1)] * 3:
            view = resource.convert(view, version)
            view["spec"] |= chance.choice(specs) | ({"y": "2"} if version == "v2" and seed % 2 else {})
            assert resource.convert(resource.convert(view, other), version)["spec"] == view["spec"], seed
            assert version == "v2" or view["spec"]["x"] == "1"
