"""A version that stays in the CRD file, unserved, with no step."""

from tests.support.fleet import Fleet
from tests.support.schemas import STRING, crd, fields
from tests.support.serving import cli, until, write_app

NEWER = {"between": ["v2", "v3"], "rules": [{"move": {"from": "spec.b", "to": "spec.c"}}]}
OLDER = {"between": ["v1", "v2"], "rules": [{"move": {"from": "spec.a", "to": "spec.b"}}]}
SPECS = {"v1": fields(a=STRING), "v2": fields(b=STRING), "v3": fields(c=STRING)}


def release(fleet, folder, unserved, steps):
    folder.mkdir()
    return write_app(folder, crd("v3", fleet.group, unserved=unserved, **SPECS), steps)


def objects(fleet, version):
    return f"/apis/{fleet.group}/{version}/namespaces/default/widgets"


def create(fleet, version, spec):
    body = {"apiVersion": f"{fleet.group}/{version}", "kind": "Widget", "metadata": {"name": "w"}}
    until(lambda: fleet.api.post(objects(fleet, version), json=body | {"spec": spec}).is_success)


def listed(fleet):
    return [each["name"] for each in fleet.crd()["spec"]["versions"]]


def policy_naming_v1(fleet):
    """Gives its path."""
    rule = {"apiGroups": [fleet.group], "apiVersions": ["v1"], "operations": ["*"], "resources": ["widgets"]}
    spec = {"matchConstraints": {"resourceRules": [rule]}, "validations": [{"expression": "true"}]}
    policies = "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicies"
    fleet.api.post(policies, json={"metadata": {"name": fleet.group}, "spec": spec}).raise_for_status()
    return f"{policies}/{fleet.group}"


def holds(replica):
    return [line for line in replica.log().splitlines() if "cannot convert" in line]


def test_first_install_serves_the_other_versions(control_plane, tmp_path):
    with Fleet(control_plane) as fleet:
        (replica,) = fleet.start(1, release(fleet, tmp_path / "app", ["v1"], [NEWER]))
        create(fleet, "v2", {"b": "x"})
        assert fleet.api.get(f"{objects(fleet, 'v3')}/w").json()["spec"] == {"c": "x"}
        assert listed(fleet) == ["v2", "v3"]
        assert not holds(replica)


def test_step_can_go_once_a_migration_has_cleaned_its_version(control_plane, tmp_path):
    kubeconfig = ("--kubeconfig", str(control_plane.kubeconfig))
    with Fleet(control_plane, "--settle", "0s", "--no-migrate") as fleet:
        serving = release(fleet, tmp_path / "1", [], [OLDER, NEWER])
        unserving = release(fleet, tmp_path / "2", ["v1"], [OLDER, NEWER])
        without_step = release(fleet, tmp_path / "3", ["v1"], [NEWER])

        def check():
            return cli("check", "--app", str(without_step), "--allow", "version-unserved", *kubeconfig)

        fleet.start(1, serving, "--release", "1.0.0")
        create(fleet, "v1", {"a": "x"})
        refused = check()
        assert refused.returncode == 1 and "has no step, while it is still served" in refused.stdout

        fleet.roll(unserving, "--release", "2.0.0")
        until(lambda: not fleet.crd()["spec"]["versions"][0]["served"])
        refused = check()
        assert refused.returncode == 1 and f"crdbridge migrate {fleet.crd_name}" in refused.stdout

        fleet.stop(fleet.replicas[0])
        (early,) = fleet.start(1, without_step, "--release", "3.0.0")
        assert f"crdbridge retire {fleet.crd_name} v1" in until(lambda: holds(early))[0]
        fleet.stop(early)
        fleet.start(1, unserving, "--release", "2.0.0")

        done = cli("migrate", fleet.crd_name, "--app", str(unserving), "--settle", "0s", *kubeconfig)
        assert done.returncode == 0, done.stderr
        policy = policy_naming_v1(fleet)
        assert "policy-reference" in (refused := check()).stdout and refused.returncode == 1
        fleet.api.delete(policy).raise_for_status()
        passed = check()
        assert passed.returncode == 0, passed.stdout
        # Both releases have one CRD file, so the new one writes it while the old one runs.
        fleet.start(1, without_step, "--release", "3.0.0")
        until(lambda: fleet.crd()["metadata"]["annotations"]["crdbridge/release"] == "3.0.0")
        assert listed(fleet) == ["v2", "v3"]
        fleet.stop(fleet.replicas[0])
        assert fleet.api.get(f"{objects(fleet, 'v2')}/w").json()["spec"] == {"b": "x"}
