"""`define`, `use` and `include` in rules files."""

import json
import shutil

import pytest

from crdbridge.loader.apps import load_app
from crdbridge.loader.fingerprint import load_with_fingerprint
from crdbridge.loader.rules_schema import SHIPPED
from crdbridge_converters.errors import InputError
from tests.chart.helm import CHART, Helm, objects, one
from tests.chart.node import mount
from tests.support.widgets import CRD, write_app

COMMON = """\
define:
  schedule:
    - move: {from: cron, to: schedule}
"""
USING = """\
crd: crd.json
steps:
  - between: [v1, v2]
    rules:
      - under: {paths: [spec], rules: [use: schedule]}
"""
INCLUDING = f"include: [common.yaml]\n{USING}"


def write(folder, files):
    write_app(folder, INCLUDING)
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)
    return str(folder)


def converted(resource, kind="Widget"):
    return resource.convert({"apiVersion": "files.test/v1", "kind": kind, "spec": {"cron": "x"}}, "v2")[
        "spec"
    ]


@pytest.mark.parametrize(
    "files",
    [
        {"rules.yaml": COMMON + USING},
        {"rules.yaml": f"{USING}---\n{COMMON}"},
        {"common.yaml": COMMON},
        {"common.yaml": "include: [lib/a.yaml]", "lib/a.yaml": "include: [b.yaml]", "lib/b.yaml": COMMON},
        {"common.yaml": "include: [a.yaml, b.yaml]", "a.yaml": "include: [b.yaml]", "b.yaml": COMMON},
    ],
    ids=["same document", "same file", "included", "in a subfolder", "included twice"],
)
@pytest.mark.parametrize("app", ["", "/rules.yaml"])
def test_a_named_list_is_used(tmp_path, files, app):
    (widget,) = load_app(write(tmp_path, files) + app)
    assert converted(widget) == {"schedule": "x"}


