"""What `bundle` writes for v1beta1 from a v1 CRD, with no cluster."""

import yaml

from crdbridge.v1beta1.modernizing import backport
from crdbridge_converters.crd import Crd
from tests.support.serving import cli
from tests.v1beta1.crds import V1BETA1, saved


def version(name, field, **extra):
    schema = {"type": "object", "properties": {"spec": field}}
    return {
        "name": name,
        "served": True,
        "storage": name == "v1",
        "schema": {"openAPIV3Schema": schema},
    } | extra


def crd(*versions, **spec):
    names = {"kind": "Widget", "plural": "widgets"}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": "widgets.a.io"},
        "spec": {"group": "a.io", "names": names, "scope": "Namespaced", "versions": list(versions)} | spec,
    }


def test_only_what_every_version_repeats_moves_to_the_top():
    status = {"status": {}}
    source = crd(
        version("v1", {"type": "string"}, subresources=status),
        version("v2", {"type": "integer"}, subresources=status),
    )
    spec = backport(Crd(source)).value["spec"]
    assert spec["subresources"] == status
    assert "validation" not in spec
    assert spec["versions"] == [version("v1", {"type": "string"}), version("v2", {"type": "integer"})]
    assert spec["preserveUnknownFields"] is False


def test_the_webhook_takes_the_field_names_of_v1beta1():
    client = {"url": "https://127.0.0.1/convert"}
    webhook = {"clientConfig": client, "conversionReviewVersions": ["v1"]}
    source = crd(version("v1", {"type": "string"}), conversion={"strategy": "Webhook", "webhook": webhook})
    assert backport(Crd(source)).value["spec"]["conversion"] == {
        "strategy": "Webhook",
        "webhookClientConfig": client,
        "conversionReviewVersions": ["v1"],
    }


def test_bundle_drops_and_reports_what_v1beta1_cannot_express(tmp_path):
    field = {
        "type": "object",
        "required": ["size", "name"],
        "properties": {"size": {"type": "integer", "default": 1}, "name": {"type": "string"}},
        "x-kubernetes-validations": [{"rule": "self.size > 0"}],
    }
    source = crd(version("v1", field, deprecated=True))
    result = cli("bundle", saved(tmp_path / "crd.json", source), "--out", tmp_path / "out")
    assert yaml.safe_load((tmp_path / "out/v1/widgets.a.io.yaml").read_text()) == source
    older = yaml.safe_load((tmp_path / "out/v1beta1/widgets.a.io.yaml").read_text())
    assert older["apiVersion"] == V1BETA1
    assert older["spec"]["versions"] == [{"name": "v1", "served": True, "storage": True}]
    assert older["spec"]["validation"]["openAPIV3Schema"]["properties"]["spec"] == {
        "type": "object",
        "required": ["name"],
        "properties": {"size": {"type": "integer"}, "name": {"type": "string"}},
    }
    for note in ("no deprecation warnings", "no CEL rules", "no longer required", "no defaults"):
        assert note in result.stderr


def test_bundle_does_not_overwrite_its_source(tmp_path):
    (tmp_path / "v1").mkdir()
    source = saved(tmp_path / "v1/widgets.a.io.yaml", crd(version("v1", {"type": "string"})))
    before = source.read_text()
    result = cli("bundle", source, "--out", tmp_path)
    assert result.returncode == 2
    assert "would be overwritten" in result.stderr
    assert source.read_text() == before
    assert not (tmp_path / "v1beta1").exists()
