"""docs/crossplane.md on a real apiserver, with a stand-in that does what Crossplane's source does."""

import json
import shutil
import threading
from contextlib import contextmanager
from copy import deepcopy

import pytest
import yaml

from crdbridge import ConversionError, Resource
from crdbridge.controlplane.plane import LocalPlane
from crdbridge.rules import move
from tests.chart.node import Node
from tests.support import pages
from tests.support.api import CRDS, connect
from tests.support.schemas import FREE, STRING, array, crd, fields
from tests.support.serving import cli, established, until

EXAMPLE = pages.ROOT / "examples" / "crossplane"
XRD = yaml.safe_load((EXAMPLE / "xrd.yaml").read_text())
XRDS = "/apis/apiextensions.crossplane.io/v1/compositeresourcedefinitions"
NAMES = ("xdatabases.platform.example.com", "databases.platform.example.com")
OFFLINE, UPGRADE = pages.blocks("docs/crossplane.md")
REFERENCE = fields(name=STRING) | {"required": ["name"]}


def rendered(xrd, names, scope, **own):
    versions = []
    for version in xrd["spec"]["versions"]:
        given = version["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"]
        policy = STRING | {"default": "Automatic"}
        spec = fields(**given, **own, compositionRef=REFERENCE, compositionUpdatePolicy=policy)
        metadata = fields(name=STRING | {"maxLength": 63})
        status = fields(conditions=array(fields(type=STRING, status=STRING)))
        schema = fields(metadata=metadata, spec=spec, status=status) | {"required": ["spec"]}
        entry = {"name": version["name"], "served": version["served"], "storage": version["referenceable"]}
        versions.append(entry | {"schema": {"openAPIV3Schema": schema}, "subresources": {"status": {}}})
    owner = {key: xrd[key] for key in ("apiVersion", "kind")} | {
        key: xrd["metadata"][key] for key in ("name", "uid")
    }
    spec = {"group": xrd["spec"]["group"], "names": names, "scope": scope, "versions": versions}
    return {
        "metadata": {"name": f"{names['plural']}.{spec['group']}", "ownerReferences": [owner]},
        "spec": spec | {"conversion": xrd["spec"].get("conversion")},
    }


@contextmanager
def stand_in(plane):
    """It replaces both CRDs whenever the XRD changes. Gives the changes that it found others to have made."""
    stopped, foreign = threading.Event(), []

    def reconcile(api, written):
        for xrd in api.get(XRDS).json()["items"]:
            composite = rendered(xrd, xrd["spec"]["names"], "Cluster", resourceRefs=array(REFERENCE))
            for wanted in (
                composite,
                rendered(xrd, xrd["spec"]["claimNames"], "Namespaced", resourceRef=REFERENCE),
            ):
                name = wanted["metadata"]["name"]
                live = api.get(f"{CRDS}/{name}").json()["metadata"]
                if name in written and (live["generation"] != written[name][1] or live.get("annotations")):
                    foreign.append(live)
                if name not in written or written[name][0] != wanted["spec"]:
                    wanted["metadata"]["resourceVersion"] = live.get("resourceVersion")
                    reply = (
                        api.put(f"{CRDS}/{name}", json=wanted)
                        if name in written
                        else api.post(CRDS, json=wanted)
                    )
                    if reply.is_success:
                        written[name] = wanted["spec"], reply.json()["metadata"]["generation"]

    def run():
        with connect(plane) as api:
            written = {}
            while not stopped.wait(0.1):
                reconcile(api, written)

    definition = crd(group="apiextensions.crossplane.io", kind=XRD["kind"], v1=FREE)
    definition["spec"]["scope"] = "Cluster"
    plane.kubectl("create", "-f", "-", input=json.dumps(definition))
    established(plane, definition["metadata"]["name"])
    thread = threading.Thread(target=run)
    thread.start()
    try:
        yield foreign
    finally:
        stopped.set()
        thread.join()


