"""Legacy CRDs and bundles in clusters old and new."""

import json

import pytest

from crdbridge.controlplane.processes import free_ports
from crdbridge.documents.reading import read_crds
from crdbridge.testing import ControlPlane
from crdbridge.v1beta1.modernizing import backport
from tests.support.api import CRDS, connect
from tests.support.corpus import CORPUS, needs_corpus
from tests.support.schemas import INTEGER, STRING, crd, fields, widget
from tests.support.serving import Serve, cli, unique, until, write_app
from tests.v1beta1.crds import V1BETA1, Installed, legacy, saved

SCHEMA = {"type": "object", "properties": {"spec": fields(size=INTEGER)}}
STEPS = [{"between": ["v1", "v2"], "rules": [{"move": {"from": "spec.size", "to": "spec.count"}}]}]


@pytest.fixture(scope="module", params=[pytest.param("1.17", marks=pytest.mark.soak), "1.21"])
def plane(request, old_plane):
    if request.param == "1.21":
        yield old_plane
    else:
        with ControlPlane(request.param) as plane:
            yield plane


def on(plane, *args, **options):
    return cli(*args, "--kubeconfig", plane.kubeconfig, **options)


def live(plane, group):
    with connect(plane) as api:
        return api.get(f"{CRDS}/widgets.{group}").json()["spec"]


def store(plane, group, **spec):
    plane.kubectl(
        "create", "--validate=false", "-f", "-", input=json.dumps(widget("v1", spec, group, name="a"))
    )


def read(plane, group, version):
    with connect(plane) as api:
        return api.get(f"/apis/{group}/{version}/namespaces/default/widgets/a").json().get("spec")


def test_singular_version_upgrades_to_versions_and_keeps_its_objects(plane, tmp_path):
    group = f"{unique()}.io"
    first = saved(tmp_path / "first.json", legacy(SCHEMA, group))
    assert "created" in on(plane, "apply", first).stdout
    assert "unchanged" in on(plane, "apply", first).stdout
    store(plane, group, size=1, undeclared={"a": None})
    versions = [{"name": name, "served": True, "storage": name == "v1"} for name in ("v1", "v2")]
    cli(
        "bundle",
        saved(tmp_path / "second.json", legacy(SCHEMA, group, versions=versions)),
        "--out",
        tmp_path / "b",
    )
    assert "configured" in on(plane, "apply", tmp_path / "b").stdout
    assert live(plane, group)["preserveUnknownFields"] is True
    assert until(lambda: read(plane, group, "v2")) == {"size": 1, "undeclared": {"a": None}}


def test_bundle_of_a_v1_source_installs_and_the_webhook_converts(plane, tmp_path):
    group = f"{unique()}.io"
    rule = {"x-kubernetes-validations": [{"rule": "self.size > 0"}], "required": ["colour"]}
    colour = STRING | {"default": "red"}
    source = crd(
        group=group, storage="v1", v1=fields(size=INTEGER, colour=colour) | rule, v2=fields(count=INTEGER)
    )
    source["spec"]["versions"][0]["deprecated"] = True
    [port] = free_ports(1)
    webhook = {
        "clientConfig": {"url": f"https://127.0.0.1:{port}/convert"},
        "conversionReviewVersions": ["v1"],
    }
    source["spec"]["conversion"] = {"strategy": "Webhook", "webhook": webhook}
    report = cli("bundle", saved(tmp_path / "crd.json", source), "--out", tmp_path / "b").stderr
    assert all(
        text in report for text in ("spec: v1beta1 has no CEL", "spec.colour: v1beta1 has no defaults")
    )
    plane.kubectl("create", "--dry-run", "-f", tmp_path / "b" / "v1beta1")
    assert on(plane, "apply", tmp_path / "b").returncode == 0
    app = write_app(tmp_path / "app", source, STEPS)
    with Serve.at_url(plane, app, "--name", unique(), "--crds", "attach", port=port):
        until(lambda: "caBundle" in live(plane, group)["conversion"]["webhook"]["clientConfig"])
        store(plane, group, size=3)
        until(lambda: read(plane, group, "v2") == {"count": 3})
        assert "unchanged" in on(plane, "apply", tmp_path / "b").stdout


@needs_corpus
def test_every_real_crd_is_accepted_as_v1beta1(plane):
    files = [*(CORPUS / "conversions").glob("*/crd*.yaml*"), *(CORPUS / "legacy").glob("*/*.crd.yaml")]
    assert len(files) > 25
    with connect(plane) as api:
        for source in read_crds(files):
            body = backport(source).value
            body["spec"].pop("conversion", None)  # Upstream's hold placeholders.
            reply = api.post(
                f"/apis/{V1BETA1}/customresourcedefinitions", json=body, params={"dryRun": "All"}
            )
            assert reply.is_success, (source.name, reply.text[:500])


def test_new_cluster_refuses_v1beta1_and_takes_a_bundles_v1(control_plane, tmp_path):
    source = saved(tmp_path / "crd.json", definition := legacy(SCHEMA))
    refused = on(control_plane, "apply", source)
    assert refused.returncode == 1 and "crdbridge modernize" in refused.stderr
    cli("bundle", source, "--out", tmp_path / "b")
    assert "created" in on(control_plane, "apply", tmp_path / "b").stdout
    store(control_plane, group := definition["spec"]["group"], undeclared=1)
    assert read(control_plane, group, "v1") == {"undeclared": 1}


def test_what_pruning_would_lose_is_said_before_anything_is_pruned(old_plane, tmp_path):
    group = f"{unique()}.io"
    app = write_app(tmp_path / "app", crd(group=group, v1=fields(size=INTEGER)), [])
    with Installed(old_plane, legacy(SCHEMA, group)):
        store(old_plane, group, size=1, template={"a": 1})
        [finding] = json.loads(on(old_plane, "doctor", f"widgets.{group}", "-o", "json").stdout)["findings"]
        assert (
            finding["id"] == "preserve-unknown-fields" and "spec.template (default/a)" in finding["message"]
        )
        for mode in ("apply", "attach"):
            with Serve.at_url(old_plane, app, "--name", unique(), "--crds", mode) as replica:
                replica.logged("spec.template")
        assert live(old_plane, group)["preserveUnknownFields"] is True

        exported = old_plane.kubectl("get", "crd", f"widgets.{group}", "-o", "yaml")
        blind = cli("modernize", "-", "--prune", input=exported).stdout
        assert (
            "object-pruned" in on(old_plane, "apply", "-", "--allow", "pruning-enabled", input=blind).stdout
        )
        seeing = on(old_plane, "modernize", "-", "--prune", input=exported).stdout
        assert (
            on(old_plane, "apply", "-", "--dry-run", "--allow", "pruning-enabled", input=seeing).returncode
            == 0
        )
        assert on(old_plane, "apply", "-", input=cli("modernize", "-", input=exported).stdout).returncode == 0
        assert "preserveUnknownFields" not in live(old_plane, group)
        assert read(old_plane, group, "v1") == {"size": 1, "template": {"a": 1}}
