"""`strict`, and waivers."""

from pathlib import Path

import pytest

from crdbridge import Resource
from crdbridge.rules import move, only
from crdbridge.testing import verify
from tests.support.schemas import STRING, crd, fields, two_versions

OLD, NEW = fields(a=STRING, b=STRING), fields(c=STRING, d=STRING)
FIRST, SECOND = move("spec.a", "spec.c"), move("spec.b", "spec.d")


@pytest.mark.slow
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


def test_functions_that_map_nothing_fail_when_strict():
    resource = Resource.from_crd(crd(v1=OLD, v2=NEW))
    resource.converter("v1", "v2")(lambda obj: obj)
    resource.converter("v2", "v1")(lambda obj: obj)
    with pytest.raises(AssertionError, match=r"carried-only: .*v1, spec\.a"):
        verify(resource, strict=True)


def test_field_whose_edits_lose_to_another_is_reported_at_its_rule():
    rule = move("spec.a", "spec.b", one_way=True, on_conflict="keep")
    resource = two_versions(OLD, fields(b=STRING), rule)
    (finding,) = verify(resource)
    assert (finding.id, finding.version, finding.path) == ("edit-ignored", "v1", "spec.a")
    assert finding.object["spec"].keys() == {"a", "b"}
    assert (Path(finding.file).resolve(), finding.line) == (Path(__file__).resolve(), rule.origin.line)


@pytest.mark.parametrize("part", ["annotations", "labels"])
def test_entry_that_a_function_reads_is_generated_and_the_crash_has_its_line(part):
    def up(obj):
        return obj if int((obj["metadata"].get(part) or {}).get("example.com/replicas", "1")) else None

    resource = Resource.from_crd(crd(v1=OLD, v2=OLD))
    resource.between("v1", "v2")
    resource.converter("v1", "v2")(up)
    (finding,) = verify(resource, allow=["converter-crash"])
    assert list(finding.object["metadata"][part]) == ["example.com/replicas"]
    assert finding.line == up.__code__.co_firstlineno + 1
