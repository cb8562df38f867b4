"""Each rule, used well and used badly."""

import pytest

from crdbridge.rules import cast, fill, index, inherit, join, move, only, quantity, scale, split, under, wrap
from crdbridge.testing import verify
from tests.support.schemas import BOOLEAN, INTEGER, STRING, array, fields, keyed, mapping, two_versions


def text(pattern):
    return STRING | {"pattern": f"^({pattern})$"}


def between(low, high):
    return INTEGER | {"minimum": low, "maximum": high}


def one_of(*values):
    return STRING | {"enum": list(values)}


def requiring(schema, *names):
    return schema | {"required": list(names)}


def found(old, new, *rules, **options):
    """The findings of a strict run, as `id:path`."""
    try:
        return {
            f"{each.id}:{each.path}"
            for each in verify(two_versions(old, new, *rules, **options), strict=True)
        }
    except AssertionError as failure:
        heads = [line.split(": ")[:2] for line in str(failure).splitlines() if not line.startswith(" ")]
        return {f"{id}:{place.rpartition(', ')[2]}" for id, place in heads}


WORD = text("[a-z]+")
ADDRESS = requiring(fields(host=WORD, port=between(0, 99)), "host")
SIZED = fields(unit=one_of("s", "m"), n=between(0, 100))
WELL = {
    "cast of an annotation, which stays if it does not fit": (
        fields(),
        fields(n=INTEGER),
        cast('metadata.annotations["example.com/n"]', "spec.n"),
    ),
    "fill from a label, which stays if it does not fit": (
        fields(),
        fields(b=one_of("gold", "silver")),
        fill("spec.b", "v2", expr="object.metadata.labels['example.com/tier']"),
    ),
    "cast to integer": (fields(a=text("0|[1-9][0-9]?")), fields(a=between(0, 99)), cast("spec.a", "spec.a")),
    "cast to boolean": (fields(a=one_of("true", "false")), fields(b=BOOLEAN), cast("spec.a", "spec.b")),
    "scale": (fields(a=between(0, 10)), fields(b=between(0, 600)), scale("spec.a", "spec.b", 60)),
    "quantity": (
        fields(a=text("0|[1-9][0-9]?Mi")),
        fields(b=between(0, 99)),
        quantity("spec.a", "spec.b", "Mi"),
    ),
    "wrap": (fields(a=STRING), fields(b=array(STRING)), wrap("spec.a", "spec.b")),
    "wrap an object": (fields(a=ADDRESS), fields(b=array(ADDRESS)), wrap("spec.a", "spec.b")),
    "index": (
        fields(a=keyed(n=INTEGER)),
        fields(b=mapping(fields(n=INTEGER))),
        index("spec.a", "spec.b", "name"),
    ),
    "index a value": (
        fields(a=array(fields(name=STRING, n=INTEGER))),
        fields(b=mapping(INTEGER)),
        index("spec.a", "spec.b", "name", "n"),
    ),
    "split": (
        fields(a=text("[a-z]+(:[1-9]?[0-9])?")),
        fields(b=ADDRESS),
        split("spec.a", ["spec.b.host", "spec.b.port"], ":", optional=1),
    ),
    "split into a list": (fields(a=STRING), fields(b=array(STRING)), split("spec.a", "spec.b", ",")),
    "join": (fields(a=array(STRING)), fields(b=STRING), join("spec.a", "spec.b", ",")),
    "fill": (
        fields(a=STRING),
        requiring(fields(a=STRING, b=STRING), "b"),
        fill("spec.b", "v2", expr="object.metadata.name + '-tls'"),
    ),
    "computed move": (
        fields(on=BOOLEAN),
        fields(mode=one_of("On", "Off")),
        move("spec.on", "spec.mode", up="self ? 'On' : 'Off'", down="self == 'On'"),
    ),
    "under": (
        fields(x=fields(a=STRING), y=array(fields(a=STRING))),
        fields(x=fields(b=STRING), y=array(fields(b=STRING))),
        under(["spec.x", "spec.y[]"], move("a", "b")),
    ),
    "inherit": (
        fields(a=STRING),
        fields(a=STRING, b=INTEGER),
        only("spec.b", "v2"),
        inherit("example.com/kept", "v2"),
    ),
    "when": (
        SIZED,
        SIZED,
        move("spec.n", "spec.n", up="100 - self", down="100 - self", when="object.spec.unit == 'm'"),
    ),
    "when, with a rule for each case": (
        requiring(fields(kind=one_of("Secret", "Map"), name=STRING), "kind"),
        requiring(fields(kind=one_of("Secret", "Map"), secret=STRING, map=STRING), "kind"),
        move("spec.name", "spec.secret", when="object.spec.kind == 'Secret'"),
        move("spec.name", "spec.map", when="object.spec.kind == 'Map'"),
    ),
    "move that has no rival": (
        fields(a=STRING),
        fields(b=STRING),
        move("spec.a", "spec.b", on_conflict="keep"),
    ),
    "picked item to a field": (
        fields(c=array(requiring(fields(type=STRING, reason=STRING), "type"))),
        fields(c=array(requiring(fields(type=STRING, reason=STRING), "type")), why=STRING),
        move("spec.c[type=Ready].reason", "spec.why"),
    ),
    "when, one way": (
        fields(a=STRING),
        fields(b=STRING),
        only("spec.b", "v2"),
        move("spec.a", "spec.b", one_way=True, when="self != ''"),
    ),
    "rounding": (
        fields(a=between(0, 6000)),
        fields(b=between(0, 100)),
        move("spec.a", "spec.b", up="self / 60", down="self * 60"),
    ),
    "inherit of a mapped field": (
        fields(a=STRING),
        fields(a=STRING, b=INTEGER),
        only("spec.b", "v2"),
        inherit("example.com/kept", "v2", "spec.a", "spec.b"),
    ),
    "annotation": (fields(), fields(a=STRING), move('metadata.annotations["example.com/a"]', "spec.a")),
}