@pytest.mark.parametrize(
    ("encoding", "newline"), [("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("utf-8", "\r")]
)
def test_a_folder_loads_however_its_files_were_saved(tmp_path, encoding, newline):
    write_app(tmp_path)
    for name, text in {"rules.yaml": INCLUDING, "common.yaml": COMMON}.items():
        (tmp_path / name).write_text(text, encoding=encoding, newline=newline)
    assert converted(*load_app(str(tmp_path))) == {"schedule": "x"}


def test_two_crds_share_a_list(tmp_path):
    gadgets = json.dumps(CRD).replace("widget", "gadget").replace("Widget", "Gadget")
    files = {"common.yaml": COMMON, "g.json": gadgets, "gadget.yaml": INCLUDING.replace("crd.json", "g.json")}
    gadget, widget = load_app(write(tmp_path, files))
    assert converted(gadget, "Gadget") == converted(widget) == {"schedule": "x"}


def test_a_file_of_definitions_is_no_app(tmp_path):
    with pytest.raises(InputError, match="found no Resource"):
        load_app(write(tmp_path, {"common.yaml": COMMON}) + "/common.yaml")


def test_includes_work_in_the_config_map_of_the_chart(tmp_path):
    files = {"rules.yaml": INCLUDING, "common.yaml": COMMON, "crd.json": json.dumps(CRD)}
    values = {"image": {"repository": "crdbridge"}, "files": files | {SHIPPED.name: SHIPPED.read_text()}}
    rendered = objects(Helm(tmp_path).run("template", "r", CHART, values=values))
    (widget,) = load_app(str(mount(one(rendered, "ConfigMap"), tmp_path / "mounted")))
    assert converted(widget) == {"schedule": "x"}


@pytest.mark.parametrize("name", ["../common.yaml", "{outside}/common.yaml", "link.yaml", "up/common.yaml"])
def test_an_include_cannot_leave_the_folder(tmp_path, name):
    (tmp_path / "common.yaml").write_text(COMMON)
    app = write_app(tmp_path / "app", INCLUDING.replace("common.yaml", name.format(outside=tmp_path)))
    (tmp_path / "app/link.yaml").symlink_to("../common.yaml")
    (tmp_path / "app/up").symlink_to("..")
    with pytest.raises(InputError, match=r"rules\.yaml:1: cannot include .* stays in this file's folder"):
        load_app(app)


def test_the_crd_may_be_outside_the_folder(tmp_path):
    app = write_app(tmp_path / "app", COMMON + USING.replace("crd.json", "../crd.json"))
    (tmp_path / "app/crd.json").rename(tmp_path / "crd.json")
    assert converted(*load_app(app)) == {"schedule": "x"}


DOUBLING = (
    COMMON + "".join(f"  n{n + 1}: [use: n{n}, use: n{n}]\n" for n in range(60)) + "  n0: [use: schedule]"
)
CHAIN = COMMON + "".join(f"  n{n}: [use: n{n + 1}]\n" for n in range(2000))


@pytest.mark.parametrize(
    ("common", "message"),
    [
        ("include: [gone.yaml]", r"common\.yaml:1: cannot include .*: no such file"),
        ('include: ["\\0.yaml"]', r"common\.yaml:1: cannot include .*: expected the name of a \.yaml"),
        ("include: a.yaml", r"common\.yaml:1: include cannot be"),
        ("include: [rules.yaml]", r"common\.yaml:1: .*itself: rules\.yaml -> common\.yaml -> rules\.yaml"),
        ("kind: Pod", r"common\.yaml:1: this is a \"Pod\""),
        ("defnie: {}", r"common\.yaml:1: .*the nearest is define"),
        ("define: {schedule: 1}", r"common\.yaml:1: define\.schedule cannot be 1"),
        (COMMON.replace("  schedule", "  schedules"), r"rules\.yaml:6: .*the nearest is schedules"),
        (COMMON.replace("cron", "corn"), r"the nearest is spec\.cron \(common\.yaml:3\)"),
        (f"{COMMON}  unused: [mvoe: {{}}]", r"common\.yaml:4: .*the nearest is move"),
        (f"{COMMON}---\n{COMMON}", r"common\.yaml:6: .*already defined, at .*common\.yaml:2"),
        (f"{COMMON}  a: [use: b]\n  b: [use: a]", r'common\.yaml:5: .*itself: "a" -> "b" -> "a"'),
        (DOUBLING, r"common\.yaml:17: .*limit of 10,000 rules"),
        (CHAIN, r"common\.yaml:\d+: rules nest deeper than the limit of 32"),
    ],
    ids=lambda text: text[:30],
)
def test_a_bad_definition_is_named_with_its_line(tmp_path, common, message):
    with pytest.raises(InputError, match=message):
        load_app(write(tmp_path, {"common.yaml": common}) + "/rules.yaml")


def test_includes_nest_to_a_limit(tmp_path):
    files = {f"{n}.yaml": f"include: [{n + 1}.yaml]" for n in range(40)}
    with pytest.raises(InputError, match="includes nest deeper than the limit of 32"):
        load_app(write(tmp_path, {"common.yaml": "include: [0.yaml]", **files}))


@pytest.mark.slow
def test_the_fingerprint_covers_an_included_file_that_has_no_rule_of_its_own(tmp_path):
    files = {"common.yaml": "include: [a.yaml]\ndefine: {schedule: [use: a]}"}
    files["a.yaml"] = COMMON.replace("  schedule", "  a")
    _, before = load_with_fingerprint(write(tmp_path / "one", files))
    copy = shutil.copytree(tmp_path / "one", tmp_path / "two")
    assert load_with_fingerprint(str(copy))[1] == before
    (copy / "common.yaml").write_text(files["common.yaml"].replace("[use: a]}", "[use: a], b: []}"))
    assert load_with_fingerprint(str(copy))[1] != before
