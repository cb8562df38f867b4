import json
import re

import pytest
from fastapi.testclient import TestClient

from crdbridge import ConversionError, Resource, create_app
from crdbridge.loader.resource import pipeline_of
from crdbridge.rules import move
from crdbridge.webhook.catalog import Catalog
from crdbridge.webhook.endpoint import Endpoint
from tests.support.schemas import FREE, crd, two_versions, widget
from tests.support.serving import review

V2 = "test.io/v2"


def misbehave(obj):
    match (obj.get("spec") or {}).get("fault"):
        case "raise":
            raise KeyError("oops")
        case "refuse":
            raise ConversionError("has no port", "spec.host")
        case "exit":
            raise SystemExit(3)
        case "rename":
            obj["metadata"]["name"] = "other"
        case "label":
            obj["metadata"]["labels"] = {"n": 1}
        case "nan":
            obj["spec"]["x"] = float("nan")
        case "set":
            obj["spec"]["x"] = {1}
        case "cycle":
            obj["spec"]["x"] = obj["spec"]
        case "return":
            return "text"
    return None


@pytest.fixture
def client():
    widgets = two_versions(FREE, FREE, move("spec.a", "spec.b"))
    widgets.converter("v1", "v2")(misbehave)
    gadgets = Resource.from_crd(crd(kind="Gadget", v1=FREE, v2=FREE))
    gadgets.between("v1", "v2", move("spec.a", "spec.c"))
    return TestClient(create_app(widgets, gadgets))


def answer(client, objects, desired=V2):
    reply = client.post("/convert", json=review(objects, desired))
    assert reply.status_code == 200
    return reply.json()["response"]


@pytest.mark.parametrize("version", ["v1", "v1beta1"])
def test_reply_is_in_the_reviews_version_with_objects_in_order(client, version):
    objects = [
        widget("v1", {"a": 2**70}),
        widget("v2", {"a": "é"}),
        widget("v1", {"a": 3}) | {"kind": "Gadget"},
    ]
    expected = [widget("v2", {"b": 2**70}), objects[1], widget("v2", {"c": 3}) | {"kind": "Gadget"}]
    assert client.post("/convert?timeout=30s", json=review(objects, V2, version)).json() == {
        "apiVersion": f"apiextensions.k8s.io/{version}",
        "kind": "ConversionReview",
        "response": {"uid": "u-1", "result": {"status": "Success"}, "convertedObjects": expected},
    }


@pytest.mark.parametrize("objects", [[], None])
def test_empty_list_succeeds(client, objects):
    assert answer(client, objects)["convertedObjects"] == []


@pytest.mark.parametrize("rest", [{}, {"spec": None}, {"metadata": None}, {"spec": {}}])
def test_partial_object_comes_back_with_metadata(client, rest):
    [converted] = answer(client, [{"apiVersion": "test.io/v1", "kind": "Widget", **rest}])["convertedObjects"]
    assert converted == {"apiVersion": V2, "kind": "Widget", **rest, "metadata": {}}


@pytest.mark.parametrize(
    ("fault", "said"),
    [
        ("raise", "it raised KeyError"),
        ("refuse", "spec.host: has no port"),
        ("exit", "SystemExit"),
        ("rename", "metadata.name"),
        ("label", "metadata.labels.*"),
        ("nan", "spec.*: the converter produced NaN"),
        ("set", "type set"),
        ("cycle", "nested deeper"),
        ("return", "returned a str"),
    ],
)
def test_faulty_converter_gives_a_failure_that_names_its_place(client, fault, said):
    response = answer(client, [widget("v1", {}), widget("v1", {"fault": fault}, namespace="ns")])
    assert response["result"]["status"] == "Failure"
    assert "convertedObjects" not in response
    assert re.fullmatch(
        r"Widget ns/w, v1 -> v2.*\(test_reviews.py:\d+\)(\. To see .*)?", response["result"]["message"]
    )
    assert said in response["result"]["message"]
    assert answer(client, [widget("v1", {})])["result"] == {"status": "Success"}


