"""`cap` and `omit_zero`."""

import pytest

from crdbridge import ConversionError
from crdbridge.rules import cap, omit_zero
from tests.support.schemas import BOOLEAN, INTEGER, STRING, array, fields, two_versions, widget


def there_and_back(resource, spec):
    there = resource.convert(widget("v1", spec), "v2")
    assert resource.convert(there, "v1") == widget("v1", spec)
    return there


@pytest.mark.parametrize(
    ("bound", "options", "given", "capped"),
    [
        ({"maximum": 10}, {}, [11, 10, -11], [10, 10, -11]),
        ({"maximum": 10, "exclusiveMaximum": True}, {}, [10], [9]),
        ({"format": "int32"}, {}, [2**40], [2**31 - 1]),
        ({}, {"maximum": 5, "minimum": 1}, [6, 0, 3], [5, 1, 3]),
    ],
)
def test_cap_lowers_a_number_towards_its_version_and_carry_restores_it(bound, options, given, capped):
    resource = two_versions(
        fields(a=array(INTEGER)), fields(a=array(INTEGER | bound)), cap("spec.a[]", "v2", **options)
    )
    assert there_and_back(resource, {"a": given})["spec"] == {"a": capped}
    assert resource.convert(widget("v2", {"a": given}), "v1")["spec"] == {"a": given}


def test_an_edit_of_a_capped_number_wins():
    resource = two_versions(fields(a=INTEGER), fields(a=INTEGER | {"maximum": 10}), cap("spec.a", "v2"))
    assert resource.convert(there_and_back(resource, {"a": 99}) | {"spec": {"a": 7}}, "v1")["spec"] == {
        "a": 7
    }


@pytest.mark.parametrize(("schema", "cause"), [(INTEGER, "has no maximum"), (STRING, "needs a number")])
def test_cap_without_a_bound_or_a_number_is_refused_at_start(schema, cause):
    with pytest.raises(ConversionError, match=cause):
        two_versions(fields(a=schema), fields(a=schema), cap("spec.a", "v2")).convert(widget("v1", {}), "v2")


def test_omit_zero_removes_only_zeros_only_towards_its_version_and_carry_restores_them():
    both = fields(a=INTEGER, b=STRING, c=BOOLEAN, d=array(STRING))
    resource = two_versions(both, both, omit_zero([f"spec.{name}" for name in "abcd"], "v2"))
    zeros, others = {"a": 0, "b": "", "c": False, "d": []}, {"a": 1, "b": "0", "c": True, "d": [""]}
    assert there_and_back(resource, zeros)["spec"] == {}
    assert there_and_back(resource, others) == widget("v2", others)
    assert resource.convert(widget("v2", zeros), "v1")["spec"] == zeros
    assert there_and_back(resource, {}) == widget("v2", {})
