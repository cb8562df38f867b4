"""The pages about kustomize, Helm and GitOps, on a real apiserver. Pods and Jobs are local processes."""

import json
import shutil

import pytest

from crdbridge.controlplane.plane import LocalPlane
from crdbridge.packaging.manifests import RENDERED
from tests.chart import backups
from tests.chart.helm import Helm, objects, pod_of
from tests.chart.node import Node
from tests.chart.rendered import MODES, rendering
from tests.controller.installation import held
from tests.support import pages
from tests.support.serving import uninstall, until

HOOK = "mutatingwebhookconfiguration"


@pytest.fixture(scope="module")
def plane():
    with LocalPlane() as plane:
        yield plane


@pytest.fixture
def node(plane, helm, tmp_path):
    with Node(plane, helm, tmp_path) as node:
        node.more_flags = ["--drain=1s", "--settle=1s"]
        yield node
        node.kubectl("delete", HOOK, "--all")
    if node.get("crd", backups.CRD):
        uninstall(plane, backups.CRD)


@pytest.mark.parametrize("mode", MODES)
def test_the_other_forms_come_from_the_chart_as_it_is(helm, mode):
    assert (RENDERED / f"{mode}.yaml").read_text() == rendering(helm, mode), "run `make manifests`"


def test_kustomize_installs_upgrades_holds_and_removes_under_an_overlay(plane, node, tmp_path):
    package, apply, why, remove, _ = (
        each.replace("operators", node.name) for each in pages.blocks("docs/kustomize.md")
    )
    (overlay,) = pages.blocks("docs/kustomize.md", "yaml")
    (tmp_path / "overlay").mkdir()
    (tmp_path / "overlay" / "kustomization.yaml").write_text(overlay.replace("operators", node.name))
    name = "shop-backups-crdbridge"

    def release(number, **changes):
        backups.write_release(tmp_path / "backups", **changes)
        # With no kubelet, no rollout ever ends.
        pages.run(package.replace("1.0.0", number) + apply.replace("rollout status", "get"), tmp_path, plane)
        node.expose(name)

    release("1.0.0", listed=[backups.OLD])
    node.roll(name)
    backups.create(node)
    release("1.1.0")
    node.roll(name)
    until(lambda: len(node.get("crd", backups.CRD)["spec"]["versions"]) == 2)
    until(lambda: node.get(HOOK, f"{name}-admission").get("webhooks"))
    assert backups.seconds(node) == 90
    assert node.get("secret", f"{name}-tls")["data"]["ca.crt"]

    for number, edit, reason in (
        ("1.2.0", backups.changing_a_value, "views"),
        ("1.3.0", backups.refusing_a_value, "harm"),
    ):
        release(number, edit=edit)
        pod = node.start_pod(node.get("deployment", name))
        until(lambda pod=pod, reason=reason: reason in held(pod), explain=pod.log)
        assert not pod.ready()
        assert backups.seconds(node) == 90
        pod.stop()
    assert "value-changes:spec.volumes[].timeoutSeconds" in pages.run(why, tmp_path, plane)

    release("1.1.0")
    pages.run(remove.replace("--unserve", "--unserve --settle=1s"), tmp_path, plane)
    node.stop_pods()
    assert not node.get(HOOK)
    backups.create(node)
    assert node.get("crd", backups.CRD)["spec"]["conversion"] == {"strategy": "None"}


@pytest.mark.apiserver
def test_kubebuilder_example_builds_an_installer_and_gives_its_tests_conversions(tmp_path):
    project = shutil.copytree(pages.ROOT / "examples" / "kubebuilder", tmp_path / "shop")
    suite = "kubectl create -f config/samples && kubectl get orders.v1.shop.example.com -o yaml && env"
    (tmp_path / "suite").write_text(suite)
    output = pages.run(f"export TEST='sh ../suite'\n{pages.blocks('docs/kustomize.md')[-1]}", project)
    assert "item: tea" in output
    assert "USE_EXISTING_CLUSTER=true" in output
    built = {each["kind"]: each for each in objects((project / "dist" / "install.yaml").read_text())}
    assert built["Deployment"]["metadata"]["namespace"] == built["Namespace"]["metadata"]["name"]
    assert {"Job", "CustomResourceDefinition"}.isdisjoint(built)


