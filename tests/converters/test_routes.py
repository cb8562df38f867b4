import copy

import pytest

from crdbridge import ConversionError, Resource, create_app
from crdbridge.loader.resource import pipeline_of
from crdbridge.rules import move
from crdbridge.webhook.catalog import Catalog
from tests.support.schemas import FREE, crd, two_versions, widget


def tracing(*steps):
    resource = Resource.from_crd(crd(**{version: FREE for step in steps for version in step}), carry=False)
    for step in steps:
        for source, target in (step, step[::-1]):
            resource.converter(source, target)(lambda obj, at=target: obj["spec"]["via"].append(at))
    return resource


def test_conversion_takes_the_shortest_route():
    chain = [("v1", "v2"), ("v2", "v3"), ("v3", "v4")]
    obj = widget("v1", {"via": []})
    assert tracing(*chain).convert(obj, "v4")["spec"]["via"] == ["v2", "v3", "v4"]
    assert tracing(*chain, ("v1", "v3")).convert(obj, "v4")["spec"]["via"] == ["v3", "v4"]


def test_rules_run_before_the_function_going_up_and_after_it_going_down():
    resource = two_versions(FREE, FREE, move("spec.a", "spec.b"), carry=False)
    resource.converter("v1", "v2")(lambda obj: obj["spec"].update(b=obj["spec"]["b"] + 1))
    resource.converter("v2", "v1")(lambda obj: obj | {"spec": {"b": obj["spec"]["b"] - 1}})
    assert resource.convert(widget("v1", {"a": 1}), "v2") == widget("v2", {"b": 2})
    assert resource.convert(widget("v2", {"b": 2}), "v1") == widget("v1", {"a": 1})


def test_untouched_fields_pass_exactly_and_the_argument_is_left_alone():
    spec = {"a": 1, "big": 2**80 + 1, "text": "żółć 🎉 \u2028", "half": 0.5, "none": None, "empty": [{}]}
    obj = widget("v1", spec, managedFields=[{"manager": "m"}])
    before = copy.deepcopy(obj)
    converted = two_versions(FREE, FREE, move("spec.a", "spec.b")).convert(obj, "v2")
    assert obj == before
    spec["b"] = spec.pop("a")
    assert converted == widget("v2", spec, managedFields=[{"manager": "m"}])


def test_version_with_no_route_is_refused_at_start():
    resource = Resource.from_crd(crd(v1=FREE, v2=FREE, v3=FREE))
    resource.between("v2", "v3")
    with pytest.raises(ConversionError, match="no route between v1 and v3"):
        create_app(resource)


def test_unserved_version_needs_no_step():
    resource = Resource.from_crd(crd("v3", unserved=["v1"], v1=FREE, v2=FREE, v3=FREE))
    resource.between("v2", "v3")
    assert resource.convert(widget("v2", {"a": 1}), "v3") == widget("v3", {"a": 1})
    with pytest.raises(ConversionError, match="the converters know v2, v3"):
        resource.convert(widget("v1", {"a": 1}), "v3")
    with pytest.raises(ConversionError, match=r"This webhook converts Widget of test\.io at v2, v3$"):
        Catalog([pipeline_of(resource)]).find(widget("v1", {}), "test.io/v3")


def test_step_with_one_direction_is_refused_at_start():
    resource = Resource.from_crd(crd(v1=FREE, v2=FREE))
    resource.converter("v1", "v2")(lambda obj: None)
    with pytest.raises(ConversionError, match="has no step v2 -> v1"):
        create_app(resource)


def test_step_to_an_unknown_version_names_the_known_ones():
    with pytest.raises(ConversionError, match="no version 'v9'; it has v1, v2"):
        Resource.from_crd(crd(v1=FREE, v2=FREE)).between("v1", "v9")