@pytest.mark.parametrize(
    ("body", "said"),
    [
        (b"", "truncated"),
        (b"\xff\xfe", "malformed"),
        (b"[]", "Expected `object`"),
        (b'{"apiVersion":"apiextensions.k8s.io/v1","kind":"ConversionReview"}', "`request`"),
        (json.dumps(review([], V2) | {"kind": "AdmissionReview"}), "AdmissionReview"),
        (json.dumps(review([], V2, "v9")), "apiVersion"),
        (json.dumps(review([1], V2)), "request.objects[0]"),
        (json.dumps(review(["*"], V2)).replace('"*"', "[" * 100_000), "limit of 250"),
    ],
    ids=range(8),
)
def test_body_that_is_not_a_review_gets_400_and_why(client, body, said):
    reply = client.post("/convert", content=body)
    assert reply.status_code == 400
    assert said in reply.json()["message"]


@pytest.mark.parametrize(
    "objects",
    [
        b'"swordfish"',
        b'["swordfish"]',
        b'[{"spec": swordfish}]',
        b'[{"spec": {"a": "swordfish\xfe"}}]',
        b'[{"spec": {"swordfish": 1e999}}]',
        b'[{"apiVersion": "test.io/v1", "kind": "Widget", "metadata": "swordfish"}]',
        b'[{"apiVersion": "test.io/v9", "kind": "Widget", "spec": {"a": "swordfish"}}]',
    ],
)
def test_bad_review_is_not_quoted(client, caplog, objects):
    reply = client.post("/convert", content=json.dumps(review("*", V2)).encode().replace(b'"*"', objects))
    said = reply.text + str([record.fields for record in caplog.records])
    assert "Success" not in said and "swordfish" not in said and "0xfe" not in said


def test_owners_own_server_shows_values():
    widgets = two_versions(FREE, FREE)
    widgets.converter("v1", "v2")(misbehave)
    client = TestClient(Endpoint(Catalog([pipeline_of(widgets)], show_values=True), max_body=1000))
    assert "KeyError: 'oops'" in answer(client, [widget("v1", {"fault": "raise"})])["result"]["message"]


def test_fault_of_our_own_is_a_failure_that_names_only_its_type(client, monkeypatch):
    monkeypatch.setattr("crdbridge_converters.pipeline.Pipeline.convert_json", lambda *_: int("swordfish"))
    message = answer(client, [widget("v1", {})])["result"]["message"]
    assert "crdbridge itself raised ValueError" in message and "swordfish" not in message


def test_nesting_converts_up_to_the_limit_and_is_refused_past_it(client):
    def nested(depth):
        return widget("v1", json.loads('{"n":' * depth + "1" + "}" * depth))

    assert answer(client, [nested(240)])["result"]["status"] == "Success"
    assert "limit of 250" in answer(client, [nested(300)])["result"]["message"]


def test_metrics_count_by_route_and_take_no_label_from_a_request(client):
    answer(client, [widget("v1", {}), widget("v1", {})])
    answer(client, [widget("v1", {"fault": "raise"})])
    assert "no converter" in answer(client, [widget("v77", {})], "test.io/v88")["result"]["message"]
    text = client.get("/metrics").text
    route = '{from_version="v1",group="test.io",kind="Widget",to_version="v2"}'
    for name, count in [("reviews_total", 2), ("objects_total", 2), ("failures_total", 1)]:
        assert f"crdbridge_{name}{route} {count}.0" in text
    assert f"crdbridge_review_duration_seconds_count{route} 2.0" in text
    assert "v77" not in text and "v88" not in text


def test_probes_and_version_answer(client):
    assert [client.get(path).status_code for path in ("/healthz", "/readyz", "/convert")] == [200, 200, 405]
    assert client.get("/version").json()["resources"]["widgets.test.io"] == ["v1", "v2"]
