"""A modernized CRD on the newest apiserver, against its original on 1.21."""

import random

import pytest

from crdbridge.documents.reading import read_crd, read_objects
from crdbridge.v1beta1.modernizing import modernize
from crdbridge_converters.crd import Crd
from crdbridge_converters.schema.paths import generic, walk
from crdbridge_converters.values import clone, dig
from tests.support.api import apply
from tests.support.corpus import CORPUS, needs_corpus
from tests.support.serving import cli
from tests.v1beta1.crds import Installed, legacy

LEGACY = sorted((CORPUS / "legacy").glob("*/*.crd.yaml"))
VARIED = ("enmasse/addressspace", "flagger/canary")
"""The rest are left to the soak: each CRD costs Kubernetes 1.21 seconds of CPU."""
SCALARS = ["text", "", 7, 0, 1.5, True]
VALUES = [*SCALARS, [], ["a"], [{"deep": {"er": None}}], {}, {"unknown": {"deep": [{"er": 1, "null": None}]}}]
STRING, INTEGER, OBJECT = ({"type": name} for name in ("string", "integer", "object"))


def named(name):
    return f"{name.parent.name}/{name.name.removesuffix('.crd.yaml')}"


def objects_of(path):
    files = [each for each in path.parent.glob(path.name.replace(".crd.", ".*.")) if each != path]
    kind = read_crd(path).kind
    return [
        each.value | {"metadata": {"name": "a"}} for each in read_objects(files) if each.value["kind"] == kind
    ]


def mutants(objects, count):
    """Each with one value replaced or removed, or one field added. No two change the same path alike."""
    found = {}
    for obj in objects:
        for place, value in walk(obj):
            if place and place[0] not in ("apiVersion", "kind", "metadata"):
                options = [*VALUES, "removed", *([value | VALUES[-1]] if isinstance(value, dict) else ())]
                found |= {(generic(place), index): (obj, place, new) for index, new in enumerate(options)}
    for obj, place, new in random.Random(0).sample(list(found.values()), min(count, len(found))):
        mutant = clone(obj)
        dig(mutant, *place[:-1])[place[-1]] = new
        if new == "removed":
            del dig(mutant, *place[:-1])[place[-1]]
        yield mutant


@needs_corpus
@pytest.mark.parametrize(
    "path",
    [pytest.param(path, marks=[pytest.mark.soak] * (named(path) not in VARIED)) for path in LEGACY],
    ids=named,
)
def test_real_crd_accepts_keeps_and_refuses_what_it_did(old_plane, control_plane, path, tmp_path):
    result = cli("modernize", path)
    assert result.returncode == 0, result.stderr
    (modern := tmp_path / "crd.yaml").write_text(result.stdout)
    objects = objects_of(path)
    with (
        Installed(old_plane, read_crd(path).raw) as old,
        Installed(control_plane, read_crd(modern).raw) as new,
    ):
        for obj in (*objects, *mutants(objects, 120)):
            assert new.admitted(obj) == old.admitted(obj), obj
        for obj in filter(old.admitted, objects):
            place = f"{new.objects(obj['apiVersion'].split('/')[1])}/a"
            assert apply(new.api, place, obj, "test", dryRun="All").is_success


def properties(**fields):
    return {"properties": fields}


EXACT = {
    "no type": {},
    "no type, with fields": properties(a=STRING, b={"items": INTEGER}),
    "int or string": {"anyOf": [STRING, INTEGER | {"description": "a port"}]},
    "int or string, each bounded": {"oneOf": [STRING | {"pattern": "^t"}, INTEGER | {"minimum": 1}]},
    "number or string": {"anyOf": [STRING, {"type": "number"}]},
    "whole or list": {"anyOf": [INTEGER, {"type": "array", "items": STRING}]},
    "overlapping": {"oneOf": [INTEGER, {"type": "number"}, {"type": "boolean"}]},
    "not a type": {"not": OBJECT},
    "not a field's type": OBJECT | {"not": properties(a=INTEGER) | {"required": ["a"]}},
    "all of": {"allOf": [OBJECT | properties(a=STRING), {"required": ["a"]}]},
    "one of fields": OBJECT
    | {"oneOf": [properties(a=each) | {"required": ["a"]} for each in (STRING, OBJECT)]},
    "nested": {"anyOf": [{"oneOf": [STRING, OBJECT]}, {"not": {"anyOf": [{"type": "array"}, INTEGER]}}]},
    "no items": {"type": "array"},
    "untyped items": {"type": "array", "items": properties(a=STRING)},
    "anything else": OBJECT | properties(a=STRING) | {"additionalProperties": True},
    "any value": OBJECT | {"additionalProperties": True},
    "untyped values": OBJECT | {"additionalProperties": {}},
    "object values": OBJECT | {"additionalProperties": OBJECT},
    "untyped map": {"additionalProperties": STRING},
    "no field": OBJECT | {"additionalProperties": False},
    "fields of a list": {"type": "array"} | properties(items=STRING),
    "misplaced": OBJECT | {"a": STRING},
    "untyped enum": {"enum": ["text", 7]},
    "nullable": STRING | {"nullable": True},
}
LOOSER = {
    "map in a branch": {"oneOf": [OBJECT | {"additionalProperties": each} for each in (STRING, INTEGER)]},
    "map under not": OBJECT | {"not": {"additionalProperties": STRING}},
    "metadata in a branch": OBJECT | {"anyOf": [properties(metadata={"minLength": 1})]},
    "bad pattern": STRING | {"pattern": "(?!a)"},
    "bad type": {"type": "int"},
}
SAMPLES = [
    *VALUES,
    *({name: value} for name in ("a", "b", "metadata") for value in VALUES),
    *([each] for each in VALUES),
]


