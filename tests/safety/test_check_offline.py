"""`check --old`: versions, objects from files, and the command line."""

import json

import pytest

from crdbridge.lifecycle.checking import check_files
from crdbridge.loader.apps import load_app
from crdbridge_converters.errors import InputError
from tests.controller.installation import stanza
from tests.support.schemas import FREE, INTEGER, STRING, array, crd, fields, widget
from tests.support.serving import cli, write_app

A, B, AB = fields(a=STRING), fields(b=STRING), fields(a=STRING, b=STRING)
SHORT = STRING | {"maxLength": 2}
EMBEDDED, POD = FREE | {"x-kubernetes-embedded-resource": True}, {"apiVersion": "v1", "kind": "Pod"}
MOVE = [{"between": ["v1", "v2"], "rules": [{"move": {"from": "spec.a", "to": "spec.b"}}]}]
HOOK = stanza(url="https://127.0.0.1:1/convert")


@pytest.fixture
def write(tmp_path):
    def write(name, documents):
        documents = documents if isinstance(documents, list) else [documents]
        (tmp_path / name).write_text("\n---\n".join(map(json.dumps, documents)))
        return str(tmp_path / name)

    return write


@pytest.fixture
def judge(write):
    def judge(old, new, objects=(), app=None, exact=False, allow=()):
        files = [write("objects.yaml", list(objects))] if objects else []
        return list(check_files(write("new", new), write("old", old), files, app and str(app), exact, allow))

    return judge


def ids(findings, severity="error"):
    return [each.id for each in findings if each.severity == severity]


def harmed(findings, severity="error"):
    return [(f.id, f.object, f.path) for f in findings if f.object and f.severity == severity]


def having(definition, **spec):
    return definition | {"spec": definition["spec"] | spec}


def stored(definition, *versions):
    return definition | {"status": {"storedVersions": list(versions)}}


def legacy(version="v1", **spec):
    names = {key: crd(v1=A)["spec"][key] for key in ("group", "names", "scope")}
    return crd(v1=A) | {
        "apiVersion": "apiextensions.k8s.io/v1beta1",
        "spec": names | {"version": version} | spec,
    }


UNSERVED = crd(unserved=["v1"], v1=A, v2=A)
SHAPED = {"openAPIV3Schema": fields(spec=A)}
VERSIONS = {
    "unserved": (crd(v1=A, v2=A), UNSERVED, []),
    "removed while served": (crd(v1=A, v2=A), crd(v2=A), ["version-removed"]),
    "removed while stored": (stored(UNSERVED, "v1", "v2"), crd(v2=A), ["version-removed"]),
    "removed once migrated": (stored(UNSERVED, "v2"), crd(v2=A), []),
    "none shared": (legacy(), legacy("v2"), ["no-shared-version", "version-removed"]),
    "singular to list": (legacy(), legacy(versions=[{"name": "v1"}, {"name": "v2"}]), []),
    "singular beside a list": (legacy(), legacy(versions=[{"name": "v2"}]), []),
    "legacy starts to prune": (legacy(validation=SHAPED), crd(v1=A), ["pruning-enabled"]),
    "back to legacy": (crd(v1=A), legacy(validation=SHAPED), []),
    "status removed": (legacy(subresources={"status": {}}), legacy(), ["subresource-changed"]),
    "scale removed": (legacy(subresources={"scale": {"a": ".b"}}), legacy(), ["subresource-changed"]),
    "selector removed": (legacy(selectableFields=[{"jsonPath": ".spec.a"}]), legacy(), ["selector-removed"]),
    "kind": (crd(v1=A), having(crd(v1=A), names={"kind": "Gadget", "plural": "widgets"}), ["names-changed"]),
    "differing version": (crd(v1=A), crd(v1=A, v2=AB), ["no-webhook"]),
    "with a webhook": (crd(v1=A), having(crd(v1=A, v2=AB), conversion=HOOK), []),
    "webhook dropped": (having(crd(v1=A, v2=AB), conversion=HOOK), crd(v1=A, v2=AB), ["no-webhook"]),
    "differed before": (crd(v1=A, v2=AB), crd(v1=A, v2=AB), []),
    "optional field in one version": (crd(v1=A, v2=A), crd(v1=A, v2=AB), []),
    "poorer version becomes stored": (crd(v1=A, v2=AB), crd("v1", v1=A, v2=AB), ["no-webhook"]),
}


