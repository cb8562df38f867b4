"""Each kind of fault, planted and found."""

import itertools
import time

import pytest

from crdbridge import ConversionError, Resource
from crdbridge.catalogue import Id
from crdbridge.rules import duration, key, move, only
from crdbridge.testing import verify
from crdbridge.verify.faults import FIXES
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
    widget,
)

SPEC = fields(a=STRING, n=INTEGER, on=BOOLEAN)
SECONDS = {"type": "string", "pattern": "^[0-9]{1,4}s$"}


def everything(resource, **options):
    """Every finding, with errors waived so that they are returned too."""
    found = verify(resource, allow=FIXES, **options)
    return [finding for finding in found if finding.id != Id.UNUSED_WAIVER]


def summary(findings):
    return {(finding.id, finding.version, finding.path) for finding in findings}


def functions(up, down=lambda spec: None, old=SPEC, new=SPEC, carry=True):
    resource = Resource.from_crd(crd(v1=old, v2=new), carry=carry)
    resource.converter("v1", "v2")(lambda obj: (up(obj.get("spec") or {}), None)[1])
    resource.converter("v2", "v1")(lambda obj: (down(obj.get("spec") or {}), None)[1])
    return resource


def refuse_negative(spec):
    if spec.get("n", 0) < 0:
        raise ConversionError("is negative", "spec.n")


@pytest.mark.slow
def test_clean_rules_give_no_finding():
    old = fields(cron=STRING, jobs=keyed(timeout=SECONDS | {"pattern": "^([0-9]{1,4}[hms]){1,3}$"}))
    new = fields(schedule=STRING, zone=STRING, jobs=keyed(seconds=INTEGER | {"minimum": 0, "maximum": 10**9}))
    rules = move("spec.cron", "spec.schedule"), duration("spec.jobs[].timeout", "spec.jobs[].seconds")
    found = verify(two_versions(old, new, *rules, only("spec.zone", "v2")))
    assert summary(found) == {("invalid-output", "v1", "spec.jobs[].timeout")}
    assert verify(two_versions(fields(cron=STRING), fields(schedule=STRING), rules[0])) == []


def test_function_that_maps_and_respells_gives_no_finding():
    def rename(old, new):
        return lambda spec: old in spec and spec.update({new: spec.pop(old).strip()})

    assert verify(functions(rename("a", "b"), rename("b", "a"), fields(a=STRING), fields(b=STRING))) == []


