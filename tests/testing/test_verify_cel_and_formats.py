"""`verify` generates objects that obey the CRD's CEL rules and formats, and holds the output to them."""

import pytest

from crdbridge import Resource
from crdbridge.rules import duration
from crdbridge.testing import verify
from crdbridge.verify.faults import FIXES
from tests.support.schemas import INTEGER, STRING, array, crd, fields, two_versions, widget
from tests.support.serving import cli, write_app


def ruled(node, *rules):
    return node | {"x-kubernetes-validations": [{"rule": rule} for rule in rules]}


def everything(resource, **options):
    return [each for each in verify(resource, allow=FIXES, **options) if each.id != "unused-waiver"]


def at(version, findings):
    return {(each.id, each.path) for each in findings if each.version == version}


def stored_duration(old, seconds=INTEGER):
    return two_versions(old, fields(s=seconds, a=STRING), duration("spec.t", "spec.s"), storage="v1")


@pytest.mark.parametrize(
    ("on_field", "on_spec", "is_refused"),
    [
        ("self != 'never'", "true", True),
        ("true", "has(self.t) && self.t != ''", True),
        ("self == oldSelf", "true", True),
        ("duration(self) >= duration('0s')", "true", False),
        pytest.param(
            "true", "!has(self.t) || self.t.matches('^[0-9]{1,4}s$')", False, marks=pytest.mark.slow
        ),
    ],
)
def test_a_rule_prevents_a_refusal_only_if_it_keeps_the_values_out(on_field, on_spec, is_refused):
    old = ruled(fields(t=ruled(STRING, on_field), a=STRING), on_spec)
    found = at("v1", everything(stored_duration(old)))
    assert (("stored-object-refused", "spec.t") in found) == is_refused
    assert not {id for id, _ in found} & {"not-generated", "cel-not-evaluated"}


def test_a_rule_that_does_not_compile_is_named_and_excuses_nothing():
    found = everything(stored_duration(fields(t=ruled(STRING, "isInterval(self)"), a=STRING)))
    assert at("v1", found) == {("stored-object-refused", "spec.t"), ("cel-not-evaluated", "spec.t")}
    assert all("isInterval(self)" in each.message for each in found if each.version == "v1")


def test_real_objects_that_break_a_rule_or_pass_its_cost_limit_are_named():
    spec = fields(a=ruled(array(INTEGER), "self.all(a, self.exists_one(b, a == b))"))
    lists = {"fine": [1, 2], "twice": [1, 1], "long": list(range(200))}
    objects = [widget("v1", {"a": items}, name=name) for name, items in lists.items()]
    found = everything(two_versions(spec, spec), objects=objects)
    assert {(each.id, each.object) for each in found} == {
        ("invalid-object", "twice"),
        ("cel-not-evaluated", "long"),
    }


def test_output_that_breaks_a_rule_of_the_other_version_is_reported():
    spec = fields(least=INTEGER, most=INTEGER) | {"required": ["least", "most"]}
    (found,) = everything(two_versions(spec, ruled(spec, "self.least <= self.most")))
    assert (found.id, found.version, found.path) == ("invalid-output", "v2", "spec")
    assert "self.least <= self.most" in found.message
    assert found.object["spec"]["least"] > found.object["spec"]["most"]


SOURCE = fields(
    type=STRING | {"enum": ["Git", "Image"]},
    git=ruled(fields(url=ruled(STRING, "isURL(self)"), ref=STRING), "has(self.url)"),
    image=fields(version=ruled(STRING, "isSemver(self)")),
)
UNION = ("has(self.git) == (self.type == 'Git')", "has(self.image) == (self.type == 'Image')")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("on_root", "spec"),
    [
        ("self.metadata.name == 'cluster'", fields(a=STRING)),
        ("self.metadata.name == self.spec.a", fields(a=STRING, b=INTEGER)),
        ("has(self.spec)", ruled(SOURCE, *UNION)),
    ],
    ids=["singleton", "named after a field", "union"],
)
@pytest.mark.slow
def test_every_field_is_still_generated_under_rules_that_tie_fields_together(on_root, spec):
    definition = crd(v1=spec, v2=spec)
    for version in definition["spec"]["versions"]:
        version["schema"]["openAPIV3Schema"] = ruled(fields(spec=spec), on_root)
    resource = Resource.from_crd(definition)
    resource.between("v1", "v2")
    assert everything(resource) == []


def test_a_field_that_no_value_satisfies_is_reported_as_untested():
    spec = fields(a=ruled(STRING, "size(self) < 0"))
    assert at("v1", everything(two_versions(spec, spec))) == {("not-generated", "spec.a")}


@pytest.mark.parametrize("text", [{"pattern": "^[0-9]{1,6}h$"}, {"format": "duration"}, {}])
def test_a_long_duration_does_not_fit_in_an_int32(text):
    old = fields(t=STRING | text, a=STRING)
    found = everything(stored_duration(old, INTEGER | {"format": "int32"}))
    assert [(each.id, each.path) for each in found if "int32" in each.message] == [
        ("invalid-output", "spec.s")
    ]


@pytest.mark.parametrize("format", ["uuid4", "k8s-short-name"])
def test_a_format_is_obeyed_in_the_input_and_checked_in_the_output(format):
    formatted = fields(a=STRING | {"format": format})
    assert everything(two_versions(formatted, formatted)) == []
    (found,) = everything(two_versions(fields(a=STRING), formatted))
    assert (found.id, found.version) == ("invalid-output", "v2") and format in found.message


@pytest.mark.slow
def test_the_command_fails_for_a_refusal_that_a_rule_does_not_prevent(tmp_path):
    definition = crd("v1", v1=fields(t=ruled(STRING, "self != 'never'")), v2=fields(s=INTEGER))
    steps = [{"between": ["v1", "v2"], "rules": [{"duration": {"from": "spec.t", "to": "spec.s"}}]}]
    run = cli("verify", write_app(tmp_path, definition, steps))
    assert run.returncode == 1 and "stored-object-refused" in run.stdout
