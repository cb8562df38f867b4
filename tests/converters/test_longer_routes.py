"""The webhook's short cut gives what the long way gives, in every step of a route."""

from itertools import permutations

import pytest

from crdbridge import Resource
from crdbridge.loader.resource import pipeline_of
from crdbridge.rules import move, only
from tests.support.as_webhook import convert_as_webhook
from tests.support.schemas import STRING, crd, fields, widget

NAMES = {"v1": "ab", "v2": "ac", "v3": "a", "v4": "d"}


@pytest.mark.parametrize(("source", "target"), list(permutations(NAMES, 2)))
def test_field_that_a_later_step_removes_is_carried(source, target):
    schemas = {version: fields(**dict.fromkeys(names, STRING)) for version, names in NAMES.items()}
    resource = Resource.from_crd(crd(**schemas))
    resource.between("v1", "v2", move("spec.b", "spec.c"))
    resource.between("v2", "v3", only("spec.c", "v2"))
    resource.between("v3", "v4", move("spec.a", "spec.d"))
    obj = widget(source, dict.fromkeys(NAMES[source], "x"))

    converted = convert_as_webhook(pipeline_of(resource), obj, target)

    assert converted == resource.convert(obj, target)
    assert resource.convert(converted, source) == obj
