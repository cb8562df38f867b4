"""Helm against a real apiserver, with the rendered commands run under the chart's ServiceAccount."""

import json
import re
from base64 import b64encode

import pytest

from crdbridge.controlplane.plane import LocalPlane
from tests.chart.helm import Helm, one, pod_of
from tests.chart.node import Node
from tests.support.load import Load
from tests.support.schemas import FREE, STRING, crd, fields, widget
from tests.support.serving import cli, established, until, write_certificate

FIELD = {"v1": "a", "v2": "b", "v3": "c"}
AUDIT = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "omitStages": ["RequestReceived"],
    "rules": [{"level": "Metadata", "userGroups": ["system:serviceaccounts"]}],
}


@pytest.fixture(scope="module")
def plane(tmp_path_factory):
    folder = tmp_path_factory.mktemp("audit")
    (folder / "policy.json").write_text(json.dumps(AUDIT))
    flags = [f"--audit-policy-file={folder / 'policy.json'}", f"--audit-log-path={folder / 'log'}"]
    with LocalPlane(apiserver_flags=flags) as plane:
        plane.audit_log = folder / "log"
        yield plane


def definition(node, *versions):
    return crd(group=node.group, **{version: fields(**{FIELD[version]: STRING}) for version in versions})


def files(node, first, *later):
    steps = [
        {
            "between": [first, to],
            "rules": [{"move": {"from": f"spec.{FIELD[first]}", "to": f"spec.{FIELD[to]}"}}],
        }
        for to in later
    ]
    rules = {"crd": "crd.json", "steps": steps}
    return {"crd.json": json.dumps(definition(node, first, *later)), "rules.yaml": json.dumps(rules)}


def versions(node):
    return [version["name"] for version in node.get("crd", f"widgets.{node.group}")["spec"]["versions"]]


def succeeds(node):
    hook, helm_status = node.run_hook()
    assert (hook.returncode, helm_status) == (0, 0), hook.stderr


def assert_nothing_was_forbidden(plane, node):
    events = map(json.loads, plane.audit_log.read_text().split("\n")[:-1])
    own = [event for event in events if event["user"]["username"].endswith(f":{node.name}")]
    assert own
    assert not {(e["verb"], e["requestURI"]) for e in own if e["responseStatus"]["code"] == 403}


def test_install_upgrade_stall_and_rollback_fail_no_request(plane, helm, tmp_path):
    with Node(plane, helm, tmp_path) as node:
        node.deploy("install", release="1.0.0", files=files(node, "v1", "v2"))
        node.roll()
        succeeds(node)
        alerts = json.dumps(one(helm.render(alerts={"enabled": True}), "PrometheusRule"))
        exposed = re.findall(r"# TYPE (\w+)", node.pods[0].admin("/metrics").text)
        assert set(re.findall(r"crdbridge_\w+", alerts)) <= set(exposed)
        with Load(plane, node.group, node.proxy.hang_up) as load:
            load.add("v1", lambda n: {"a": str(n)})
            load.add("v2", lambda n: {"b": str(n)})

            node.deploy("upgrade", release="2.0.0", files=files(node, "v1", "v2", "v3"))
            node.roll()
            succeeds(node)
            assert versions(node) == ["v1", "v2", "v3"]
            load.add("v3", lambda n: {"c": str(n)})

            # v1 is still served, so a release without it must be held back.
            working = node.get("deployment", node.name)
            early = {"release": "3.0.0", "files": files(node, "v2", "v3"), "wait": {"timeout": "1s"}}
            hook = node.deploy("upgrade", "--wait", **early)
            assert node.helm_status() == 1
            assert f"cannot convert widgets.{node.group} v1" in hook.stderr
            assert node.get("deployment", node.name)["spec"] == working["spec"]

            node.deploy("upgrade", "--no-hooks", **early)
            stalled = node.start_pod()
            stalled.logged("v1", 60)
            assert versions(node) == ["v1", "v2", "v3"]
            # An evicted pod of the old ReplicaSet comes back with its own files.
            assert node.start_pod(working).wait_ready().admin("/version").json()["release"] == "2.0.0"

            node.deploy("rollback", "2")
            assert pod_of(node.get("deployment", node.name)) == pod_of(working)
            stalled.stop()
            succeeds(node)
            load.run_for(3)
            load.check()
        until(lambda: node.get("crd", f"widgets.{node.group}")["status"]["storedVersions"] == ["v3"])
        uninstall_for_good(plane, node, load.written)
        assert_nothing_was_forbidden(plane, node)


