"""The admission hook's configuration, through an installation's life."""

import json
import subprocess
from base64 import b64decode
from datetime import UTC, datetime

import pytest

from crdbridge.controlplane.plane import LocalPlane
from crdbridge_certs.inspecting import certificates
from tests.controller.installation import Installation, held
from tests.support.api import HOOKS
from tests.support.operated import NO_SETTLING, V1, V2, site_fixture  # noqa: F401
from tests.support.serving import until, write_certificate

LEASES = "/apis/coordination.k8s.io/v1/namespaces/default/leases"


def entries(site):
    return (site.get(site.hook_path) or {}).get("webhooks", [])


def trusted(site):
    return {frozenset(certificates(b64decode(each["clientConfig"]["caBundle"]))) for each in entries(site)}


def covered(site):
    return {name for entry in entries(site) for rule in entry["rules"] for name in rule["apiVersions"]}


def install(site, *flags, **versions):
    replica = site.roll_out("1.0.0", site.files(**versions or {"v1": V1, "v2": V2}), *flags)
    until(lambda: entries(site), explain=replica.log)
    return replica


def join(site, **said):
    """The Lease of a replica that is starting. Returns its path."""
    crds = {site.crd_name: {"digest": "", "versions": said.pop("versions", ["v1", "v2"])}}
    annotations = {"crdbridge/replica": json.dumps({"release": "0.9.0", "crds": crds} | said)}
    metadata = {"name": site.name, "labels": {"crdbridge/name": site.name}, "annotations": annotations}
    spec = {"leaseDurationSeconds": 600, "renewTime": f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%S.%fZ}"}
    site.api.post(LEASES, json={"metadata": metadata, "spec": spec}).raise_for_status()
    return f"{LEASES}/{site.name}"


def remove_finalizer(site):
    path = f"{site.objects('v2')}/w"
    site.api.delete(path).raise_for_status()
    site.patch(path, {"metadata": {"finalizers": None}})
    assert site.get(path) is None


def test_it_is_registered_repaired_left_at_rest_and_switched_off(site):
    replica = install(site)
    wanted = entries(site)
    assert {each["clientConfig"]["url"] for each in wanted} == {site.url.replace("/convert", "/admit")}
    assert trusted(site) == {frozenset(site.bundle())}
    assert all(each["matchConditions"] for each in wanted)
    site.api.delete(site.hook_path).raise_for_status()
    until(lambda: entries(site) == wanted)

    selector = {"namespaceSelector": {"matchLabels": {"a": "b"}}}
    site.patch(site.hook_path, {"webhooks": [each | selector | {"timeoutSeconds": 1} for each in wanted]})
    until(lambda: entries(site) == [each | selector for each in wanted])
    replica = install(site)
    assert (
        site.command("wait", site.files(v1=V1, v2=V2), "--name", site.name, "--release=1.0.0").returncode == 0
    )
    assert "wrote the admission hook" not in replica.log()

    site.roll_out("1.0.0", site.files(v1=V1, v2=V2), "--no-admission")
    until(lambda: site.get(site.hook_path) is None)


def test_it_covers_only_what_every_replica_answers(site):
    replica = install(site)
    everything = covered(site)
    lease = join(site)
    until(lambda: not entries(site))
    assert "without it to stop (release 0.9.0)" in site.hold(replica, "rollout")
    site.api.delete(lease)
    lease = join(site, admits=True, versions=["v2"], state="draining")
    until(lambda: covered(site) == {"v2"})
    site.api.delete(lease)
    until(lambda: covered(site) == everything == {"v1", "v2"})


def test_with_a_given_certificate_it_trusts_what_the_crd_does(site, tmp_path):
    install(site, *write_certificate(tmp_path))
    site.set_bundle((tmp_path / "ca.crt").read_bytes())
    until(lambda: "caBundle" in entries(site)[0]["clientConfig"])
    assert trusted(site) == {frozenset(site.bundle())}


