"""A real apiserver's refusals get the right type and fields."""

import pytest

from crdbridge.cluster import api_errors
from crdbridge.cluster.api_errors import ApiError, CacheCannotFill, Conflict, ConversionFailed, Forbidden
from crdbridge.cluster.client import Cluster
from crdbridge.controlplane.processes import free_ports
from tests.support.api import CRDS
from tests.support.schemas import FREE, crd, widget
from tests.support.serving import established, uninstall, unique, until

MAPS = "/api/v1/namespaces/default/configmaps"
REINITIALIZING = "storage is (re)initializing: failed to list a.io/v1, Kind=A: "


@pytest.mark.parametrize("path", [CRDS, f"{CRDS}/a.b.io", "/metrics"])
def test_missing_permission_names_the_user(api, path):
    reply = api.get(path, headers={"Impersonate-User": 'corp\\"jo"'})
    error = api_errors.refusal_in_response(reply.status_code, reply.content)
    assert isinstance(error, Forbidden) and error.by_rbac
    assert error.user == 'corp\\"jo"'


def test_refusal_by_admission_is_not_by_rbac(cluster):
    with pytest.raises(Forbidden) as caught:
        cluster.delete("/api/v1/namespaces/default")
    assert not caught.value.by_rbac and caught.value.user is None


def test_webhook_that_is_down_gives_no_verdict(control_plane, api):
    group, [port] = f"{unique()}.io", free_ports(1)
    name, objects = f"widgets.{group}", f"/apis/{group}/%s/namespaces/default/widgets"
    definition = crd(group=group, v1=FREE, v2=FREE)
    webhook = {"clientConfig": {"url": f"https://127.0.0.1:{port}"}, "conversionReviewVersions": ["v1"]}
    definition["spec"]["conversion"] = {"strategy": "Webhook", "webhook": webhook}
    api.post(CRDS, json=definition).raise_for_status()
    established(control_plane, name)
    try:
        until(lambda: api.post(objects % "v2", json=widget("v2", {}, group)).status_code == 201)
        with pytest.raises(ConversionFailed) as caught:
            Cluster(str(control_plane.kubeconfig)).get(objects % "v1" + "/w")
        assert caught.value.no_verdict and caught.value.removed_version is None
    finally:
        uninstall(control_plane, name)


def test_watch_cache_gives_its_reason():
    removed = "request to convert CR from an invalid group/version: a.io/v1beta1"
    error = api_errors.refusal(429, {"message": REINITIALIZING + removed})
    assert isinstance(error, ConversionFailed) and not error.no_verdict
    assert error.removed_version == "v1beta1"
    assert isinstance(api_errors.refusal(429, {"message": REINITIALIZING + "bad JSON"}), CacheCannotFill)


def test_error_within_a_watch_says_how_long_to_wait():
    assert api_errors.refusal(429, {"details": {"retryAfterSeconds": 7}}).retry_after == 7


def test_invalid_object_is_told_by_its_paths_alone(cluster):
    with pytest.raises(ApiError, match="sword fish") as caught:
        cluster.create(MAPS, {"metadata": {"name": unique(), "labels": {"password": "sword fish"}}})
    told = caught.value.without_values()
    assert told.startswith("the apiserver answered 422 ") and told.endswith(", about metadata.labels")
    assert "fish" not in told + Conflict(409, caught.value.status).without_values()


def test_policys_denial_is_not_quoted(cluster):
    name, admission = unique(), "/apis/admissionregistration.k8s.io/v1"
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["configmaps"]}
    policy = {
        "matchConstraints": {"resourceRules": [rule | {"resourceNames": [name]}]},
        "validations": [
            {"expression": "false", "messageExpression": "string(object.data.a)", "reason": "Forbidden"}
        ],
    }
    specs = {"policies": policy, "policybindings": {"policyName": name, "validationActions": ["Deny"]}}
    for plural, spec in specs.items():
        cluster.create(f"{admission}/validatingadmission{plural}", {"metadata": {"name": name}, "spec": spec})

    def denial():
        try:
            cluster.create(MAPS, {"metadata": {"name": name}, "data": {"a": "swordfish"}}, dryRun="All")
        except ApiError as error:
            return error

    error = until(denial)
    assert "swordfish" in str(error)
    assert error.without_values() == "the apiserver answered 403 Forbidden from admission"


@pytest.mark.parametrize(
    ("code", "message"),
    [
        (409, 'admission webhook "a.io" denied the request: swordfish'),
        (500, "conversion webhook for a.io/v1, Kind=A failed: swordfish"),
        (429, REINITIALIZING + "conversion webhook for a.io/v1, Kind=A failed: swordfish"),
        (429, REINITIALIZING + "cannot decode swordfish"),
        (400, "cannot decode swordfish"),
    ],
)
def test_text_that_may_quote_an_object_is_left_out(code, message):
    details = {"causes": [{"field": '.spec.users[name="swordfish"]', "message": "swordfish"}]}
    error = api_errors.refusal(code, {"message": message, "reason": "swordfish", "details": details})
    assert str(code) in error.without_values() and "swordfish" not in error.without_values()


def test_text_that_cannot_quote_an_object_is_whole(api):
    replies = [
        api.get(CRDS, headers={"Impersonate-User": "jo"}),
        api.get(CRDS, headers={"Authorization": "Bearer revoked"}),
        api.get(f"{MAPS}/absent"),
        api.post("/api/v1/namespaces", json={"metadata": {"name": "default"}}),
    ]
    errors = [api_errors.refusal_in_response(reply.status_code, reply.content) for reply in replies]
    assert [error.code for error in errors] == [403, 401, 404, 409]
    assert [error.without_values() for error in errors] == [str(error) for error in errors]
