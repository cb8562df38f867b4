"""Skipping the trip back, and carrying simple fields, give what the long way gives."""

import enum
import random
from collections import Counter
from functools import reduce

import pytest

from crdbridge import ConversionError, Resource
from crdbridge.loader.resource import registry_of
from crdbridge.rules import duration, join, move, only, split, under, wrap
from crdbridge_converters.carry import short_cuts as short_cut
from crdbridge_converters.carry.short_cuts import SimpleCarry
from crdbridge_converters.direction import Direction
from crdbridge_converters.errors import InputError
from crdbridge_converters.pipeline import Pipeline
from crdbridge_converters.schema.pruning import prune
from crdbridge_converters.values import MAX_DEPTH, clone, encode_sorted
from tests.support.as_webhook import convert_as_webhook
from tests.support.schemas import FREE, STRING, array, crd, fields, widget

ANY = {"x-kubernetes-preserve-unknown-fields": True}
PATHS = ["spec.a", "spec.b", "spec.g", "spec.g.a", "spec.g.b", "spec.h.a", "spec.s", "spec.g.s", "spec.t"]
IN_ITEMS = ["spec.l[].a", "spec.l[].b", "spec.l[].g.a"]
SCALARS = ["1m30s", "90s", "a", "b", 1, 90, 90.0, 1.5, True, None, "usual"]
EXPRESSIONS = ["self", "string(self)", "self == 'a' ? 'b' : self", "self.a", "[self]", "object.spec.b"]
CONSTANT = {"s": "usual"}
DEEP = reduce(lambda inner, _: [inner], range(MAX_DEPTH), 1)
METADATA = [{}, {}, {"labels": CONSTANT, "finalizers": ["a", "b"], "managedFields": [{}]}, {"unknown": 1}]


def random_spec_schema(chance, own_fields):
    group = fields(a=ANY, b=ANY, **{"s": ANY} if own_fields else {})
    own = {"s": ANY | {"default": "usual"}, "t": STRING} if own_fields else {}
    return fields(a=ANY, b=ANY, g=group, h=chance.choice([FREE, group]), l=array(FREE), **own)


def random_rule(chance):
    old, new, other = chance.sample(chance.choice([PATHS, PATHS[:6], IN_ITEMS]), 3)
    return chance.choice(
        [
            move(old, new),
            move(old, new),
            duration(old, new),
            move(old, new, values={"a": "b"}),
            only(old, "v2"),
            move(old, new, up=chance.choice(EXPRESSIONS), down=chance.choice([None, *EXPRESSIONS])),
            chance.choice(
                [
                    wrap(old, new),
                    move("spec.a", "metadata.annotations.a"),
                    under(["spec.h"], only("*", "v2")),
                    split(old, new, "m"),
                    split(old, [new, other], "m", absent=chance.choice([None, "a"]), optional=1),
                    join([old, other], new, "m", optional=1),
                ]
            ),
        ]
    )


def random_value(chance, depth):
    if depth == 0 or chance.random() < 0.1:
        return chance.choice([*SCALARS, {}])
    value = {name: chance.choice(SCALARS) for name in "abst" if chance.random() < 0.4}
    value |= {name: random_value(chance, depth - 1) for name in "gh" if chance.random() < 0.3}
    return value | ({"l": [random_value(chance, 1)]} if depth == 2 and chance.random() < 0.3 else {})


def declared(pipeline, obj):
    prune(pipeline.schemas[obj["apiVersion"][-2:]], obj)
    return obj


def touch(obj):
    if isinstance(obj["spec"], dict) and obj["spec"].get("a") == "b":
        obj["spec"]["a"] = "a"


def changing_spec(change):
    return lambda obj: change(obj["spec"]) if isinstance(obj.get("spec"), dict) else None


def rename(old, new):
    return changing_spec(lambda spec: spec.update({new: spec.pop(old)} if old in spec else {}))


def retyping(old, new):
    return changing_spec(lambda spec: spec.update(a=new) if spec.get("a", "") == old else None)


class Mode(enum.StrEnum):
    FAST = "fast"


