"""`/admit`, for what a real apiserver seldom sends. tests/e2e/test_admission.py has the rest."""

import json
from base64 import b64decode

import pytest
from starlette.testclient import TestClient

from crdbridge.loader.resource import pipeline_of
from crdbridge.rules import duration
from crdbridge.webhook.catalog import Catalog
from crdbridge.webhook.endpoint import Endpoint
from crdbridge_converters.carry.entry import INCOMPLETE
from tests.support.schemas import INTEGER, STRING, fields, two_versions, widget

WIDGETS = two_versions(
    fields(timeout=STRING),
    fields(seconds=INTEGER, tier=STRING),
    duration("spec.timeout", "spec.seconds"),
    storage="v1",
)
OWNER = {"manager": "a", "operation": "Apply", "apiVersion": "test.io/v2", "fieldsV1": {"f:spec": {}}}


def carrying(**metadata):
    return pipeline_of(WIDGETS).convert(widget("v2", {"seconds": 1, "tier": "gold"}, **metadata), "v1")


def post(old, new, another_may_convert=None, **request):
    request |= {"uid": "u-1", "object": new, "oldObject": old}
    endpoint = Endpoint(Catalog([pipeline_of(WIDGETS)]), 10_000, another_may_convert)
    review = {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request}
    return TestClient(endpoint).post("/admit", json=review)


def answer(old, new, **request):
    response = post(old, new, **request).json()["response"]
    assert response["uid"] == "u-1"
    return response


def patched(response):
    return {each["path"]: each.get("value") for each in json.loads(b64decode(response["patch"]))}


def test_dropped_annotations_are_put_back():
    response = answer(carrying(), widget("v1", {"timeout": "2s"}))
    assert patched(response) == {"/metadata/annotations": carrying()["metadata"]["annotations"]}


def test_second_call_for_a_write_does_not_put_an_emptied_annotation_back():
    sent = widget(
        "v1", {"timeout": "1s"}, annotations=dict.fromkeys(carrying()["metadata"]["annotations"], "")
    )
    assert "/metadata/annotations" not in patched(answer(carrying(), sent))


def test_update_that_needs_no_hook_is_allowed_as_it_is():
    """Before Kubernetes 1.28, every update arrives."""
    for old in (carrying(managedFields=[OWNER]), widget("v1", {"timeout": "no duration"})):
        response = answer(old, old | {"metadata": old["metadata"] | {"labels": {"a": "b"}}})
        assert response["allowed"] and "patch" not in response


def test_refusal_names_the_field_and_no_value(caplog):
    response = answer(carrying(), carrying() | {"spec": {"timeout": "swordfish"}})
    assert not response["allowed"] and "spec.timeout" in response["status"]["message"]
    assert "swordfish" not in f"{response}{[vars(record) for record in caplog.records]}"


def test_nothing_that_a_deletion_waits_for_is_refused():
    broken = {"spec": {"timeout": "no duration"}}
    old, new = (carrying(deletionTimestamp="2030-01-01T00:00:00Z", finalizers=each) for each in (["f"], []))
    assert answer(old, new | broken)["allowed"]
    assert not answer(old, old | broken)["allowed"]
    collector = {"username": "system:serviceaccount:kube-system:generic-garbage-collector"}
    assert answer(carrying(), carrying() | broken, userInfo=collector)["allowed"]


def test_object_that_cannot_be_converted_can_be_mended_and_keeps_its_managed_fields():
    response = answer(widget("v1", {"timeout": "?"}, managedFields=[OWNER]), widget("v1", {"timeout": "1s"}))
    assert patched(response) == {"/metadata/managedFields": [OWNER]}


def test_incomplete_object_cannot_be_replaced_without_its_label():
    response = answer(widget("v2", {}, labels={INCOMPLETE: "v1"}), widget("v2", {}))
    assert 'Read and write it at "v1"' in response["status"]["message"]


@pytest.mark.parametrize(("has_another", "statuses"), [(True, [503, 503]), (False, [404, 200])])
def test_version_that_this_replica_lacks_is_left_to_another(has_another, statuses):
    async def another_may_convert(source, desired):
        return has_another

    objects = widget("v3", {}), widget("v1", {}, managedFields=[OWNER | {"apiVersion": "test.io/v3"}])
    assert [post(each, each, another_may_convert).status_code for each in objects] == statuses


def test_body_that_is_no_review_or_too_large_is_refused():
    assert "not an AdmissionReview" in post(None, "text").text
    assert post(None, widget("v1", {"timeout": "s" * 10_000})).status_code == 413