@pytest.mark.parametrize("case", VERSIONS)
def test_only_new_harm_to_versions_is_an_error(judge, case):
    old, new, expected = VERSIONS[case]
    assert ids(judge(old, new)) == expected


def test_every_harmed_object_is_named_with_each_path(judge):
    old = crd(v1=fields(a=array(STRING), gone=STRING, n=INTEGER, nil=STRING | {"nullable": True}))
    new = crd(v1=fields(a=array(SHORT), n=INTEGER, nil=STRING))
    specs = {
        "fine": {"a": ["ok"], "unknown": 1},
        "long": {"a": ["long", "ok", "longer"]},
        "lost": {"gone": "x", "nil": None},
        "broken": {"n": "one"},
    }
    found = judge(old, new, [widget("v1", spec, name=name) for name, spec in specs.items()])
    assert harmed(found) == [
        ("object-rejected", "long", "spec.a[0]"),
        ("object-rejected", "long", "spec.a[2]"),
        ("object-pruned", "lost", "spec.gone"),
        ("object-pruned", "lost", "spec.nil"),
    ]
    assert harmed(found, "warning") == [("object-already-invalid", "broken", "spec.n")]


def test_objects_are_converted_first_with_an_app(judge, tmp_path):
    new = crd(v1=A, v2=fields(b=SHORT))
    objects = [widget("v1", {"a": "ok"}), widget("v1", {"a": "long"}, name="long")]
    found = judge(crd(v1=A), new, objects, write_app(tmp_path / "app", new, MOVE))
    assert ids(found) == ["object-rejected"] and harmed(found) == [("object-rejected", "long", "spec.b")]
    assert ("object-pruned", "w", "spec.a") in harmed(judge(crd(v1=A), new, objects))
    assert ids(judge(crd(v1=A), having(new, conversion=HOOK), objects), "warning") == [
        "objects-not-converted"
    ]


def test_carried_values_and_managed_fields_of_what_is_removed(judge, tmp_path):
    both = crd(v1=fields(a=STRING, extra=STRING), v2=B)
    [resource] = load_app(str(write_app(tmp_path / "app", both, MOVE)))
    obj = resource.convert(widget("v1", {"extra": "x"}, managedFields=[{"apiVersion": "test.io/v1"}]), "v2")
    found = judge(both, crd(v2=B), [obj])
    assert harmed(found) == [
        ("object-managed-fields", "w", "metadata.managedFields"),
        ("carried-only", "w", "spec.extra"),
    ]
    assert harmed(found, "warning") == [("object-carried", "w", "spec.extra")]
    found = judge(both, having(crd(v1=A, v2=B), conversion=HOOK), [obj])
    assert harmed(found) == [("object-pruned", "w", "spec.extra")]


@pytest.mark.apiserver
def test_exact_evaluates_cel_and_spares_what_was_already_invalid(judge):
    def ruled(*rules):
        return crd(v1=fields(n=INTEGER | {"x-kubernetes-validations": [{"rule": rule} for rule in rules]}))

    old, new = ruled("self > 0"), ruled("self > 0", "self < 10")
    objects = [widget("v1", {"n": n}, name=f"n{n}", namespace="far") for n in (-1, 5, 10, 11)]
    untyped = crd(kind="Gadget", v1=fields(a={}))
    found = judge(old, [new, untyped], objects, exact=True)
    assert harmed(found) == [("object-rejected", f"far/n{n}", "spec.n") for n in (10, 11)]
    assert harmed(found, "warning") == [("object-already-invalid", "far/n-1", "spec.n")]
    assert harmed(judge(old, new, objects)) == harmed(found)
    assert [each.crd for each in found if each.id == "crd-refused"] == ["gadgets.test.io"]