@pytest.mark.apiserver
def test_xrd_goes_to_a_new_version_with_its_claims_and_crossplanes_fields(tmp_path):
    project = shutil.copytree(EXAMPLE, tmp_path / "project")
    name, claims = "xdatabases-crdbridge", "databases.{}.platform.example.com"
    with LocalPlane() as plane, stand_in(plane) as foreign, Node(plane, None, tmp_path) as node:
        node.more_flags = ["--drain=0.5s", "--settle=1s", "--ca-lifetime=20s", "--cert-lifetime=10s"]

        def apply_xrd(versions):
            plane.kubectl(
                "apply", "-f", "-", input=json.dumps(XRD | {"spec": XRD["spec"] | {"versions": versions}})
            )

        def lives():
            return [node.get("crd", each) for each in NAMES]

        def bundles():
            return {
                each["spec"]["conversion"].get("webhook", {}).get("clientConfig", {}).get("caBundle")
                for each in lives()
            }

        old, new = XRD["spec"]["versions"]
        apply_xrd([old])
        for each in NAMES:
            established(plane, each)
        node.kubectl("apply", "--server-side", "-f", project / "claim.yaml")

        output = pages.run(OFFLINE, project)
        assert "gigabytes: 20" in output
        assert "name: small" in output
        (project / "kustomization.yaml").write_text(f"resources: [deploy/kustomize]\nnamespace: {node.name}")
        node.kubectl("apply", "--kustomize", project)
        node.expose(name)
        node.roll(name)
        until(lambda: None not in bundles(), explain=node.pods[0].log)
        first = bundles()

        assert "0 errors" in pages.run(UPGRADE, project, plane)
        until(lambda: all(len(each["spec"]["versions"]) == 2 for each in lives()))
        until(lambda: node.kubectl("get", claims.format("v1"), check=False))
        own = {"compositionRef": {"name": "small"}, "compositionUpdatePolicy": "Automatic"}
        assert node.get(claims.format("v1"), "orders")["spec"] == {"storage": {"gigabytes": 20}, **own}
        composite = {"apiVersion": "platform.example.com/v1", "kind": "XDatabase", "metadata": {"name": "x"}}
        spec = {"region": "east", "resourceRefs": [{"name": "a"}], **own}
        plane.kubectl("create", "-f", "-", input=json.dumps(composite | {"spec": spec}))

        apply_xrd([old | {"referenceable": False, "served": False}, new | {"referenceable": True}])
        until(
            lambda: all(each["status"]["storedVersions"] == ["v1"] for each in lives()),
            explain=node.pods[0].log,
        )
        until(lambda: first.isdisjoint(bundles()), 60)
        assert node.get("xdatabases.v1.platform.example.com", "x")["spec"] == spec
        entries = node.get(claims.format("v1"), "orders", "--show-managed-fields")["metadata"][
            "managedFields"
        ]
        assert {each["apiVersion"] for each in entries} == {"platform.example.com/v1"}
        assert foreign == []
        refused = cli("retire", NAMES[0], "v1alpha1", "--settle=0s", "--kubeconfig", plane.kubeconfig)
        assert "make this change in the XRD" in refused.stderr


def test_no_converter_sees_crossplanes_fields_and_no_rule_may_name_one():
    resource = Resource.from_crd(XRD)
    resource.converter("v1alpha1", "v1")(lambda obj: obj | {"spec": {"region": ",".join(obj["spec"])}})
    resource.converter("v1", "v1alpha1")(lambda obj: obj | {"spec": {"storageGB": 20}})
    claim = yaml.safe_load((EXAMPLE / "claim.yaml").read_text())
    assert resource.convert(claim, "v1")["spec"] == {
        "region": "storageGB",
        "compositionRef": {"name": "small"},
    }
    with pytest.raises(ConversionError, match="Crossplane's own"):
        Resource.from_crd(XRD).between("v1alpha1", "v1", move("spec.compositionRef", "spec.region"))


def test_namespaced_xrd_of_crossplane_2_keeps_its_one_field_and_init_lists_only_the_authors(tmp_path):
    xrd = deepcopy(XRD) | {"apiVersion": "apiextensions.crossplane.io/v2"}
    del xrd["spec"]["claimNames"]
    (tmp_path / "xrd.yaml").write_text(json.dumps(xrd))
    assert cli("init", "xrd.yaml", "--rules", "--out", "out", cwd=tmp_path).returncode == 0
    suggested = (tmp_path / "out" / "rules.yaml").read_text()
    assert "spec.region" in suggested
    assert "crossplane" not in suggested
    obj = {"apiVersion": "platform.example.com/v1", "kind": "XDatabase", "metadata": {"name": "x"}}
    obj["spec"] = {"crossplane": {"compositionRef": {"name": "small"}}}
    converted = cli(
        "convert", "out", "-", "--to", "v1alpha1", "-o", "json", cwd=tmp_path, input=json.dumps(obj)
    )
    assert json.loads(converted.stdout) == obj | {"apiVersion": "platform.example.com/v1alpha1"}
