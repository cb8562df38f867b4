"""Generated objects are valid, and reach every field."""

import json

import pytest

from crdbridge.loader.resource import pipeline_of
from crdbridge.testing import verify
from crdbridge.verify.field_values import FieldValues
from crdbridge.verify.samples import Generator
from crdbridge_converters.schema.node import Schema
from crdbridge_converters.schema.validation import matches
from crdbridge_converters.values import encode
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
)
from tests.support.serving import established

PATTERNS = [r"^a(?i)bc$", r"^\pL{3}\p{Nd}$", r"^[[:alpha:]_]{4}-[^[:alpha:]]\z", r"^(?P<n>\Q.+\E)\x{41}$"]
FORMATS = [
    "byte",
    "cidr",
    "date",
    "date-time",
    "duration",
    "email",
    "hostname",
    "ipv4",
    "ipv6",
    "mac",
    "uri",
    "uuid4",
]
HARD = fields(
    patterns=fields(**{f"p{n}": STRING | {"pattern": pattern} for n, pattern in enumerate(PATTERNS)}),
    formats=fields(**{name: STRING | {"format": name} for name in FORMATS}),
    long=STRING | {"minLength": 40, "maxLength": 41, "pattern": "^x[a-f]+$"},
    small=INTEGER | {"format": "int32"},
    even=INTEGER | {"minimum": 1000, "exclusiveMinimum": True, "multipleOf": 2},
    ratio={"type": "number", "minimum": 0, "maximum": 1, "exclusiveMaximum": True},
    port={"x-kubernetes-int-or-string": True},
    maybe=STRING | {"nullable": True},
    either=fields(a=STRING, b=STRING) | {"oneOf": [{"required": ["a"]}, {"required": ["b"]}]},
    some=fields(a=STRING, b=STRING) | {"minProperties": 1},
    jobs=keyed(on=BOOLEAN | {"default": True}) | {"minItems": 2},
    tags=array(STRING) | {"x-kubernetes-list-type": "set"},
    by_name=mapping(fields(n=INTEGER) | {"required": ["n"]}),
    free=FREE,
    embedded=FREE | {"x-kubernetes-embedded-resource": True},
)


def generate(spec, seed=0):
    generator = Generator(pipeline_of(two_versions(spec, spec)), "v1", FieldValues(seed), seed)
    return [sample.obj for sample in generator.samples() if sample.whole], generator.unreached()


def test_apiserver_accepts_what_is_generated_and_changes_none_of_it(control_plane):
    objects, unreached = generate(HARD)
    assert unreached == []
    control_plane.kubectl("create", "-f", "-", input=json.dumps(crd(group="generated.test", v1=HARD)))
    established(control_plane, "widgets.generated.test")
    distinct = list({encode(obj): obj for obj in objects if "spec" in obj}.values())
    items = [obj | {"apiVersion": "generated.test/v1"} for obj in distinct]
    listing = json.dumps({"apiVersion": "v1", "kind": "List", "items": items})
    template = "jsonpath={.spec}{'\\n'}"
    reply = control_plane.kubectl("create", "--dry-run=server", "-o", template, "-f", "-", input=listing)
    assert len(items) > 200
    assert [json.loads(line) for line in reply.splitlines()] == [obj["spec"] for obj in items]


@pytest.mark.parametrize(
    ("raw", "expected"),
    [
        (STRING | {"nullable": True}, ["", None]),
        (INTEGER | {"format": "int32"}, [0, -(2**31), 2**31 - 1]),
        ({"x-kubernetes-int-or-string": True}, [0, "50%"]),
    ],
)
def test_edge_values_are_tried(raw, expected):
    values = FieldValues(0).of(Schema(raw))
    assert all(value in values for value in expected)


@pytest.mark.parametrize(
    "pattern",
    [*PATTERNS, r"^\p{Greek}+$", r"^\bzq\b-\d+$", r"(?im)^zq$", r"^z\\b$", "^q{900}$", "^(((q+)+)+)+$"],
)
def test_a_pattern_gets_short_strings_that_match(pattern):
    values = FieldValues(0).of(Schema(STRING | {"pattern": pattern}))
    assert values and all(matches(pattern, value) and len(value) <= 900 for value in values)


def test_a_pattern_gets_each_alternative_and_both_ends_of_a_count():
    values = FieldValues(0).of(Schema(STRING | {"pattern": "^(x|y|z)[0-9]{2,12}$"}))
    assert {value[0] for value in values} == set("xyz") and {3, 13} <= set(map(len, values))


def test_seed_decides_the_objects():
    spec = fields(a=STRING | {"pattern": "^[a-z]{5}$"}, n=INTEGER)
    assert generate(spec, 1) == generate(spec, 1) != generate(spec, 2)


def test_field_that_cannot_be_generated_is_reported():
    spec = fields(a=STRING, never=STRING | {"pattern": "^a$", "minLength": 2})
    found = verify(two_versions(spec, spec))
    assert {(each.id, each.severity, each.path) for each in found} == {
        ("not-generated", "info", "spec.never")
    }
