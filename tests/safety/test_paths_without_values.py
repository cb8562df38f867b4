"""The path of a converter's error may hold an object's own keys, which are its data."""

import json

import pytest

from crdbridge import Resource
from crdbridge.loader.resource import registry_of
from crdbridge.safety.checks import of_new_converters, of_new_crd
from crdbridge.safety.proposal import Evidence, Proposal
from tests.support.schemas import crd, fields

FREE_FORM = fields(tags={"type": "object", "x-kubernetes-preserve-unknown-fields": True})


@pytest.mark.parametrize("check", [of_new_crd, of_new_converters])
def test_key_at_which_a_converter_fails_is_not_shown(tmp_path, check):
    file = tmp_path / "crd.json"
    file.write_text(json.dumps(crd("v1", "example.com", v1=FREE_FORM, v2=FREE_FORM)))
    resource = Resource.from_crd(file)

    @resource.converter("v1", "v2")
    def up(obj):
        obj["spec"]["tags"] = dict.fromkeys(obj["spec"]["tags"], float("nan"))

    @resource.converter("v2", "v1")
    def down(obj):
        pass

    registry = registry_of(resource)
    obj = {"kind": "Widget", "metadata": {"name": "a"}, "spec": {"tags": {"swordfish": 1}}}
    views = {name: obj | {"apiVersion": f"example.com/{name}"} for name in ("v1", "v2")}
    evidence = Evidence(given=[views["v1"]], offline_views=[("a", views)])
    found = list(check(Proposal(registry.crd, registry.crd, registry), evidence))
    assert [(each.id, each.path) for each in found] == [("object-unconvertible", "spec.tags.*")]
    assert "swordfish" not in repr(found)