@pytest.mark.parametrize("flags", [[], ["--unserve", *NO_SETTLING.split()]], ids=["plain", "unserve"])
def test_detach_removes_it_and_no_replica_puts_it_back(site, flags):
    replica = install(site)
    if not flags:
        site.command("retire", site.crd_name, "v1", *NO_SETTLING.split()).check_returncode()
    site.command("detach", site.crd_name, *flags).check_returncode()
    assert not entries(site)
    site.hold(replica, "detached")
    replica.stop()
    assert site.get(site.hook_path) is None


def test_with_its_webhook_gone_it_blocks_no_deletion_and_doctor_names_it(site):
    replica = install(site)
    site.write("v1", {"a": "x"}, finalizers=["test.io/keep"])
    replica.stop()
    found = site.diagnosis("probe-failed", "no-replicas", "hook-unanswered")
    remove_finalizer(site)
    site.follow(found["hook-unanswered"].fix)
    assert site.get(site.hook_path) is None


def test_a_role_that_may_not_write_it_gives_a_hold_and_stops_nothing_else(site):
    install(site).stop()
    plane, name = site.plane, site.name
    groups = ["", "coordination.k8s.io", "apiextensions.k8s.io", site.group]
    rules = [
        {"apiGroups": groups, "resources": ["*"], "verbs": ["*"]},
        {"apiGroups": ["admissionregistration.k8s.io"], "resources": ["*"], "verbs": ["list", "watch"]},
    ]
    role = {"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": {"name": name}}
    plane.kubectl("create", "-f", "-", input=json.dumps(role | {"rules": rules}))
    plane.kubectl("create", "serviceaccount", name)
    plane.kubectl(
        "create", "clusterrolebinding", name, f"--clusterrole={name}", f"--serviceaccount=default:{name}"
    )
    config = json.loads(plane.kubeconfig.read_text())
    config["users"][0]["user"] = {"token": plane.kubectl("create", "token", name).strip()}
    (site.folder / "limited").write_text(json.dumps(config))

    old, app = site.bundle(), site.files(v1=V1, v2=V2)
    site.api.delete(site.secret_path).raise_for_status()
    replica = site.roll_out("1.0.0", app, "--kubeconfig", site.folder / "limited", "--ca-lifetime=20s")
    assert not old & site.bundle() and site.trusts(replica, site.bundle())
    site.expect_hold(replica, "admission", "--no-admission")
    waited = site.command("wait", app, "--name", name, "--release=1.0.0", "--timeout=0s")
    assert "patch and delete on mutatingwebhookconfigurations" in waited.stderr

    rules[1]["verbs"] = ["*"]
    plane.kubectl("replace", "-f", "-", input=json.dumps(role | {"rules": rules}))
    until(lambda: not held(replica) and trusted(site) == {frozenset(site.bundle())})


@pytest.mark.soak
def test_a_cluster_without_match_conditions_ignores_its_failures(tmp_path):
    with LocalPlane("1.25") as plane, Installation(plane, tmp_path) as site:
        replica = site.start()
        assert site.wait("--timeout=20s").returncode == 0
        assert {each["failurePolicy"] for each in entries(site)} == {"Ignore"}
        site.store()
        site.patch(f"{site.objects('v2')}/w", {"metadata": {"finalizers": ["test.io/keep"]}})
        replica.stop()
        assert replica.log().count("wrote the admission hook") <= 2
        remove_finalizer(site)


@pytest.mark.soak
def test_it_goes_with_the_namespace_of_its_replicas(tmp_path):
    with LocalPlane() as plane, Installation(plane, tmp_path) as site:
        flags = ["--kubeconfig", plane.kubeconfig, "--secure-port=0", "--leader-elect=false"]
        command = [plane.bin / "kube-controller-manager", *flags, "--controllers=garbagecollector,namespace"]
        plane.processes.spawn(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, env={})
        plane.kubectl("create", "namespace", "ops")
        replica, path = site.start("--namespace=ops"), f"{HOOKS}/crdbridge.ops.{site.name}"
        until(lambda: site.get(path))
        replica.kill()
        plane.kubectl("delete", "namespace", "ops", "--timeout=60s")
        until(lambda: site.get(path) is None)