ITEMS = array(requiring(fields(type=STRING, n=INTEGER), "type"))
BADLY = {
    "cast of any text": (
        "object-refused:spec.a",
        fields(a=STRING),
        fields(a=INTEGER),
        cast("spec.a", "spec.a"),
    ),
    "cast past a bound": (
        "invalid-output:spec.a",
        fields(a=text("[0-9]{1,3}")),
        fields(a=between(0, 99)),
        cast("spec.a", "spec.a"),
    ),
    "scale past int32": (
        "invalid-output:spec.b",
        fields(a=INTEGER | {"format": "int32"}),
        fields(b=INTEGER | {"format": "int32"}),
        scale("spec.a", "spec.b", 1000),
    ),
    "quantity in the wrong unit": (
        "invalid-output:spec.b",
        *WELL["quantity"][:2],
        quantity("spec.a", "spec.b", "Ki"),
    ),
    "wrap into a required field": (
        "invalid-output:spec.a",
        requiring(fields(a=STRING), "a"),
        requiring(fields(b=array(STRING)), "b"),
        wrap("spec.a", "spec.b"),
    ),
    "index of too few fields": (
        "carried-only:spec.a[].m",
        fields(a=keyed(n=INTEGER, m=INTEGER)),
        fields(b=mapping(INTEGER)),
        index("spec.a", "spec.b", "name", "n"),
    ),
    "index by an integer": (
        "stored-object-refused:spec.b",
        fields(a=array(fields(port=INTEGER, n=INTEGER))),
        fields(b=mapping(INTEGER)),
        index("spec.a", "spec.b", "port", "n"),
    ),
    "split with a part that may be missing": (
        "object-refused:spec.a",
        *WELL["split"][:2],
        split("spec.a", ["spec.b.host", "spec.b.port"], ":"),
    ),
    "join with the wrong separator": (
        "invalid-output:spec.b",
        fields(a=array(WORD)),
        fields(b=text("[a-z,]*")),
        join("spec.a", "spec.b", ";"),
    ),
    "fill from an optional field": (
        "invalid-output:spec.b",
        *WELL["fill"][:2],
        fill("spec.b", "v2", expr="self.a + '-tls'"),
    ),
    "computed move that is wrong in one branch": (
        "invalid-output:spec.b",
        fields(a=STRING),
        fields(b=one_of("A", "B")),
        move(
            "spec.a",
            "spec.b",
            up="self == 'legacy' ? 'C' : self == 'a' ? 'A' : 'B'",
            down="self == 'A' ? 'a' : 'b'",
        ),
    ),
    "computed move with two factors": (
        "directions-disagree:spec.a",
        fields(a=between(0, 10)),
        fields(b=between(0, 60)),
        move("spec.a", "spec.b", up="self * 6", down="self / 60"),
    ),
    "computed move that is inverted going down": (
        "directions-disagree:spec.on",
        *WELL["computed move"][:2],
        move("spec.on", "spec.mode", up="self ? 'On' : 'Off'", down="self == 'Off'"),
    ),
    "under with a place left out": (
        "carried-only:spec.y[].a",
        *WELL["under"][:2],
        under("spec.x", move("a", "b")),
    ),
    "inherit of half an object": (
        "invalid-output:spec.b.host",
        fields(),
        fields(b=ADDRESS),
        only("spec.b", "v2"),
        inherit("example.com/kept", "v2", "spec.b.port"),
    ),
    "when that is misspelt": (
        "carried-only:spec.map",
        *WELL["when, with a rule for each case"][:3],
        move("spec.name", "spec.map", when="object.spec.kind == 'map'"),
    ),
    "when that never holds": (
        "not-generated:spec.n",
        SIZED,
        SIZED,
        scale("spec.n", "spec.n", 60, when="object.spec.unit == 'minutes'"),
    ),
    "when of an annotation": (
        "invalid-output:spec.n",
        SIZED,
        SIZED,
        scale("spec.n", "spec.n", 60, when="object.metadata.annotations['example.com/unit'] == 'minutes'"),
    ),
    "picked item of the wrong type": (
        "wrong-type:spec.why",
        fields(c=ITEMS),
        fields(c=ITEMS, why=STRING),
        move("spec.c[type=Ready].n", "spec.why"),
    ),
}


