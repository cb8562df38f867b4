"""What doctor advises when a release, and not a writer, made objects unlistable."""

import time

from crdbridge.doctor.checked_crd import Shell
from tests.doctor.doctor_site import NEW, OLD, site_fixture  # noqa: F401
from tests.support.serving import Serve, until, write_app

DEPLOYMENTS = "/apis/apps/v1/namespaces/default/deployments"


def deployment(name, annotations):
    pod = {"metadata": {"labels": {"app": name}}, "spec": {"containers": [{"name": "a", "image": "a"}]}}
    spec = {"replicas": 0, "selector": {"matchLabels": {"app": name}}, "template": pod}
    return {"metadata": {"name": name, "annotations": annotations}, "spec": spec}


def test_a_cold_start_of_a_broken_release_gets_one_rollback(site):
    rules = [
        {"only": {"path": "spec.timeout", "in": "v1"}},
        {"only": {"path": "spec.seconds", "in": "v2"}},
    ]
    definition = site.manifest(storage="v1", v1=OLD, v2=NEW)
    app = write_app(site.folder / "good", definition, [{"between": ["v1", "v2"], "rules": rules}])
    flags = ["--url", site.url, "--name", site.name, "--kubeconfig", site.plane.kubeconfig, "--no-migrate"]
    with Serve(app, *flags, "--release", "1.0.0", port=site.port):
        for name in ("a", "b", "c"):
            site.store("v1", name, timeout="soon")
        written = int(time.time())
        site.expect()
    until(lambda: time.time() > written + 1)  # The apiserver's times are to the second.
    site.serve("--release", "2.0.0", storage="v1")

    kubeconfig = f"--kubeconfig={site.plane.kubeconfig}"
    finding = site.expect("error unlistable-object")["unlistable-object"]
    assert finding.fix == f"kubectl rollout undo deployment/{site.name} --namespace=default {kubeconfig}"
    assert "default/a, default/b, default/c" in finding.message
    assert f"kubectl edit widgets.v1.{site.group} a " in finding.message

    helm = deployment(site.name, {"meta.helm.sh/release-name": "widgets"})
    site.api.post(DEPLOYMENTS, json=helm).raise_for_status()
    site.patch({"spec": {"timeout": "later"}}, f"{site.objects('v1')}/c")
    site.expect("error unlistable-object", "error unlistable-object")
    assert {each.object: each.fix for each in site.found} == {
        "default/a": f"helm rollback widgets --namespace=default {kubeconfig}",
        "default/c": f"kubectl edit widgets.v1.{site.group} c --namespace=default {kubeconfig}",
    }

    first_revision = {"metadata": {"annotations": {"deployment.kubernetes.io/revision": "1"}}}
    site.patch(first_revision, f"{DEPLOYMENTS}/{site.name}")
    site.expect(*["error unlistable-object"] * 3)
    assert all(each.fix.startswith("kubectl edit") for each in site.found)


def test_helm_is_given_the_context_by_its_own_flag():
    assert Shell(context="prod")("helm", "rollback", "a") == "helm rollback a --kube-context=prod"
