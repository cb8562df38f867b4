"""A retirement that is cut off, and a rewrite that the cluster refuses."""

import json
import subprocess
import sys

from tests.support.operated import NO_SETTLING, V1, V2, printed, site_fixture  # noqa: F401
from tests.support.schemas import STRING, fields
from tests.support.serving import until


def cut_off_retirement(site):
    """It is killed after its first write, while it waits for writes that are under way."""
    words = ["retire", site.crd_name, "v1", "--storage", "v2", "--settle", "10m"]
    command = [sys.executable, "-m", "crdbridge", *words, "--kubeconfig", site.plane.kubeconfig]
    with subprocess.Popen(command) as process:
        try:
            until(lambda: "crdbridge/retired" in site.annotations())
        finally:
            process.kill()


def test_a_retirement_that_was_cut_off_is_named_by_all_and_its_fix_finishes_it(site):
    site.roll_out("1.0.0", site.files(storage="v1", v1=V1, v2=V2), "--no-migrate")
    site.write("v1", {"a": "x"})
    cut_off_retirement(site)
    site.diagnosis("retirement-unfinished", "stale-stored-versions")

    changed = site.files(storage="v1", v1=V1, v2=fields(b=STRING, extra=STRING, later=STRING))
    replica = site.roll_out("1.0.0", changed)
    finish = f"crdbridge retire {site.crd_name} v1 --storage v2"
    assert printed("crdbridge retire", site.hold(replica, "retirement")) == finish
    wait = ["wait", changed, "--name", site.name, "--release", "1.0.0", "--timeout"]
    waited = site.command(*wait, "1s")
    assert waited.returncode == 1 and "is unfinished" in waited.stderr and finish in waited.stderr
    found = site.diagnosis("retirement-unfinished", "held-back")
    fix = found["retirement-unfinished"].fix
    assert fix.startswith(finish) and found["held-back"].fix == fix
    assert "later" not in json.dumps(site.crd()["spec"])

    site.follow(f"{fix} {NO_SETTLING}")
    waited = site.command(*wait, "30s")
    assert waited.returncode == 0, waited.stderr
    assert "later" in json.dumps(site.crd()["spec"])
    site.expect_healthy(replica, v2={"b": "x"})


def freeze(site):
    """An admission policy refuses every update of the kind. Returns its manifests."""
    rule = {"apiGroups": [site.group], "apiVersions": ["*"], "operations": ["UPDATE"], "resources": ["*"]}
    refusal = {"expression": "false", "message": "frozen"}
    specs = {
        "ValidatingAdmissionPolicy": {
            "matchConstraints": {"resourceRules": [rule]},
            "validations": [refusal],
        },
        "ValidatingAdmissionPolicyBinding": {"policyName": site.group, "validationActions": ["Deny"]},
    }
    head = {"apiVersion": "admissionregistration.k8s.io/v1", "metadata": {"name": site.group}}
    manifests = "\n".join(json.dumps(head | {"kind": kind, "spec": spec}) for kind, spec in specs.items())
    site.plane.kubectl("create", "-f", "-", input=manifests)
    path = f"{site.objects('v1')}/w"
    until(lambda: "frozen" in site.api.put(path, json=site.get(path)).text)
    return manifests


def test_nothing_waives_a_failed_rewrite_and_its_hold_ends_with_its_cause(site):
    site.roll_out("1.0.0", site.files(v1=V1))
    site.write("v1", {"a": "x"})
    policy = freeze(site)
    app = site.files(v1=V1, v2=V2)
    site.roll_out("2.0.0", app, "--no-migrate")
    until(lambda: site.crd()["status"]["storedVersions"] == ["v1", "v2"])
    retire = ["retire", site.crd_name, "v1", *NO_SETTLING.split()]
    migrate = ["migrate", site.crd_name, *NO_SETTLING.split()]

    before = site.crd()
    for command, waiver in ((retire, "rewrite-failed"), (migrate, "rewrite-failed:spec.b")):
        refused = site.command(*command, "--allow", waiver)
        assert refused.returncode != 0 and "rewrite-failed cannot be waived" in refused.stderr
    assert site.crd() == before

    site.patch(site.crd_path, {"metadata": {"annotations": {"crdbridge/allow": "rewrite-failed"}}})
    failed = site.command(*retire)
    assert failed.returncode == 1 and "rewrite-failed: " in failed.stdout and "(waived)" not in failed.stdout
    replica = site.roll_out("2.0.0", app)
    message = site.hold(replica, "migration")
    assert "default/w" in message and "from admission" in message
    assert "frozen" in site.command(*migrate, "--dry-run").stdout
    assert site.annotations()["crdbridge/allow"] == "rewrite-failed"
    assert site.crd()["status"]["storedVersions"] == ["v1", "v2"]

    site.plane.kubectl("delete", "-f", "-", input=policy)
    site.expect_healthy(replica, v1={"a": "x"}, v2={"b": "x"})
