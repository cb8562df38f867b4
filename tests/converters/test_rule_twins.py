"""A rule means the same in a rules file as in Python."""

import json

import pytest

from crdbridge.loader.apps import load_app
from crdbridge.rules import duration, fill, key, move, only, split
from tests.support.schemas import FREE, INTEGER, STRING, array, crd, fields, two_versions, widget

OLD = fields(a=STRING, b=STRING, jobs=array(fields(id=STRING, image=STRING, note=STRING)))
NEW = fields(b=STRING, c=STRING, n=INTEGER, jobs=array(fields(id=STRING, image=STRING)))


def from_file(folder, rule):
    (folder / "crd.yaml").write_text(json.dumps(crd(v1=OLD, v2=NEW)))
    (folder / "rules.yaml").write_text(f"crd: crd.yaml\nsteps:\n- between: [v1, v2]\n  rules:\n  - {rule}\n")
    return load_app(str(folder / "rules.yaml"))[0]


@pytest.mark.parametrize(
    ("text", "rule", "old", "new"),
    [
        ("move: {from: spec.a, to: spec.c}", move("spec.a", "spec.c"), {"a": "x"}, {"c": "x"}),
        (
            "move: {from: spec.a, to: spec.n, values: {low: 1}}",
            move("spec.a", "spec.n", values={"low": 1}),
            {"a": "low"},
            {"n": 1},
        ),
        (
            "move: {from: spec.a, to: spec.b, one_way: true}",
            move("spec.a", "spec.b", one_way=True),
            {"a": "x"},
            {"b": "x"},
        ),
        (
            "move: {from: spec.a, to: spec.b, on_conflict: keep}",
            move("spec.a", "spec.b", on_conflict="keep"),
            {"a": "x", "b": "y"},
            {"b": "y"},
        ),
        ("duration: {from: spec.a, to: spec.n}", duration("spec.a", "spec.n"), {"a": "90s"}, {"n": 90}),
        (
            "duration: {from: spec.a, to: spec.n, unit: m}",
            duration("spec.a", "spec.n", unit="m"),
            {"a": "150s"},
            {"n": 2},
        ),
        (
            "split: {from: spec.a, into: [spec.c, spec.n], sep: ':', absent: any}",
            split("spec.a", ["spec.c", "spec.n"], ":", absent="any"),
            {"a": "any:80"},
            {"n": 80},
        ),
        ("fill: {path: spec.n, in: v2, value: 3}", fill("spec.n", "v2", 3), {}, {"n": 3}),
        ("only: {path: spec.b, in: v1}", only("spec.b", "v1"), {"b": "x"}, {}),
    ],
)
def test_file_and_python_give_the_same_bytes_both_ways(tmp_path, text, rule, old, new):
    file, python = from_file(tmp_path, text), two_versions(OLD, NEW, rule)
    up = file.convert(widget("v1", old), "v2")
    assert up["spec"] == new
    assert up == python.convert(widget("v1", old), "v2")
    assert file.convert(up, "v1") == python.convert(up, "v1") == widget("v1", old)
    assert file.convert(widget("v2", new), "v1") == python.convert(widget("v2", new), "v1")


def test_only_without_carry_leaves_no_annotation(tmp_path):
    file = from_file(tmp_path, "only: {path: spec.a, in: v1, carry: false}")
    for resource in (file, two_versions(OLD, NEW, only("spec.a", "v1", carry=False))):
        assert resource.convert(widget("v1", {"a": "x"}), "v2") == widget("v2", {})


def test_key_keeps_a_carried_value_on_an_item_that_is_edited_and_moved(tmp_path):
    def after_edit(resource):
        jobs = [{"id": "a", "image": "1", "note": "of a"}, {"id": "b", "image": "1"}]
        up = resource.convert(widget("v1", {"jobs": jobs}), "v2")
        up["spec"]["jobs"] = [{"id": "b", "image": "1"}, {"id": "a", "image": "2"}]
        return [job.get("note") for job in resource.convert(up, "v1")["spec"]["jobs"]]

    assert after_edit(from_file(tmp_path, "key: {path: spec.jobs, fields: [id]}")) == [None, "of a"]
    assert after_edit(two_versions(OLD, NEW, key("spec.jobs", "id"))) == [None, "of a"]
    assert after_edit(two_versions(OLD, NEW)) == [None, "of a"]


@pytest.mark.parametrize(
    ("path", "up"),
    [
        ("spec(.kids[])*.kids[]", lambda kid: kid | {"seen": True}),
        ("spec(.kids[])*.kids", lambda kids: [kid | {"seen": True} for kid in kids]),
    ],
)
def test_value_function_reaches_every_depth_of_a_recursive_path(path, up):
    resource = two_versions(FREE, FREE, move(path, path, up=up), carry=False)
    converted = resource.convert(widget("v1", {"kids": [{"kids": [{}]}]}), "v2")
    assert converted["spec"] == {"kids": [{"kids": [{"seen": True}], "seen": True}]}