def test_helm_page_installs_and_makes_a_subchart_with_no_values(plane, node, tmp_path):
    install, subchart = pages.blocks("docs/gitops.md")
    backups.write_release(tmp_path / "backups")
    pages.run(install.replace("operators", node.name).replace("--wait", "--no-hooks"), tmp_path, plane)
    assert pod_of(node.get("deployment", "backups-crdbridge"))["containers"][0]["image"].endswith(
        "/backups:1.0.0"
    )
    (tmp_path / "operator").mkdir()
    (tmp_path / "operator" / "Chart.yaml").write_text("{apiVersion: v2, name: operator, version: 1.0.0}")
    (files,) = (each for each in objects(pages.run(subchart, tmp_path)) if each["kind"] == "ConfigMap")
    assert files["data"].keys() == {"crd.yaml", "rules.yaml"}


def files(folder, **changes):
    backups.write_release(folder / "app", **changes)
    return {each.name: each.read_text() for each in (folder / "app").iterdir()}


@pytest.mark.parametrize("major", [3, 4])
def test_held_release_shows_its_reason_under_wait_and_is_rolled_back(plane, tmp_path, major):
    """Flux always waits."""
    rolling_back = "--atomic" if major == 3 else "--rollback-on-failure"
    with Node(plane, Helm(tmp_path, major), tmp_path) as node:
        node.deploy("install", release="1.0.0", files=files(tmp_path), replicas=1)
        node.roll()
        assert node.run_hook()[1] == 0
        backups.create(node)
        node.report_ready()
        wrong = files(tmp_path, edit=backups.changing_a_value)
        hook = node.deploy("upgrade", "--wait", rolling_back, release="1.1.0", files=wrong, replicas=1)
        assert "--allow 'value-changes:spec.volumes[].timeoutSeconds'" in hook.stderr
        node.await_job("wait")
        assert (node.run_job().returncode, node.helm_status()) == (0, 1)
        assert json.loads(node.helm("status", "-o", "json").communicate()[0])["info"]["status"] == "deployed"
        assert backups.seconds(node) == 90
        assert [each for each in node.get("configmaps")["items"] if "rules.yaml" in each.get("data", ())]
        node.kubectl("delete", HOOK, "--all")
    uninstall(plane, backups.CRD)


def test_template_is_safe_to_apply_again_and_argo_cds_order_shows_a_hold(node, helm, tmp_path):
    def rendered(release, *flags, **changes):
        values = {"name": node.name, "release": release, "replicas": 1, "wait": {"timeout": "3s"}}
        values |= {"image": {"repository": "crdbridge"}, "files": files(tmp_path, **changes)}
        return objects(
            helm.run("template", "r", pages.ROOT / "charts/crdbridge", "-n", node.name, *flags, values=values)
        )

    def apply(items):
        node.kubectl(
            "apply", "-f", "-", input=json.dumps({"apiVersion": "v1", "kind": "List", "items": items})
        )
        node.expose(node.name)

    for release in ("1.0.0", "1.0.1"):
        apply(rendered(release))
    assert {pod_of(each)["containers"][0]["args"][0] for each in node.get("jobs")["items"]} == {"wait"}
    node.roll()
    backups.create(node)

    # Argo CD names the cluster's kinds, and applies Sync hooks with the rest, healthy or not.
    held_release = rendered("1.1.0", "--api-versions=batch/v1/Job", edit=backups.changing_a_value)
    annotations = [each["metadata"].get("annotations", {}) for each in held_release]
    phases = [each.get("argocd.argoproj.io/hook") or each.get("helm.sh/hook", "Sync") for each in annotations]
    assert set(phases) == {"Sync", "pre-delete"}
    apply([each for each, phase in zip(held_release, phases, strict=True) if phase == "Sync"])
    pod = node.start_pod()
    until(lambda: "views" in held(pod), explain=pod.log)
    assert "value-changes" in node.run_job(node.get("job", f"{node.name}-wait")).stderr


def test_extra_variables_and_volumes_reach_every_pod(helm):
    variable, mount = {"name": "A", "value": "b"}, {"name": "more", "mountPath": "/more"}
    volume = {"name": "more", "emptyDir": {}}
    rendered = helm.render(extraEnv=[variable], extraVolumes=[volume], extraVolumeMounts=[mount])
    pods = [pod_of(each) for each in rendered if each["kind"] in ("Deployment", "Job")]
    assert len(pods) == 3
    for pod in pods:
        (container,) = pod["containers"]
        assert (container["env"], container["volumeMounts"][-1], pod["volumes"][-1]) == (
            [variable],
            mount,
            volume,
        )
