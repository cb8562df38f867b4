"""What `modernize` makes of allOf, anyOf, oneOf and not, with no cluster."""

from crdbridge.v1beta1.modernizing import modernize
from crdbridge_converters.crd import Crd
from tests.v1beta1.crds import legacy

CLOSED = {"required": ["a"], "additionalProperties": False}
"""v1 cannot say `additionalProperties` inside a junctor, so this branch comes to accept more."""


def modernized(field):
    """The field's schema in v1, and the notes on it."""
    rewrite = modernize(Crd(legacy({"properties": {"spec": field}})))
    schema = rewrite.value["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
    return schema["properties"]["spec"], "\n".join(rewrite.notes)


def test_integer_or_string_becomes_the_extension_for_it():
    field, notes = modernized({"anyOf": [{"type": "integer"}, {"type": "string"}]})
    # Without a type it took null too, since the apiserver applies no junctor to a null.
    assert (field, notes) == ({"x-kubernetes-int-or-string": True, "nullable": True}, "")


def test_one_of_stays_when_its_branches_keep_their_meaning():
    branches = [{"required": ["a"]}, {"required": ["b"]}]
    field, notes = modernized({"type": "object", "oneOf": branches})
    assert (field["oneOf"], notes) == (branches, "")


def test_one_of_becomes_any_of_when_a_branch_accepts_more():
    field, notes = modernized({"type": "object", "oneOf": [CLOSED, {"required": ["b"]}]})
    assert "oneOf" not in field
    assert field["anyOf"] == [{"required": ["a"]}, {"required": ["b"]}]
    assert "oneOf becomes anyOf" in notes


def test_not_is_dropped_when_it_would_refuse_more():
    field, notes = modernized({"type": "object", "not": CLOSED})
    assert "not" not in field
    assert "cannot express this `not`" in notes