def test_crash_is_an_error_with_its_line_and_smallest_object():
    resource = functions(lambda spec: spec.get("on") and 1 // spec.get("n", 1))
    with pytest.raises(AssertionError, match=r"converter-crash.*ZeroDivisionError.*test_verify.py:\d+"):
        verify(resource)
    (finding,) = everything(resource)
    assert finding.object["spec"] == {"on": True, "n": 0}


def test_crash_on_a_value_that_only_the_converter_knows():
    resource = Resource.from_crd(crd(v1=SPEC, v2=SPEC))
    resource.between("v1", "v2")
    resource.converter("v1", "v2")(
        lambda obj: 1 / 0 if (obj.get("spec") or {}).get("a") == "Legacy" else None
    )
    assert [finding.object["spec"] for finding in everything(resource)] == [{"a": "Legacy"}]


@pytest.mark.parametrize(
    "read",
    [
        lambda obj: obj.get("spec", {}).get("a"),
        lambda obj: obj["metadata"]["name"],
        lambda obj: obj.get("spec") and obj["spec"]["a"],
    ],
    ids=["null spec", "no metadata", "required field missing"],
)
def test_crash_on_a_partial_object(read):
    spec = SPEC | {"required": ["a"]}
    resource = Resource.from_crd(crd(v1=spec, v2=spec))
    resource.between("v1", "v2")
    resource.converter("v2", "v1")(lambda obj: (read(obj), None)[1])
    (finding,) = everything(resource)
    assert finding.id == "converter-crash" and "partial object" in finding.message


@pytest.mark.parametrize(
    "source",
    [itertools.count().__next__, pytest.param(lambda: int(time.time()), marks=pytest.mark.slow)],
    ids=["state", "clock"],
)
def test_converter_that_is_not_deterministic(source):
    found = everything(functions(lambda spec: spec.update(n=source())))
    assert ("not-deterministic", "v2", "spec.n") in summary(found)


def test_undeclared_and_mistyped_output():
    def up(spec):
        if spec.get("on"):
            spec["typo"] = 1
        if "n" in spec:
            spec["n"] = str(spec["n"])

    assert summary(everything(functions(up))) == {
        ("undeclared-field", "v2", "spec.typo"),
        ("wrong-type", "v2", "spec.n"),
    }


def test_loss_without_carry_is_an_error_unless_declared():
    old = fields(a=STRING, kept=STRING, lost=BOOLEAN)
    found = everything(two_versions(old, fields(kept=STRING), only("spec.a", "v1"), carry=False))
    assert summary(found) == {("round-trip-differs", "v1", "spec.lost")}
    rules = only("spec.a", "v1", carry=False), only("spec.lost", "v1")
    assert verify(two_versions(old, fields(kept=STRING), *rules)) == []


def test_object_labelled_incomplete_is_a_round_trip_that_differs():
    new = fields(n=INTEGER | {"minimum": 0})
    found = everything(
        functions(refuse_negative, lambda spec: spec.get("n") and spec.update(n=-1), SPEC, new)
    )
    assert ("round-trip-differs", "v2", "spec.n") in summary(found)


@pytest.mark.parametrize(
    ("storage", "id", "raises"), [("v1", "stored-object-refused", True), ("v2", "object-refused", False)]
)
def test_refusal_is_an_error_only_at_the_storage_version(storage, id, raises):
    new = fields(s=INTEGER | {"minimum": 0, "maximum": 100})
    resource = two_versions(fields(t=STRING), new, duration("spec.t", "spec.s"), storage=storage)
    (finding,) = [each for each in everything(resource) if "refused" in each.id]
    assert (finding.id, finding.path, finding.object["spec"]) == (id, "spec.t", {"t": ""})
    assert (Id(id).severity == "error") == raises


@pytest.mark.parametrize(
    ("rule", "is_refused"),
    [
        ("self.t.matches('^[0-9]{1,9}s$')", False),
        ("self.t != 'never'", True),
        ("self.a != ''", True),
        ("self.t == oldSelf.t", True),
    ],
)
def test_cel_rule_excuses_a_refusal_only_if_it_guards_the_field(rule, is_refused):
    old = fields(t=STRING, a=STRING) | {"x-kubernetes-validations": [{"rule": rule}]}
    resource = two_versions(old, fields(s=INTEGER, a=STRING), duration("spec.t", "spec.s"), storage="v1")
    ids = [each.id for each in everything(resource) if each.version == "v1"]
    assert ("stored-object-refused" in ids) == is_refused


@pytest.mark.parametrize(
    "limit", [{"enum": ["a"]}, {"maxLength": 1}, {"pattern": "^a(?i)b$"}], ids=lambda limit: next(iter(limit))
)
def test_output_that_breaks_a_limit_is_a_warning(limit):
    (finding,) = verify(two_versions(fields(a=STRING), fields(a=STRING | limit)))
    assert (finding.id, finding.severity, finding.path) == ("invalid-output", "warning", "spec.a")


def test_output_that_lacks_a_required_field():
    found = verify(two_versions(SPEC, SPEC | {"required": ["a"]}))
    assert summary(found) == {("invalid-output", "v2", "spec.a")}


def test_forgotten_mapping_is_reported_once_at_its_top():
    old = fields(a=STRING, tls=fields(cert=STRING, key=STRING), pods=mapping(fields(x=BOOLEAN, y=STRING)))
    found = verify(two_versions(old, fields(a=STRING, pods=mapping(fields(y=STRING)))))
    assert [(each.id, each.path) for each in found] == [
        ("carried-only", "spec.pods.*.x"),
        ("carried-only", "spec.tls"),
    ]


def test_field_that_a_function_drops_is_reported_though_both_versions_have_it():
    assert summary(verify(functions(lambda spec: spec.pop("n", None)))) == {("carried-only", "v1", "spec.n")}


@pytest.mark.slow
def test_carry_in_a_list_needs_a_key():
    old, new = fields(jobs=array(fields(id=STRING, x=STRING))), fields(jobs=array(fields(id=STRING)))
    found = verify(two_versions(old, new, only("spec.jobs[].x", "v1")))
    assert summary(found) == {("keyless-carry", "v1", "spec.jobs")}
    assert verify(two_versions(old, new, only("spec.jobs[].x", "v1"), key("spec.jobs", "id"))) == []


def test_defaults_are_compared_after_conversion():
    def defaults(seconds):
        old = fields(t=SECONDS | {"default": "30s"})
        new = fields(s=INTEGER | {"minimum": 0, "maximum": 59} | seconds)
        found = verify(two_versions(old, new, duration("spec.t", "spec.s")))
        return [finding.message for finding in found if finding.id == "default-differs"]

    assert defaults({"default": 30}) == []
    assert defaults({"default": 31}) == ['the default is "30s", but spec.s of v2 has 31']
    assert defaults({}) == ['the default is "30s", but spec.s of v2 has none']


@pytest.mark.slow
def test_fault_in_a_recursion_under_an_open_schema():
    old, new = (fields(route=fields(routes=array(FREE), **{name: STRING})) for name in ("a", "b"))
    resource = two_versions(old, new, move("spec.route(.routes[])*.a", "spec.route(.routes[])*.b"))

    @resource.converter("v1", "v2")
    def up(obj):
        for route in ((obj.get("spec") or {}).get("route") or {}).get("routes") or ():
            assert "b" not in route

    (finding,) = [each for each in everything(resource) if each.id == "converter-crash"]
    assert finding.object["spec"] == {"route": {"routes": [{"a": ""}]}}


def test_real_objects_are_named_and_counted():
    resource = functions(lambda spec: spec.get("a", "").startswith("secret") and 1 / 0)
    objects = [widget("v1", {"a": f"secret-{n}"}, name=f"w{n}", namespace="prod") for n in range(3)]
    (finding,) = everything(resource, objects=objects)
    assert finding.object == "prod/w0" and "2 more" in finding.message and "secret" not in str(finding)


def test_refusing_only_a_partial_object_is_a_warning():
    def need_a(spec):
        if "a" not in spec:
            raise ConversionError("is missing", "spec.a")

    spec = SPEC | {"required": ["a"], "default": {"a": "a"}}
    found = verify(functions(need_a, old=spec, new=spec))
    assert {(each.id, each.severity, each.path) for each in found} == {
        ("partial-object-refused", "warning", "spec.a")
    }


def test_real_object_that_breaks_its_schema_is_reported_by_field():
    found = verify(two_versions(SPEC, SPEC), objects=[widget("v1", {"n": "one", "typo": 1, "a": None})])
    assert summary(found) == {("invalid-object", "v1", "spec.n"), ("invalid-object", "v1", "spec.typo")}
