"""A function that has raised is not called again with the same argument, whichever way the object takes."""

import json
from contextlib import suppress

import pytest

from crdbridge import ConversionError, Resource
from crdbridge.loader.resource import pipeline_of
from crdbridge.rules import move, only
from tests.support.as_webhook import convert_as_webhook
from tests.support.schemas import STRING, array, crd, fields, two_versions, widget

POOR = fields(a=STRING, l=array(fields(a=STRING)))
RICH = fields(a=STRING, b=STRING, l=array(fields(a=STRING, b=STRING)))


@pytest.fixture(params=["webhook", "library"])
def convert(request):
    if request.param == "library":
        return Resource.convert
    return lambda resource, obj, target: convert_as_webhook(pipeline_of(resource), obj, target)


@pytest.fixture
def calls():
    return []


@pytest.fixture
def failing(calls):
    def function(value):
        calls.append(json.dumps(value, sort_keys=True))
        if isinstance(value, dict):
            value.clear()
        raise ValueError("no")

    return function


@pytest.mark.parametrize("spec", [{"a": "1"}, {"a": "1", "b": "2"}, {"l": [{"a": "1", "b": "2"}]}])
@pytest.mark.parametrize("storage", ["v1", "v2"])
@pytest.mark.parametrize("step", [("v2", "v1"), ("v1", "v2")], ids=["there", "back"])
def test_converter_that_raises_runs_once_for_each_conversion(convert, calls, failing, spec, storage, step):
    resource = two_versions(POOR, RICH, only("spec.b", "v2"), storage=storage)
    resource.converter(*step)(failing)
    for count in (1, 2):
        if step == ("v1", "v2") and storage == "v2":
            assert "labels" in convert(resource, widget("v2", spec), "v1")["metadata"]
        else:
            with pytest.raises(ConversionError, match=r"ValueError: no \(test_failing_functions.py"):
                convert(resource, widget("v2", spec), "v1")
        assert len(calls) == count


@pytest.mark.parametrize("way", ["up", "down"])
def test_function_of_a_value_that_raises_runs_once(convert, calls, failing, way):
    resource = two_versions(POOR, RICH, move("spec.a", "spec.b", **{"up": str, "down": str, way: failing}))
    with pytest.raises(ConversionError, match="ValueError: no"):
        convert(resource, widget("v1", {"a": "1"}), "v2")
    assert len(calls) == 1


@pytest.mark.parametrize("step", [("v1", "v2"), ("v2", "v1"), ("v1", "v3"), ("v3", "v1")])
@pytest.mark.parametrize("target", ["v2", "v3"])
def test_no_failed_call_is_repeated_while_values_are_restored(convert, calls, failing, step, target):
    def three_versions():
        resource = Resource.from_crd(crd("v1", v1=POOR, v2=RICH, v3=RICH))
        resource.between("v1", "v2", only("spec.b", "v2"))
        resource.between("v2", "v3")
        resource.between("v1", "v3")
        return resource

    resource = three_versions()
    stored = resource.convert(widget("v2", {"a": "1", "b": "2", "l": [{"a": "1", "b": "2"}]}), "v1")
    broken = three_versions()
    broken.converter(*step)(failing)
    with suppress(ConversionError):
        convert(broken, stored, target)
    assert calls or (target == "v2" and "v3" in step)
    assert len(calls) == len(set(calls))