@pytest.mark.parametrize("case", BADLY)
@pytest.mark.slow
def test_rule_that_does_not_fit_is_found(case):
    expected, *step = BADLY[case]
    assert expected in found(*step)


@pytest.mark.parametrize("case", WELL)
def test_rule_that_fits_its_schemas_passes_when_strict(case):
    assert found(*WELL[case]) == set()


MANY = {f"field{number}": STRING for number in range(120)}
DEFAULTED = STRING | {"default": "x"}


@pytest.mark.parametrize(
    ("value", "rest", "target"),
    [
        pytest.param(STRING, fields(b=DEFAULTED), "spec.b", id="default"),
        pytest.param(STRING, requiring(fields(b=STRING), "b"), "spec.b", id="required"),
        pytest.param(ADDRESS, fields(t=fields(b=ADDRESS)), "spec.t.b", id="object"),
        pytest.param(array(ADDRESS), fields(t=fields(b=array(ADDRESS))), "spec.t.b", id="list"),
        pytest.param(
            STRING, fields(t=fields(b=STRING, **MANY)), "spec.t.b", id="wide", marks=pytest.mark.slow
        ),
        pytest.param(STRING, fields(c=keyed(why=STRING)), "spec.c[name=Ready].why", id="picked"),
    ],
)
@pytest.mark.slow
def test_move_that_keeps_its_target_is_reported_once_as_ignoring_edits(value, rest, target):
    old = rest | {"properties": rest["properties"] | {"a": value}}
    rule = move("spec.a", target, one_way=True, on_conflict="keep")
    assert found(old, rest, rule) == {"edit-ignored:spec.a"}


def test_second_of_two_moves_to_one_field_is_reported_as_ignoring_edits():
    rules = [move(f"spec.{name}", "spec.c", one_way=True, on_conflict="keep") for name in ("a", "t.b")]
    assert "edit-ignored:spec.t.b" in found(fields(a=STRING, t=fields(b=STRING)), fields(c=STRING), *rules)