FUNCTIONS = [
    (
        changing_spec(lambda spec: spec.setdefault("a", Mode.FAST) and None),
        changing_spec(lambda spec: spec.pop("a") and None if spec.get("a") is Mode.FAST else None),
    ),
    (lambda obj: touch(obj | {"spec": obj.get("spec")}), lambda obj: None),
    (rename("a", "b"), rename("b", "a")),
    (rename("a", "stray"), rename("stray", "a")),
    (rename("s", "a"), rename("a", "s")),
    (changing_spec(lambda spec: spec.update(g=CONSTANT)), changing_spec(lambda spec: spec.update(g={}))),
    (lambda obj: clone(obj), changing_spec(lambda spec: spec.update(g=CONSTANT) if "g" in spec else None)),
    (
        lambda obj: obj["metadata"].update(labels={"!": ""}),
        lambda obj: obj["metadata"].pop("labels", 0) and None,
    ),
    (lambda obj: obj.update(kind="Other"), lambda obj: obj.update(kind="Widget")),
    (lambda obj: obj.update(extra={1}), lambda obj: obj.pop("extra", 0) and None),
    (lambda obj: obj["metadata"].update(labels=CONSTANT), lambda obj: obj["metadata"]["labels"].clear()),
    (lambda obj: obj["metadata"].get("finalizers", []).reverse(),) * 2,
    (lambda obj: None, lambda obj: obj["metadata"].get("labels", {}).update(s="other")),
    (changing_spec(lambda spec: spec.update(g=CONSTANT)), changing_spec(lambda spec: spec["g"].clear())),
    (retyping(1, True), retyping(True, 1)),
    (retyping(1, True), lambda obj: None),
    (retyping("a", {"x"}), retyping(["x"], "a")),
    (retyping("a", ({"stray": 1},)), changing_spec(lambda spec: spec.update(a="a") if "a" in spec else None)),
    (retyping("a", DEEP), retyping(DEEP, "a")),
]


def outcome(pipeline, obj, target, as_webhook=False):
    notes = []
    try:
        if as_webhook:
            return convert_as_webhook(pipeline, obj, target, notes), notes
        return clone(pipeline.convert(clone(obj), target, notes)), notes
    except ConversionError as error:
        return None, str(error)


def cases(chance):
    schemas = {"v1": random_spec_schema(chance, False), "v2": random_spec_schema(chance, True)}
    if chance.random() < 0.3:
        schemas["v3"] = random_spec_schema(chance, chance.random() < 0.7)
    resource = Resource.from_crd(crd(chance.choice(list(schemas)), **schemas))
    if "v3" in schemas:
        resource.between("v2", "v3", *[move("spec.a", "spec.b")] * (chance.random() < 0.5))
    rules = [only(path, "v2") for path in PATHS[6:] if chance.random() < 0.8]
    rules += [random_rule(chance) for _ in range(chance.randrange(3))]
    resource.between("v1", "v2", *chance.sample(rules, len(rules)))
    if chance.random() < 0.5:
        up, down = chance.choice(FUNCTIONS)
        resource.converter("v1", "v2")(up)
        resource.converter("v2", "v1")(down)
    registry = registry_of(resource)
    pipeline = Pipeline(registry, chance.choice([None, registry.crd]))
    for _ in range(20):
        source, target = chance.sample(list(schemas), 2)
        obj = widget(source, random_value(chance, 2), **clone(chance.choice(METADATA)))
        # In a cluster's review, an object with none counts as a part.
        obj["metadata"].setdefault("managedFields", [{"manager": "a"}])
        yield pipeline, declared(pipeline, obj) if chance.random() < 0.9 else obj, target
        if there := outcome(pipeline, obj, target)[0]:
            yield pipeline, there, source
            yield pipeline, there | {"spec": random_value(chance, 2)}, source


@pytest.mark.slow
def test_short_cuts_change_no_result(monkeypatch):
    chance, everything, taken = random.Random(0), [], Counter()
    for _ in range(400):
        try:
            everything += cases(chance)
        except InputError:
            continue
    attempt, values_of = Direction.attempt, SimpleCarry.values_of

    def counted(direction, *arguments):
        converted, proven = attempt(direction, *arguments)
        taken["proven"] += proven
        return converted, proven

    def restored(*args):
        taken["restored"] += bool(values := values_of(*args))
        return values

    monkeypatch.setattr(Direction, "attempt", counted)
    monkeypatch.setattr(SimpleCarry, "values_of", restored)
    short = [outcome(*case) for case in everything]
    assert taken["proven"] > 1500 and taken["restored"] > 150

    def lossless(name):
        def counted(*args):
            taken[name] += bool(converted := function(*args))
            return converted

        function = getattr(short_cut, name).convert
        monkeypatch.setattr(getattr(short_cut, name), "convert", counted)

    lossless("_ByRules")
    lossless("_ByFunctions")
    monkeypatch.setattr(short_cut, "_SKIPPED_AFTER_A_LOSS", 0)
    for case, result in zip(everything, short, strict=True):
        assert encode_sorted(outcome(*case, as_webhook=True)) == encode_sorted(result), case[1:]
    assert taken["_ByRules"] > 1000 and taken["_ByFunctions"] > 200, taken
    assert CONSTANT == {"s": "usual"}

    monkeypatch.setattr(Direction, "attempt", lambda direction, obj, *_: (attempt(direction, obj)[0], False))
    monkeypatch.setattr(Direction, "run_unchecked", lambda direction, obj: None)
    monkeypatch.setattr(SimpleCarry, "values_in", lambda *_: None)
    for case, result in zip(everything, short, strict=True):
        assert encode_sorted(outcome(*case)) == encode_sorted(result), case[1:]
