"""A real apiserver's refusals get the right type and fields."""

import pytest

from crdbridge.cluster import api_errors
from crdbridge.cluster.api_errors import CacheCannotFill, ConversionFailed, Forbidden
from crdbridge.cluster.client import Cluster
from crdbridge.controlplane.processes import free_ports
from tests.support.api import CRDS
from tests.support.schemas import FREE, crd, widget
from tests.support.serving import established, uninstall, unique, until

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
