"""A replica at rest, through an outage, and on its way out."""

import json

import pytest

from crdbridge.controlplane.plane import LocalPlane
from tests.controller.installation import Installation
from tests.support.serving import until

USER = "system:serviceaccount:default:replica"


@pytest.fixture
def audited(tmp_path):
    """An installation on a plane of its own, which logs the replica's calls."""
    rules = [{"level": "Metadata", "users": [USER], "omitStages": ["ResponseStarted", "ResponseComplete"]}]
    policy = tmp_path / "policy.json"
    policy.write_text(json.dumps({"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "rules": rules}))
    flags = [f"--audit-policy-file={policy}", f"--audit-log-path={tmp_path / 'audit.log'}"]
    with LocalPlane(apiserver_flags=flags) as plane, Installation(plane, tmp_path) as site:
        plane.kubectl(
            "create", "clusterrolebinding", "replica", "--clusterrole=cluster-admin", "--user", USER
        )
        yield site


def writes(site):
    calls = map(json.loads, (site.folder / "audit.log").read_text().split("\n")[:-1])
    return [call["objectRef"]["resource"] for call in calls if call["verb"] not in ("get", "list", "watch")]


def new_kubeconfig(plane):
    """Making the account anew revokes its earlier tokens."""
    plane.kubectl("delete", "serviceaccount", "replica", "--ignore-not-found")
    plane.kubectl("create", "serviceaccount", "replica")
    config = json.loads(plane.kubeconfig.read_text())
    config["users"][0]["user"] = {"token": plane.kubectl("create", "token", "replica").strip()}
    return json.dumps(config)


@pytest.mark.apiserver
def test_replica_rests_then_outlives_an_outage_and_its_token(audited):
    site, kubeconfig = audited, audited.folder / "kubeconfig"
    kubeconfig.write_text(new_kubeconfig(site.plane))
    replica = site.start("--lease-duration", "2s", "--cert-lifetime", "4s", kubeconfig=kubeconfig)
    site.store()
    until(site.converts)
    bundle, started = site.bundle(), len(writes(site))
    assert {"secrets", "customresourcedefinitions"} <= set(writes(site))

    def renew_certificate():
        renewals = replica.log().count("serving a new certificate")
        until(lambda: replica.log().count("serving a new certificate") > renewals)

    renew_certificate()
    until(lambda: len(writes(site)) >= started + 4)
    assert set(writes(site)[started:]) == {"leases"}

    rotated = new_kubeconfig(site.plane)
    site.plane.stop_apiserver()
    renew_certificate()
    replica.logged("cannot keep the Leases")
    assert site.trusts(replica, bundle) and replica.ready()

    kubeconfig.write_text(rotated[: len(rotated) // 2])
    site.plane.start_apiserver()
    replica.logged("refused the credentials")
    kubeconfig.write_text(rotated)
    site.unhook()
    until(lambda: site.bundle() == bundle)
    until(site.converts)
    leases = site.leases()
    until(lambda: site.leases() != leases)
    assert json.loads(rotated)["users"][0]["user"]["token"][:80] not in replica.log()


def test_draining_replica_is_unready_but_answers_and_keeps_its_lease(site):
    replica = site.start("--drain", "5m")
    site.store()
    assert "connection" not in site.call(replica, site.bundle()).headers
    replica.process.terminate()
    until(lambda: not replica.ready())
    assert replica.admin("/healthz").status_code == 200
    assert site.call(replica, site.bundle()).headers["connection"] == "close"
    until(site.converts)
    until(lambda: '"draining"' in site.leases()[0]["metadata"]["annotations"]["crdbridge/replica"])
    # A second signal cuts the drain short.
    assert replica.stop() == 0
    assert site.leases() == []


def test_wait_does_not_take_a_killed_replicas_lease_for_a_ready_one(site):
    replica = site.start("--lease-duration", "1s")
    assert site.wait("--timeout", "20s").returncode == 0
    replica.kill()
    until(lambda: "no replica" in site.wait("--timeout", "0s").stderr)