@pytest.mark.soak
def test_exact_takes_a_v1beta1_crd(judge):
    new = legacy(validation={"openAPIV3Schema": fields(spec=fields(a=STRING | {"format": "hexcolor"}))})
    objects = [widget("v1", {"a": "#fff"}), widget("v1", {"a": "red"}, name="red")]
    found = judge(legacy(), new, objects, exact=True)
    assert harmed(found) == [("object-rejected", "red", "spec.a")] and "crd-refused" not in ids(found)


def test_several_crds_are_paired_by_name(judge):
    old = [crd(v1=AB), crd(kind="Gadget", v1=A), crd(kind="Gone", v1=A)]
    new = [crd(kind="Gadget", v1=AB), crd(kind="Fresh", v1=FREE), crd(v1=A)]
    assert {(each.crd.partition(".")[0], each.id) for each in judge(old, new)} == {
        ("gones", "crd-omitted"),
        ("freshs", "crd-new"),
        ("widgets", "field-removed"),
    }


def test_only_the_new_files_annotation_waives(judge):
    def allowing(definition):
        definition["metadata"]["annotations"] = {"crdbridge/allow": "field-removed:spec.b"}
        return definition

    assert ids(judge(crd(v1=AB), allowing(crd(v1=A)))) == []
    assert ids(judge(allowing(crd(v1=AB)), crd(v1=A))) == ["field-removed"]


@pytest.mark.parametrize(
    ("new", "objects", "words"),
    [
        (crd(kind="Gadget", v1=A), [], "no CRD to compare"),
        ([crd(v1=A), crd(v1=B)], [], "two different CRDs"),
        (crd(v1=A), [widget("v9", {})], 'objects.yaml:1: widgets.test.io has no version "v9"'),
        (crd(v1=A), [widget("v1", {}, group="other.io")], "holds no Widget"),
        (crd(v1=A), [widget("v1", {}) | {"kind": "widget"}], "spelt Widget"),
    ],
)
def test_input_that_would_pass_unjudged_is_refused(judge, new, objects, words):
    with pytest.raises(InputError, match=words):
        judge(crd(v1=A), new, objects)


def test_exit_status_json_and_waivers(write):
    files = [write("new", crd(v1=A)), "--old", write("old", crd(v1=AB))]
    done = cli("check", *files, "-o", "json")
    [finding] = json.loads(done.stdout)["findings"]
    assert (done.returncode, finding["id"], finding["path"]) == (1, "field-removed", "spec.b")
    assert cli("check", *files, "--allow", "field-removed:spec.b").returncode == 0
    done = cli("check", *files, "--allow", "field-remove")
    assert done.returncode == 2 and "no finding has the id" in done.stderr


@pytest.mark.parametrize(
    ("old", "new", "value", "expected"),
    [
        (INTEGER, INTEGER | {"maximum": 2**63 - 1}, 5, ("object-rejected", "spec.a")),
        (INTEGER, INTEGER | {"multipleOf": 0.5}, 3, ("object-rejected", "spec.a")),
        (FREE, EMBEDDED, POD | {"metadata": {"team": "x"}}, ("object-pruned", "spec.a.metadata.team")),
        (
            FREE,
            EMBEDDED,
            POD | {"metadata": {"labels": {"on": False}}},
            ("object-pruned", "spec.a.metadata.labels"),
        ),
        (FREE, EMBEDDED, {"apiVersion": "v1"}, ("object-rejected", "spec.a.kind")),
    ],
)
def test_object_is_judged_as_the_apiserver_reads_the_schema(judge, old, new, value, expected):
    found = judge(crd(v1=fields(a=old)), crd(v1=fields(a=new)), [widget("v1", {"a": value})])
    assert [(id, path) for id, _, path in harmed(found)] == [expected]


def test_new_scale_subresource_harms_an_object_with_negative_replicas(judge):
    old, new = crd(v1=fields(replicas=INTEGER)), crd(v1=fields(replicas=INTEGER))
    scale = {"specReplicasPath": ".spec.replicas", "statusReplicasPath": ".status.replicas"}
    new["spec"]["versions"][0]["subresources"] = {"scale": scale}
    objects = [widget("v1", {"replicas": count}, name=f"n{count}") for count in (-1, 0)]
    assert harmed(judge(old, new, objects)) == [("object-rejected", "n-1", "spec.replicas")]
