"""What `modernize` and `bundle` write."""

import json

import pytest
import yaml

from crdbridge.documents.reading import read_crd
from crdbridge.v1beta1.crd_files import Sources
from crdbridge.v1beta1.modernizing import modernize
from crdbridge_converters.crd import Crd
from tests.support.corpus import CORPUS, needs_corpus
from tests.support.gate import findings_between
from tests.support.schemas import INTEGER, STRING
from tests.support.serving import EXAMPLE, cli
from tests.v1beta1.crds import legacy, saved

BEFORE = """\
# A licence.
apiVersion: v1
kind: Namespace   # untouched
metadata: {name: a}
---
apiVersion: apiextensions.k8s.io/v1beta1  # old
kind: CustomResourceDefinition
metadata:
  name: widgets.example.com
spec:
  group: example.com
  # The only one.
  version: v1
  names: {kind: Widget, plural: widgets}
  preserveUnknownFields: false
  # What kubectl shows.
  additionalPrinterColumns:
  - name: Size
    JSONPath: .spec.size  # in GB
    type: integer
  validation:
    openAPIV3Schema:
      type: object
      properties:
        # Ask first.
        spec:
          type: object
          description: |
            One

              # Two
  conversion:
    strategy: Webhook
    webhookClientConfig:
      url: https://example.com  # ours
"""
AFTER = """\
# A licence.
apiVersion: v1
kind: Namespace   # untouched
metadata: {name: a}
---
apiVersion: apiextensions.k8s.io/v1  # old
kind: CustomResourceDefinition
metadata:
  name: widgets.example.com
spec:
  group: example.com
  # The only one.
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            # Ask first.
            spec:
              type: object
              description: |
                One

                  # Two
      # What kubectl shows.
      additionalPrinterColumns:
      - name: Size
        jsonPath: .spec.size  # in GB
        type: integer
  names: {kind: Widget, plural: widgets}
  scope: Namespaced
  conversion:
    strategy: Webhook
    webhook:
      clientConfig:
        url: https://example.com  # ours
      conversionReviewVersions:
      - v1beta1
"""
PRESERVE = "x-kubernetes-preserve-unknown-fields"


def test_comments_follow_what_moves_and_other_documents_stay():
    result = cli("modernize", "-", input=BEFORE)
    assert (result.stdout, result.stderr) == (AFTER, "")


def test_file_saved_on_windows_gives_the_same_result(tmp_path):
    (path := tmp_path / "crd.yaml").write_bytes(BEFORE.replace("\n", "\r\n").encode("utf-16"))
    assert Sources([str(path)]).rewritten(modernize, print) == AFTER


def test_v1_passes_through_unchanged():
    assert cli("modernize", EXAMPLE / "crd.yaml", "--prune").stdout == (EXAMPLE / "crd.yaml").read_text()


def test_several_files_and_lists_make_one_stream(tmp_path):
    listed = saved(tmp_path / "a.json", {"apiVersion": "v1", "kind": "List", "items": [legacy()]})
    (tmp_path / "b.yaml").write_text(BEFORE.rstrip())
    first, *rest = yaml.safe_load_all(cli("modernize", tmp_path).stdout)
    assert first == json.loads(cli("modernize", listed).stdout) and rest == list(yaml.safe_load_all(AFTER))
    assert first["items"][0]["spec"]["versions"][0]["schema"] == {
        "openAPIV3Schema": {"type": "object", PRESERVE: True}
    }


def test_change_of_meaning_is_reported_with_its_line_and_path():
    result = cli("modernize", "-", input=BEFORE.replace("description: |", "descripton: |"))
    assert result.stderr.startswith(
        '<stdin>:28: widgets.example.com, spec: "descripton" is no schema keyword'
    )


def test_prune_keeps_what_objects_show(tmp_path):
    fields = {
        "free": {"type": "object"},
        "a": {"properties": {"b": STRING}},
        "c": {"properties": {"d": STRING}},
    }
    source = legacy({"properties": {"spec": {"type": "object", "properties": fields}}}, group="a.io")
    obj = {"apiVersion": "a.io/v1", "kind": "Widget", "spec": {"a": {"b": None, "more": 1}}}
    result = cli(
        "modernize",
        saved(tmp_path / "crd.json", source),
        "--prune",
        "--objects",
        saved(tmp_path / "o.json", obj),
    )
    schema = Crd(json.loads(result.stdout)).versions["v1"].schema
    assert [bool(schema.at(("spec", name, "other"))) for name in fields] == [True, True, False]
    assert schema.at(("spec", "a", "b")).raw["nullable"] and schema.at(("status", "any"))
    assert 'spec.a: keeps unknown fields, since objects hold "more"' in result.stderr


def test_bundle_keeps_comments_and_names_files_by_crd(tmp_path):
    result = cli("bundle", "-", "--out", tmp_path, input=AFTER)
    assert 'skipped "Namespace"' in result.stderr
    assert (tmp_path / "v1" / "widgets.example.com.yaml").read_text() == AFTER.partition("---\n")[2]
    older = (tmp_path / "v1beta1" / "widgets.example.com.yaml").read_text()
    assert all(text in older for text in ("# Ask first.", "JSONPath: .spec.size  # in GB", "# ours"))
    assert yaml.safe_load(cli("modernize", "-", input=older).stdout) == list(yaml.safe_load_all(AFTER))[1]


@pytest.mark.parametrize(
    ("documents", "message"),
    [
        ([legacy() | {"metadata": {"name": "../a.b"}}], "is no CRD's name"),
        ([legacy(group="a.io")] * 2, "a second CRD"),
        ([{"kind": "Pod"}], "holds no CustomResourceDefinition"),
        ([legacy(additionalPrinterColumns=["Age"])], "additionalPrinterColumns[0] cannot be"),
        ([legacy({"anyOf": ["string"]})], "anyOf[0] must be a schema"),
    ],
)
def test_bad_source_writes_no_bundle(tmp_path, documents, message):
    result = cli("bundle", saved(tmp_path / "in.yaml", *documents), "--out", tmp_path / "out")
    assert result.returncode == 2 and message in result.stderr
    assert not (tmp_path / "out").exists()


def errors(old, new):
    return [(each.id, each.path) for each in findings_between(old, Crd(new)) if each.severity == "error"]


@needs_corpus
@pytest.mark.slow
def test_check_passes_every_real_crd_against_its_modernized_self():
    for old in map(read_crd, (CORPUS / "legacy").glob("*/*.crd.yaml")):
        assert errors(old, modernize(old).value) == [], old.name


def test_check_still_sees_pruning_and_tightening_across_api_versions():
    def source(*types):
        return Crd(legacy({"properties": {"a": {"anyOf": list(types)}}}, group="a.io"))

    old = source(STRING, INTEGER)
    assert ("type-changed", "a") in errors(old, modernize(source(STRING)).value)
    assert errors(old, modernize(old, prune=True).value) == [("pruning-enabled", None)]
