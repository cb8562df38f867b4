"""A rule works on what the rules before it wrote."""

import pytest

from crdbridge.rules import cast, join, move, only, split
from crdbridge_converters.errors import RegistryError
from tests.support.schemas import FREE, INTEGER, STRING, fields, two_versions, widget

X, Y = fields(x=STRING), fields(y=STRING)
UNWRAP, RENAME = move("spec.a.b", "spec.a"), move("spec.a.x", "spec.a.y")


def assert_converts(resource, old, new):
    converted = resource.convert(widget("v1", old), "v2")
    assert converted["spec"] == new
    assert resource.convert(converted, "v1") == widget("v1", old)


@pytest.mark.parametrize("wrapper", [fields(b=X), fields(b=X, other=STRING), FREE | fields(b=X)])
def test_fields_are_found_after_a_move_onto_their_parent(wrapper):
    resource = two_versions(fields(a=wrapper), fields(a=Y), UNWRAP, RENAME)
    assert_converts(resource, {"a": {"b": {"x": "1"}}}, {"a": {"y": "1"}})


def test_fields_are_found_after_a_move_onto_a_parent_further_up():
    resource = two_versions(
        fields(a=fields(b=fields(c=X))), fields(a=Y), move("spec.a.b.c", "spec.a"), RENAME
    )
    assert_converts(resource, {"a": {"b": {"c": {"x": "1"}}}}, {"a": {"y": "1"}})


def test_fields_are_found_on_the_way_back_from_a_new_wrapper():
    rules = RENAME, move("spec.a", "spec.a.b")
    resource = two_versions(fields(a=X), fields(a=fields(b=Y)), *rules)
    assert_converts(resource, {"a": {"x": "1"}}, {"a": {"b": {"y": "1"}}})


def test_value_keeps_its_type_after_a_move_onto_its_parent():
    resource = two_versions(fields(a=fields(b=STRING)), fields(a=INTEGER), UNWRAP, cast("spec.a", "spec.a"))
    assert_converts(resource, {"a": {"b": "1"}}, {"a": 1})


def test_misspelt_field_is_still_refused_after_a_move_onto_its_parent():
    resource = two_versions(fields(a=fields(b=X)), fields(a=Y), UNWRAP, move("spec.a.xx", "spec.a.y"))
    with pytest.raises(RegistryError, match=r"no field spec\.a\.xx .* the nearest is spec\.a\.x "):
        resource.convert(widget("v1", {}), "v2")


@pytest.mark.parametrize(
    ("rule", "old", "new"),
    [
        (split("spec.a", ["spec.gone", "spec.b"], ":"), {"a": "1:2", "z": ""}, {"b": "2", "z": ""}),
        (join(["spec.a", "spec.b"], "spec.gone", ":"), {"a": "1", "b": "2", "z": ""}, {"z": ""}),
    ],
)
def test_value_that_a_rule_writes_and_only_removes_is_carried(rule, old, new):
    before, after = (fields(**dict.fromkeys(names, STRING)) for names in ([*old, "gone"], new))
    assert_converts(two_versions(before, after, rule, only("spec.gone", "v1")), old, new)
