"""A field that is an embedded resource at one version only."""

import pytest

from crdbridge.scaffold.differences import Comparison
from crdbridge.testing import verify
from crdbridge_converters.crd import Crd
from crdbridge_converters.schema.pruning import pruned_places
from tests.schema.generated import METADATA
from tests.support.api import connect
from tests.support.schemas import FREE, STRING, crd, fields, two_versions, widget
from tests.support.serving import Serve, established, uninstall, unique, write_app

OPEN, EMBEDDED = fields(t=FREE), fields(t=FREE | {"x-kubernetes-embedded-resource": True})
POD = {"apiVersion": "v1", "kind": "Pod"}
ODD = [
    {"name": "p", "team": "x"},
    {"labels": {"n": 1}},
    {"labels": {"a": None}, "annotations": {"on": False}},
    {"creationTimestamp": "2024-01-01T01:00:00.5+02:00"},
    "text",
    None,
]
TEMPLATES = [
    *(POD | {"metadata": metadata} for metadata in ODD),
    *(POD | {"metadata": {name: value}} for name, values in METADATA.items() for value in values),
    {"apiVersion": 1, "kind": None},
]


def test_only_what_the_resource_cannot_hold_is_taken_out():
    template = POD | {"metadata": {"name": "p", "team": "x", "labels": {"7": 1, "a": "b"}}, "other": 1}
    resource, obj = two_versions(OPEN, EMBEDDED), widget("v1", {"t": template})
    view = resource.convert(obj, "v2")
    assert view["spec"]["t"] == template | {"metadata": {"name": "p", "labels": {"a": "b"}}}
    assert resource.convert(view, "v1") == obj
    view["spec"]["t"]["metadata"]["labels"]["7"] = "edited"
    returned = resource.convert(view, "v1")["spec"]["t"]["metadata"]
    assert returned == {"name": "p", "team": "x", "labels": {"7": "edited", "a": "b"}}


def test_empty_fields_are_neither_carried_nor_reported_where_both_versions_embed():
    spec = {"t": POD | {"metadata": {"creationTimestamp": None, "labels": {}}}}
    assert two_versions(EMBEDDED, EMBEDDED).convert(widget("v1", spec), "v2") == widget("v2", spec)
    assert pruned_places(Crd(crd(v1=EMBEDDED)).schemas["v1"], widget("v1", spec)) == []


def test_a_time_is_left_for_the_apiserver_to_respell_where_both_versions_embed():
    spec = {"t": POD | {"metadata": {"creationTimestamp": "2024-01-01T01:00:00+02:00"}}}
    assert two_versions(EMBEDDED, EMBEDDED).convert(widget("v1", spec), "v2") == widget("v2", spec)


def test_init_suggests_no_rule_for_what_both_versions_hold():
    both = Crd(crd(v1=OPEN, v2=EMBEDDED))
    assert Comparison(both, "v1", "v2").differences(*both.schemas.values()) == []


def test_verify_sees_that_one_version_asks_for_more():
    with pytest.raises(AssertionError, match=r"spec\.t\.apiVersion"):
        verify(two_versions(OPEN, EMBEDDED), strict=True)


def test_verify_sees_a_field_of_metadata_that_is_only_carried():
    def pod(**more):
        fixed = {name: STRING | {"enum": [value]} for name, value in POD.items()}
        return fields(t=fields(**fixed, metadata=fields(team=STRING)) | {"required": [*POD]} | more)

    with pytest.raises(AssertionError, match=r"carried-only.*spec\.t\.metadata\.team"):
        verify(two_versions(pod(), pod(**{"x-kubernetes-embedded-resource": True})), strict=True)


@pytest.mark.parametrize("storage", ["v1", "v2"])
def test_lists_work_and_nothing_is_lost_in_a_cluster(control_plane, tmp_path, storage):
    group = f"{unique()}.test"
    steps = [
        {"between": ["v1", "v2"], "rules": [{"cast": {"from": "spec.o", "to": "metadata.annotations.o"}}]}
    ]
    definition = crd(storage, group, v1=fields(t=FREE, o=FREE), v2=EMBEDDED)
    v1, v2 = (f"/apis/{group}/{version}/namespaces/default/widgets" for version in ("v1", "v2"))
    app = write_app(tmp_path, definition, steps)
    with Serve.at_url(control_plane, app, "--name", unique()), connect(control_plane) as api:
        established(control_plane, f"widgets.{group}")
        for index, template in enumerate(TEMPLATES):
            api.post(v1, json=widget("v1", {"t": template}, group, name=f"w{index:03}")).raise_for_status()
        for view in api.get(v2).raise_for_status().json()["items"]:
            view["metadata"].setdefault("annotations", {})["o"] = "no JSON"
            answer = api.put(f"{v2}/{view['metadata']['name']}", json=view)
            # Such as a label with a space, which v2 holds but refuses to write.
            assert answer.is_success or "spec.t." in answer.json()["details"]["causes"][0]["field"]
        returned = api.get(v1).raise_for_status().json()["items"]
        assert [each["spec"] for each in returned] == [{"t": template} for template in TEMPLATES]
        assert all(each["metadata"]["annotations"] == {"o": "no JSON"} for each in returned[: len(ODD)])
    uninstall(control_plane, f"widgets.{group}")
