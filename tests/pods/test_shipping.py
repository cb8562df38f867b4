"""The kustomize base through its life under load, and a first Helm install that is rolled back."""

import json

import pytest

from crdbridge.controlplane import tools
from tests.pods.test_life import SPECS, old_spec, steps
from tests.pods.tutorial import IMAGE
from tests.support.arranged import NEW, OLD
from tests.support.load import Load
from tests.support.schemas import crd
from tests.support.serving import write_app

GROUP, NAMESPACE = "kustomize.test", "--namespace=shop"
DEPLOYMENT = "deployment/shop-widgets-crdbridge"


@pytest.fixture
def package(node, installed, folder, tutorial_output):
    def write(release, definition, rules):
        app, out = write_app(folder / "shipping" / release, definition, rules), folder / "shipping" / "deploy"
        node.run(
            installed / "crdbridge", "package", app, "--out", out, "--image", IMAGE, "--release", release
        )
        return out

    return write


def test_kustomize_installs_upgrades_holds_and_removes(node, installed, package):
    def apply(*release):
        overlay = package(*release).parent
        text = "resources: [deploy/kustomize]\nnamespace: shop\nnamePrefix: shop-\n"
        (overlay / "kustomization.yaml").write_text(text)
        installer = node.kubectl("kustomize", overlay)
        node.kubectl("apply", "--filename=-", input=installer)
        return installer

    def roll_out(seconds=400, **options):
        node.kubectl("rollout", "status", DEPLOYMENT, NAMESPACE, f"--timeout={seconds}s", **options)

    def versions():
        return [each["name"] for each in node.get("crd", f"widgets.{GROUP}")["spec"]["versions"]]

    node.kubectl("create", "namespace", "shop")
    apply("0.1.0", crd(group=GROUP, **{OLD: SPECS[OLD]}), [])
    roll_out()
    with node.namespaces.network(), Load(node, GROUP) as load:
        load.add(OLD, old_spec)
        good = ("1.0.0", crd(OLD, GROUP, **SPECS), steps())
        apply(*good)
        roll_out()
        node.until(lambda: versions() == [OLD, NEW])

        apply("1.1.0", crd(OLD, GROUP, **SPECS), steps(seconds_in_a_minute=6))
        node.until(lambda: "value-changes:spec.seconds" in node.kubectl("get", "events", NAMESPACE))
        roll_out(5, fails=True)
        installer = apply(*good)
        roll_out()

        node.run(installed / "crdbridge", "detach", f"widgets.{GROUP}", "--unserve", "--settle=2s")
        node.kubectl("delete", "--filename=-", input=installer)
        node.until(lambda: not node.get("pods", NAMESPACE)["items"])
        load.run_for(len(load.written))
        load.check()


@pytest.mark.parametrize(("major", "flag"), [(3, "--atomic"), (4, "--rollback-on-failure")])
def test_first_install_whose_pods_never_start_is_rolled_back_whole(node, package, major, flag):
    chart = package("0.2.0", crd(OLD, "failing.test", **SPECS), steps()) / "chart"
    helm, namespace = tools.install(f"kubernetes-helm={major}") / "helm", f"--namespace=helm-{major}"
    failing = ["--create-namespace", "--set=apps={/etc/crdbridge/absent.yaml}", "--timeout=45s"]
    node.run(helm, "install", "first", chart, namespace, flag, *failing, fails=True)
    assert json.loads(node.run(helm, "list", namespace, "--uninstalling", "--failed", "--output=json")) == []
    assert not node.get("deployments,jobs", namespace)["items"]
