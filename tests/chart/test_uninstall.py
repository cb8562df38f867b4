"""`helm uninstall` and a later install, against a real apiserver."""

import json

import pytest

from crdbridge.controlplane.plane import LocalPlane
from tests.chart.node import Node
from tests.support.schemas import STRING, crd, fields, widget
from tests.support.serving import until

RULES = [{"move": {"from": "spec.a", "to": "spec.b"}}, {"only": {"path": "spec.legacy", "in": "v1"}}]


@pytest.fixture(scope="module")
def plane():
    with LocalPlane() as plane:
        yield plane


def install(node, **values):
    definition = crd(group=node.group, v1=fields(a=STRING, legacy=STRING), v2=fields(b=STRING))
    rules = {"crd": "crd.json", "steps": [{"between": ["v1", "v2"], "rules": RULES}]}
    files = {"crd.json": json.dumps(definition), "rules.yaml": json.dumps(rules)}
    node.deploy("install", files=files, replicas=1, drainSeconds=0, **values)
    node.roll()
    hook, helm_status = node.run_hook()
    assert (hook.returncode, helm_status) == (0, 0), hook.stderr


def apply(node, version, spec, name="w"):
    obj = widget(version, spec, node.group, name=name)
    obj["metadata"].pop("namespace", None)
    node.kubectl("apply", "--server-side", "--field-manager=alice", "-f", "-", input=json.dumps(obj))


def live(node):
    return node.get("crd", f"widgets.{node.group}")


def admission_hook(node):
    return node.get("mutatingwebhookconfiguration", f"crdbridge.{node.name}.{node.name}")


def served(node):
    return [version["name"] for version in live(node)["spec"]["versions"] if version["served"]]


@pytest.mark.parametrize("migrates", [False, pytest.param(True, marks=pytest.mark.soak)])
def test_objects_are_usable_after_an_uninstall_and_whole_after_a_reinstall(plane, helm, tmp_path, migrates):
    with Node(plane, helm, tmp_path) as node:
        install(node, migrate={"enabled": migrates})
        for name in ("w", "edited", "deleted"):
            apply(node, "v1", {"a": "x", "legacy": "precious"}, name)

        registered = admission_hook(node)
        assert registered["webhooks"] and registered["metadata"]["ownerReferences"][0]["name"] == node.name

        node.begin_uninstall()
        hook, helm_status = node.run_hook()
        assert (hook.returncode, helm_status) == (0, 0), hook.stdout + hook.stderr
        assert "ownership-dropped" not in hook.stdout
        node.pods[0].logged("it is detached")
        node.stop_pods()
        assert admission_hook(node) is None
        assert served(node) == ["v2"] and live(node)["spec"]["conversion"] == {"strategy": "None"}
        assert node.name not in node.kubectl("get", "clusterroles,clusterrolebindings", "-o", "name")
        apply(node, "v2", {"b": "y"}, "edited")
        node.kubectl("delete", f"widgets.v2.{node.group}", "deleted")
        left = node.get(f"widgets.v2.{node.group}")["items"]
        assert [each["spec"] for each in left] == [{"b": "y"}, {"b": "x"}]

        node.kubectl("delete", "secret", f"{node.name}-tls")
        install(node)
        assert served(node) == ["v1", "v2"]
        path = f"/apis/{node.group}/v1/namespaces/{node.name}/widgets/w"
        until(lambda: "v1" in node.kubectl("get", "--raw", f"/apis/{node.group}"))
        assert json.loads(node.kubectl("get", "--raw", path))["spec"] == {"a": "x", "legacy": "precious"}
        assert not {"crdbridge/detached", "crdbridge/unserved"} & live(node)["metadata"]["annotations"].keys()


@pytest.mark.soak
def test_a_failed_hook_says_how_to_uninstall_anyway_and_that_works(plane, helm, tmp_path):
    with Node(plane, helm, tmp_path) as node:
        install(node, migrate={"enabled": False})
        apply(node, "v1", {"a": "x"})
        node.stop_pods()
        stored = json.dumps({"status": {"storedVersions": ["v1", "v2"]}})
        node.kubectl(
            "patch", "crd", f"widgets.{node.group}", "--subresource=status", "--type=merge", "-p", stored
        )
        before = live(node)

        node.begin_uninstall()
        hook, helm_status = node.run_hook()
        assert (hook.returncode, helm_status) == (1, 1)
        assert f"Install crdbridge again with the same converters, as {node.name}" in hook.stderr
        assert f"helm uninstall RELEASE --namespace {node.name} --no-hooks" in hook.stderr
        assert live(node) == before
        assert node.helm("uninstall", "--no-hooks").wait(60) == 0
        assert node.get("deployment", node.name) is None
        assert node.name not in node.kubectl("get", "clusterroles,clusterrolebindings", "-o", "name")


@pytest.mark.soak
def test_an_uninstall_without_hooks_leaves_no_admission_hook_though_the_pods_still_run(plane, helm, tmp_path):
    with Node(plane, helm, tmp_path) as node:
        install(node)
        apply(node, "v1", {"a": "x", "legacy": "precious"})
        assert node.helm("uninstall", "--no-hooks").wait(60) == 0
        node.stop_pods()
        assert admission_hook(node) is None
        node.kubectl("delete", f"widgets.v2.{node.group}", "w")
