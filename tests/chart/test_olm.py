"""docs/olm.md on a real apiserver, with a stand-in that does to a bundle what OLM's source does."""

import json
from base64 import b64encode

import pytest

from crdbridge.controlplane.plane import LocalPlane
from tests.chart import backups
from tests.chart.backups import CRD, NEW, OLD
from tests.chart.helm import objects, pod_of
from tests.chart.node import Node
from tests.controller.installation import held
from tests.support import pages
from tests.support.serving import cli, established, until, write_certificate

PACKAGE, CHECK = pages.blocks("docs/olm.md")
NAME = "backups-crdbridge"


class StandIn:
    """It replaces the CRD, then the Deployment, and then writes the stanza."""

    def __init__(self, plane, node, folder):
        self._plane, self._node, self._folder = plane, node, folder
        write_certificate(folder, f"{NAME}-service.{node.name}.svc")
        node.kubectl("create", "secret", "tls", "cert", f"--cert={folder}/tls.crt", f"--key={folder}/tls.key")
        node.kubectl("create", "service", "externalname", f"{NAME}-service", "--external-name=localhost")
        node.kubectl("create", "serviceaccount", NAME)

    def install(self, release, **changes):
        """Until the new pods would start."""
        backups.write_release(self._folder / "backups", **changes)
        pages.run(PACKAGE.replace("1.0.0", release), self._folder)
        bundle = {
            each["kind"]: each
            for file in (self._folder / "deploy/olm").iterdir()
            for each in objects(file.read_text())
        }
        csv, crd = bundle.pop("ClusterServiceVersion")["spec"], bundle.pop("CustomResourceDefinition")
        assert [each["type"] for each in csv["installModes"] if each["supported"]] == ["AllNamespaces"]
        crd["metadata"]["labels"] = {"olm.managed": "true"}
        self._replace(crd)
        established(self._plane, CRD)
        strategy, (webhook,) = csv["install"]["spec"], csv["webhookdefinitions"]
        rules = [
            rule
            for key in ("permissions", "clusterPermissions")
            for each in strategy[key]
            for rule in each["rules"]
        ]
        rbac = {"apiVersion": "rbac.authorization.k8s.io/v1", "metadata": {"name": NAME}}
        subject = {"kind": "ServiceAccount", "name": NAME, "namespace": self._node.name}
        binding = {
            "kind": "ClusterRoleBinding",
            "roleRef": {"kind": "ClusterRole", "name": NAME, "apiGroup": "rbac.authorization.k8s.io"},
            "subjects": [subject],
        }
        (described,) = strategy["deployments"]
        deployment = {
            "apiVersion": "apps/v1",
            "kind": "Deployment",
            "metadata": {"name": described["name"]},
            "spec": described["spec"],
        }
        pod_of(deployment)["volumes"].append({"name": "cert", "secret": {"secretName": "cert"}})
        mount = {"name": "cert", "mountPath": "/tmp/k8s-webhook-server/serving-certs"}
        pod_of(deployment)["containers"][0]["volumeMounts"].append(mount)
        items = [*bundle.values(), rbac | {"kind": "ClusterRole", "rules": rules}, rbac | binding, deployment]
        self._node.kubectl(
            "apply", "-f", "-", input=json.dumps({"apiVersion": "v1", "kind": "List", "items": items})
        )
        service = {"namespace": self._node.name, "name": f"{webhook['deploymentName']}-service"}
        service |= {"path": webhook["webhookPath"], "port": self._node.proxy.port}
        config = {"service": service, "caBundle": b64encode((self._folder / "ca.crt").read_bytes()).decode()}
        crd["spec"]["conversion"]["webhook"] = {
            "clientConfig": config,
            "conversionReviewVersions": webhook["admissionReviewVersions"],
        }
        self._replace(crd)

    def _replace(self, crd):
        verb = "replace" if self._node.get("crd", CRD) else "create"
        self._node.kubectl(verb, "-f", "-", input=json.dumps(crd))


@pytest.fixture(scope="module")
def plane():
    with LocalPlane() as plane:
        yield plane


def test_four_bundles_replace_a_version_and_a_wrong_one_never_answers(plane, helm, tmp_path):
    with Node(plane, helm, tmp_path) as node:
        node.more_flags = ["--drain=0.5s", "--settle=1s"]
        olm = StandIn(plane, node, tmp_path)

        def live():
            return node.get("crd", CRD, "--show-managed-fields")

        def managed_at():
            entries = node.get("backups", "nightly", "--show-managed-fields")["metadata"]["managedFields"]
            return {each["apiVersion"] for each in entries}

        olm.install("1.0.0", served=[OLD])
        node.roll(NAME)
        backups.create(node)
        backups.write_release(
            tmp_path / "next",
            listed=[OLD, NEW, "v2"],
            edit=lambda text: text.replace("v1\n", "v2\n").replace("v1]", "v2]").replace("v1}", "v2}"),
            served=[OLD, "v2"],
        )
        checked = cli("check", tmp_path / "next/crd.yaml", "--kubeconfig", plane.kubeconfig)
        assert "error bundle-gap" in checked.stdout

        olm.install("2.0.0", storage=NEW)
        assert backups.seconds(node) == 90
        node.roll(NAME)
        until(lambda: live()["status"]["storedVersions"] == [NEW])
        until(lambda: node.get("mutatingwebhookconfiguration", f"{NAME}-admission"))

        olm.install("2.1.0", storage=NEW, edit=backups.changing_a_value)
        wrong = node.start_pod(node.get("deployment", NAME))
        until(lambda: "views" in held(wrong), explain=wrong.log)
        assert not wrong.ready()
        wrong.stop()

        olm.install("3.0.0", storage=NEW, served=[NEW])
        node.roll(NAME)
        until(lambda: managed_at() == {f"example.com/{NEW}"})
        olm.install("4.0.0", storage=NEW, served=[NEW], listed=[NEW])
        node.roll(NAME)
        assert backups.seconds(node) == 90
        assert not any(map(held, node.pods))
        assert {
            each.get("subresource")
            for each in live()["metadata"]["managedFields"]
            if each["manager"] == "crdbridge"
        } <= {"status"}

        olm.install(
            "5.0.0", storage=NEW, served=[NEW], listed=[NEW], edit=lambda text: text.replace("folder", "path")
        )
        until(lambda: "would have been held" in node.kubectl("get", "events"), explain=node.pods[0].log)
        assert "field-removed:spec.folder" in node.kubectl("get", "events")


@pytest.mark.parametrize(("first", "splits"), [({"listed": [OLD]}, True), ({"served": [OLD]}, False)])
def test_check_says_how_to_split_a_bundle_that_the_old_pods_cannot_convert(tmp_path, first, splits):
    backups.write_release(tmp_path / "released" / "backups", **first)
    backups.write_release(tmp_path / "backups", storage=NEW)
    output = pages.run(CHECK, tmp_path, fails=splits)
    assert ("bundle-gap" in output and "split the bundle" in output) == splits