def uninstall_for_good(plane, node, objects):
    name, cluster = f"widgets.{node.group}", ["--kubeconfig", plane.kubeconfig]
    for command in (
        ["retire", name, "v1", "--settle=1s"],
        ["retire", name, "v2", "--settle=1s"],
        ["detach", name],
    ):
        done = cli(*command, *cluster)
        assert done.returncode == 0 and "ownership-dropped" not in done.stdout, done.stdout + done.stderr
    for pod in node.pods:
        pod.logged("it is detached")
    for pod in node.started:
        pod.kill()
    node.begin_uninstall()
    succeeds(node)
    assert node.get("crd", name)["spec"]["conversion"] == {"strategy": "None"}
    assert node.get("secret", f"{node.name}-tls")
    node.kubectl("delete", "secret,lease,configmap,job", "--selector", f"crdbridge/name={node.name}")
    assert not node.kubectl("get", "secret,lease,configmap,job,service,role", "-o", "name")
    left = json.loads(plane.kubectl("get", name, "-o", "json"))["items"]
    assert {each["metadata"]["name"]: each["spec"] for each in left} == {
        key: {"c": spec[FIELD[version]]} for key, (version, spec) in objects.items()
    }
    plane.kubectl("delete", name, "--all", "--timeout=30s")
    plane.kubectl("delete", "crd", name, "--timeout=30s")


@pytest.mark.soak
def test_attach_mode_works_and_rolls_back_with_helm_3(plane, helm, tmp_path):
    with Node(plane, Helm(tmp_path, 3), tmp_path) as node:
        attached = definition(node, "v1", "v2")
        parent = helm.render_parent(node.name, name=node.name, service={"port": node.proxy.port})
        attached["spec"]["conversion"] = one(parent, "Stanza")["conversion"]
        node.kubectl("create", "-f", "-", input=json.dumps(attached))
        values = {"crds": {"mode": "attach"}, "migrate": {"enabled": False}, "replicas": 1}
        given = files(node, "v1", "v2")
        node.deploy("install", files=given, **values)
        node.roll()
        succeeds(node)
        node.kubectl("create", "-f", "-", input=json.dumps(widget("v1", {"a": "x"}, node.group)))
        assert node.get(f"widgets.v2.{node.group}", "w")["spec"] == {"b": "x"}

        first = pod_of(node.get("deployment", node.name))
        node.deploy("upgrade", files=given | {"notes.txt": "changed"}, **values)
        succeeds(node)
        assert pod_of(node.get("deployment", node.name)) != first
        node.deploy("rollback")
        succeeds(node)
        assert pod_of(node.get("deployment", node.name)) == first
        assert_nothing_was_forbidden(plane, node)


def test_with_cert_manager_the_pod_serves_the_issued_certificate(plane, helm, tmp_path):
    with Node(plane, helm, tmp_path) as node:
        for kind in ("Certificate", "Issuer"):
            stub = crd(group="cert-manager.io", kind=kind, v1=FREE)
            node.kubectl("apply", "-f", "-", input=json.dumps(stub))
            established(plane, stub["metadata"]["name"])
        node.deploy("install", files=files(node, "v1", "v2"), certManager={"enabled": True}, replicas=1)

        # The test does cert-manager's two jobs: it fills the Secret, and injects the CA where it is asked to.
        spec = node.get("certificate", node.name)["spec"]
        write_certificate(tmp_path, spec["dnsNames"][0])
        pair = ["--cert", tmp_path / "tls.crt", "--key", tmp_path / "tls.key"]
        node.kubectl("create", "secret", "tls", spec["secretName"], *pair)
        pod = node.start_pod()
        live = until(lambda: node.get("crd", f"widgets.{node.group}"), 60)
        assert live["metadata"]["annotations"]["cert-manager.io/inject-ca-from"] == f"{node.name}/{node.name}"
        config = {"caBundle": b64encode((tmp_path / "ca.crt").read_bytes()).decode()}
        patch = {"spec": {"conversion": {"webhook": {"clientConfig": config}}}}
        node.kubectl("patch", "crd", f"widgets.{node.group}", "--type=merge", "-p", json.dumps(patch))

        succeeds(node)
        until(lambda: node.proxy.routes_to(pod.port))
        node.kubectl("create", "-f", "-", input=json.dumps(widget("v1", {"a": "x"}, node.group)))
        assert node.get(f"widgets.v2.{node.group}", "w")["spec"] == {"b": "x"}
        assert_nothing_was_forbidden(plane, node)