def test_each_kind_of_schema_keeps_its_meaning_or_is_reported(old_plane, control_plane):
    source = legacy(properties(spec=properties(**EXACT, **LOOSER)))
    rewrite, loosened = modernize(Crd(source)), set()
    with Installed(old_plane, source) as old, Installed(control_plane, rewrite.value) as new:
        for name in (*EXACT, *LOOSER):
            # A null in a typed field was refused, and v1 drops it.
            for value in (*SAMPLES, *[None] * ("type" not in (EXACT | LOOSER)[name] or name == "nullable")):
                obj = {"apiVersion": f"{old.spec['group']}/v1", "kind": "Widget", "metadata": {"name": "a"}}
                obj |= {"spec": {name: value}, "beside": {"a": None}}
                before, after = old.admitted(obj), new.admitted(obj)
                if before is None and after is not None and name in LOOSER:
                    loosened.add(name)
                else:
                    assert after == before, (name, value)
                if after:
                    assert apply(new.api, f"{new.objects('v1')}/a", obj, "test", dryRun="All").is_success, obj
    assert loosened == set(LOOSER)
    assert all(any(f'spec["{name}"]' in note for note in rewrite.notes) for name in LOOSER)


@pytest.mark.parametrize(
    ("schema", "reported"),
    [
        (None, None),
        (properties(apiVersion={}, kind={"description": "a"}, metadata={"description": "a"}), None),
        (
            properties(metadata=properties(name={"maxLength": 9}, labels=OBJECT)),
            "metadata: v1 restricts only",
        ),
        (properties(metadata={"required": ["labels"]}), "metadata: v1 allows no required"),
        ({"anyOf": [properties(metadata={"required": ["labels"]})]}, "metadata: v1 cannot check"),
        ({"additionalProperties": OBJECT}, "(root): v1 allows no additionalProperties"),
        (properties(a=properties(b=STRING) | {"additionalProperties": STRING}), "a: v1 allows no additional"),
        (
            properties(a=OBJECT | properties(b=STRING) | {"additionalProperties": False}),
            "a: unknown fields were",
        ),
        (
            properties(a={"type": "array", "items": [STRING], "uniqueItems": True}),
            "a: v1 cannot express this items",
        ),
        (properties(a={"$ref": "#/definitions/a"}) | {"definitions": {}}, "a: v1 cannot express this $ref"),
        (properties(a=None, b={"type": None, "properties": None}), None),
        (properties(a=STRING | {"default": "x"}), "a: v1beta1 applied no default"),
    ],
)
def test_schema_that_v1_refuses_is_accepted_once_modernized(control_plane, schema, reported):
    rewrite = modernize(Crd(legacy(schema)))
    assert any(note.startswith(reported) for note in rewrite.notes) if reported else not rewrite.notes
    with Installed(control_plane, rewrite.value) as new:
        obj = {"apiVersion": f"{new.spec['group']}/v1", "kind": "Widget", "spec": VALUES[-1]}
        assert new.admitted(obj | {"metadata": {"name": "a"}})["spec"] == VALUES[-1]


def test_protected_group_and_stray_keys_are_accepted_once_modernized(control_plane):
    rewrite = modernize(Crd(legacy(group="old.k8s.io", shortNames=["w"])))
    assert [note.partition(":")[0] for note in rewrite.notes] == ["spec.shortNames", "metadata.annotations"]
    with Installed(control_plane, rewrite.value) as new:
        assert new.version == "v1"


@needs_corpus
@pytest.mark.parametrize("name", ["brokeredinfraconfig", "standardinfraconfig", "addressspace"])
def test_prune_keeps_enmasses_free_form_fields_and_drops_a_misspelled_one(control_plane, tmp_path, name):
    path = CORPUS / "legacy" / "enmasse" / f"{name}.crd.yaml"
    files = sorted(path.parent.glob(f"{name}.[os]*.yaml"))
    (modern := tmp_path / "crd.yaml").write_text(
        cli("modernize", path, "--prune", "--objects", *files).stdout
    )
    with Installed(control_plane, read_crd(modern).raw) as new:
        for obj in objects_of(path):
            misspelled = obj | {"spec": obj["spec"] | {"networkPolicie": {}}, "status": {"isReady": True}}
            assert new.admitted(misspelled)["spec"] == obj["spec"]
            assert new.admitted(misspelled)["status"] == {"isReady": True}
