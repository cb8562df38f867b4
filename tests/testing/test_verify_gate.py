"""`strict`, and waivers."""

import pytest

from crdbridge import Resource
from crdbridge.rules import move, only
from crdbridge.testing import verify
from tests.support.schemas import STRING, crd, fields, two_versions

OLD, NEW = fields(a=STRING, b=STRING), fields(c=STRING, d=STRING)
FIRST, SECOND = move("spec.a", "spec.c"), move("spec.b", "spec.d")


def test_converter_that_maps_nothing_fails_only_when_strict():
    resource = two_versions(OLD, NEW)
    assert {finding.severity for finding in verify(resource)} == {"warning"}
    with pytest.raises(AssertionError, match=r"To accept it, allow carried-only:spec\.a"):
        verify(resource, strict=True)
    assert verify(two_versions(OLD, NEW, FIRST, SECOND), strict=True) == []


def test_output_without_a_required_field_fails_when_strict():
    new = fields(a=STRING, b=STRING, zone=STRING) | {"required": ["zone"]}
    with pytest.raises(AssertionError, match=r"invalid-output: .*v2, spec\.zone"):
        verify(two_versions(OLD, new, only("spec.zone", "v2")), strict=True)


def test_waiver_covers_its_own_path_and_no_other():
    resource = two_versions(OLD, NEW, FIRST)
    with pytest.raises(AssertionError, match=r"spec\.d") as failure:
        verify(resource, strict=True, allow=["carried-only:spec.b"])
    assert "spec.b" not in str(failure.value)
    found = verify(resource, strict=True, allow=["carried-only:spec.b", "carried-only:spec.d"])
    assert [finding.severity for finding in found] == ["info", "info"]


@pytest.mark.parametrize("waiver", ["carried-only:spec.a", "caried-only", "field-removed"])
def test_waiver_that_matches_nothing_is_reported(waiver):
    resource = two_versions(OLD, NEW, FIRST, SECOND)
    (finding,) = verify(resource, allow=[waiver])
    assert (finding.id, finding.severity) == ("unused-waiver", "warning")
    with pytest.raises(AssertionError, match=f'"{waiver}" matches no finding'):
        verify(resource, allow=[waiver], strict=True)


def test_annotation_may_hold_waivers_for_other_commands():
    document = crd(v1=OLD, v2=OLD)
    document["metadata"]["annotations"] = {
        "crdbridge/allow": "field-removed, carried-only, wrong-type:spec.a"
    }
    resource = Resource.from_crd(document)
    resource.between("v1", "v2")
    (finding,) = verify(resource)
    assert '"wrong-type:spec.a" in the annotation crdbridge/allow' in finding.message
