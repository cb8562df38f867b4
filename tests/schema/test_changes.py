"""Schemas are compared by what they accept."""

import pytest

from crdbridge_converters.schema.cel_text import CelRule, new_rules
from crdbridge_converters.schema.comparison.changes import changes
from crdbridge_converters.schema.node import Schema
from crdbridge_converters.schema.paths import render
from tests.support.schemas import FREE, INTEGER, STRING, array, fields, keyed, mapping

NUMBER, EITHER = {"type": "number"}, {"x-kubernetes-int-or-string": True}
AB, ABC = fields(a=STRING, b=STRING), fields(a=STRING, b=STRING, c=STRING)
A, B, C = ({"required": [name]} for name in "abc")


def rules(*texts):
    return {"x-kubernetes-validations": [{"rule": text} for text in texts]}


def found(old, new):
    schemas = (Schema(fields(x=each), root=True) for each in (old, new))
    return [(each.kind, render(each.path)) for each in changes(*schemas) if each.severity == "error"]


STRICTER = [
    (EITHER, STRING, "type-changed"),
    (NUMBER, INTEGER, "type-changed"),
    (STRING | {"nullable": True}, STRING, "nullable-removed"),
    (STRING, STRING | {"enum": ["a"]}, "enum-tightened"),
    (STRING | {"enum": ["a", "b"]}, STRING | {"enum": ["b"]}, "enum-tightened"),
    (STRING, STRING | {"maxLength": 0}, "bound-tightened"),
    (STRING | {"enum": ["long"]}, STRING | {"enum": ["long"], "maxLength": 3}, "bound-tightened"),
    (INTEGER, INTEGER | {"minimum": 0}, "bound-tightened"),
    (NUMBER | {"maximum": 1}, NUMBER | {"maximum": 1, "exclusiveMaximum": True}, "bound-tightened"),
    (NUMBER | {"multipleOf": 0.1}, NUMBER | {"multipleOf": 0.3}, "bound-tightened"),
    (array(STRING), array(STRING) | {"minItems": 1}, "bound-tightened"),
    (STRING, STRING | {"format": "date-time"}, "format-tightened"),
    (STRING | {"format": "uuid"}, STRING | {"format": "uuid4"}, "format-tightened"),
    (STRING | {"pattern": "^[a-z0-9]+$"}, STRING | {"pattern": "^[a-z]+$"}, "pattern-tightened"),
    (FREE, {"type": "object"}, "pruning-enabled"),
    (AB, AB | {"allOf": [A]}, "logic-tightened"),
    (AB, AB | {"allOf": [{"properties": {"a": {"maxLength": 1}}}]}, "logic-tightened"),
    (AB | {"anyOf": [A, B]}, AB | {"anyOf": [A]}, "logic-tightened"),
    (AB | {"anyOf": [A, B]}, AB | {"oneOf": [A, B]}, "logic-tightened"),
    (AB | {"not": {"required": ["a", "b"]}}, AB | {"not": A}, "logic-tightened"),
    (INTEGER | rules("self <= 20"), INTEGER | rules("self <= 10"), "cel-tightened"),
]
SAME = [
    (STRING, STRING | {"description": "words", "minLength": 0, "format": "unknown", "pattern": ".*"}),
    (INTEGER | {"minimum": 1}, INTEGER | {"minimum": 0, "exclusiveMinimum": True, "multipleOf": 1}),
    (NUMBER | {"default": 1}, NUMBER | {"default": 1.0}),
    (STRING | {"enum": ["a", "b"]}, STRING | {"enum": ["b", "a"], "pattern": "^[ab]$"}),
    (STRING | {"maxLength": 3}, STRING | {"allOf": [{"maxLength": 3}]}),
    (EITHER, EITHER | {"anyOf": [INTEGER, STRING]}),
    (array(STRING), array(STRING) | {"x-kubernetes-list-type": "atomic"}),
    (AB, AB | {"x-kubernetes-map-type": "granular"}),
    (AB | {"oneOf": [A, B]}, AB | {"oneOf": [B, A]}),
    (AB | rules("self.a=='x' && has(self.b)"), AB | rules("has(self.b)", "(self.a == 'x')")),
]
PLACES = {
    "x": lambda schema: schema,
    "x[].y": lambda schema: array(fields(y=schema)),
    "x.*[]": lambda schema: mapping(array(schema)),
}


@pytest.mark.parametrize("path", PLACES)
@pytest.mark.parametrize(("loose", "strict", "id"), STRICTER)
def test_tightening_is_an_error_at_any_depth_and_loosening_is_not(loose, strict, id, path):
    loose, strict = PLACES[path](loose), PLACES[path](strict)
    assert found(loose, strict) == [(id, path)]
    assert found(strict, loose) == []


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (INTEGER | {"maximum": 9}, INTEGER | {"maximum": 2**63 - 1}),
        (NUMBER | {"maximum": 9}, NUMBER | {"maximum": 1e19}),
        (INTEGER, INTEGER | {"multipleOf": 0.5}),
        (INTEGER | {"multipleOf": 5}, INTEGER | {"multipleOf": 2.5}),
    ],
)
def test_limit_that_is_looser_until_the_apiserver_cuts_it_is_an_error(old, new):
    assert found(old, new) == [("bound-tightened", "x")]


@pytest.mark.parametrize(("one", "other"), SAME)
def test_another_spelling_is_no_change(one, other):
    assert found(one, other) == found(other, one) == []


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        (AB, fields(a=STRING), [("field-removed", "x.b")]),
        (AB, FREE, []),
        (AB, mapping(STRING), []),
        (mapping(STRING), AB, [("field-removed", "x.*")]),
        (FREE, mapping(STRING), [("type-changed", "x.*")]),
        (FREE, FREE | fields(a=STRING), []),
        (AB, AB | A, [("required-added", "x.a")]),
        (AB, fields(a=STRING, b=STRING, c=STRING | {"default": "d"}) | C, []),
        (AB | {"oneOf": [A, B]}, ABC | {"oneOf": [A, B, C]}, []),
        (AB, ABC | {"not": {"required": ["a", "c"]}} | rules("!has(self.c) || has(self.a)"), []),
        (STRING, EITHER | {"minimum": 1}, []),
        (STRING | {"default": "a"}, STRING, [("default-changed", "x")]),
        (keyed(), array(keyed()["items"]), [("list-type-changed", "x")]),
        (AB, AB | {"x-kubernetes-map-type": "atomic"}, [("map-type-changed", "x")]),
        (
            FREE,
            FREE | {"x-kubernetes-embedded-resource": True},
            [
                ("required-added", "x.apiVersion"),
                ("required-added", "x.kind"),
                ("format-tightened", "x"),
                ("type-changed", "x.metadata"),
                ("pruning-enabled", "x.metadata"),
            ],
        ),
    ],
)
def test_changes_of_structure(old, new, expected):
    assert found(old, new) == expected


def test_a_limit_on_the_name_counts():
    new = Schema(fields(metadata=fields(name=STRING | {"maxLength": 9})), root=True)
    [change] = changes(Schema(fields(), root=True), new)
    assert render(change.path) == "metadata.name"


@pytest.mark.parametrize(
    ("old", "new", "follows"),
    [
        ("a", "a || b", True),
        ("a || b", "a", False),
        ("a && b", "b // why", True),
        ("a == 'x y'", "a == 'xy'", False),
        ("c ? a : a && b", "b", False),
        ("!(a && b)", "b", False),
        ("size(self) > 1", "size(self) >= 1", True),
        ("size(self) >= 1", "size(self) > 1", False),
        ("self > 0 && self == oldSelf", "self > 0", False),
    ],
)
def test_a_cel_rule_that_follows_from_an_old_one_is_not_new(old, new, follows):
    assert new_rules([CelRule(old)], [CelRule(new)], lambda _: False) == ([] if follows else [CelRule(new)])


@pytest.mark.parametrize(
    ("old", "new", "loses"),
    [
        (AB, fields(a=STRING), True),
        (FREE, {"type": "object"}, True),
        (STRING, INTEGER, True),
        ({"properties": {"a": STRING}}, fields(a=STRING), False),
        (STRING, STRING | {"maxLength": 1}, False),
    ],
)
def test_only_a_change_that_leaves_a_value_no_place_loses_data(old, new, loses):
    [change] = changes(Schema(fields(x=old), root=True), Schema(fields(x=new), root=True))
    assert change.loses_data == loses
