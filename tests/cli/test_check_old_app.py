"""`check --app` with no CRD file, and `check --old-app`."""

import json

import pytest

from crdbridge.loader.importing import separate_imports
from tests.support.schemas import INTEGER, crd, fields, widget

CRD = crd("v1", v1=fields(minutes=INTEGER | {"minimum": 0, "maximum": 999}), v2=fields(seconds=INTEGER))
CONVERTERS = """\
from crdbridge import Resource
{at_top}
widgets = Resource.from_crd("crd.json")

@widgets.converter("v1", "v2")
def up(obj):
    {in_function}
    if "minutes" in obj.get("spec", {{}}):
        obj["spec"]["seconds"] = units.seconds(obj["spec"].pop("minutes"))

@widgets.converter("v2", "v1")
def down(obj):
    if "seconds" in obj.get("spec", {{}}):
        obj["spec"]["minutes"] = obj["spec"].pop("seconds") // 60
"""


def release(folder, seconds="minutes * 60", at_top="import units", in_function="", units="units.py", crd=CRD):
    (folder / units).parent.mkdir(parents=True)
    (folder / "crd.json").write_text(json.dumps(crd))
    (folder / units).write_text(f"def seconds(minutes):\n    return {seconds}\n")
    (folder / "converters.py").write_text(CONVERTERS.format(at_top=at_top, in_function=in_function))
    return folder / "converters.py"


@pytest.fixture
def check(run, tmp_path):
    def check(*args, **minutes):
        if minutes:
            objects = [widget("v1", {"minutes": value}, name=name) for name, value in minutes.items()]
            (tmp_path / "objects.yaml").write_text("\n---\n".join(map(json.dumps, objects)))
            args = (*args, "--objects", tmp_path / "objects.yaml")
        status, output, errors = run("check", *args, "-o", "json")
        assert output, errors
        findings = json.loads(output)["findings"]
        assert status == any(each["severity"] == "error" for each in findings)
        return findings

    return check


def places(findings):
    return [(each["id"], each["version"], each["path"]) for each in findings if each["severity"] == "error"]


WRONG_FACTOR = ("value-changes", "v2", "spec.seconds")


def test_app_brings_its_own_crd(check, tmp_path):
    (tmp_path / "old.json").write_text(
        json.dumps(crd("v1", v1=fields(minutes=INTEGER), v2=fields(seconds=INTEGER)))
    )
    with separate_imports():
        found = check("--app", release(tmp_path / "new"), "--old", tmp_path / "old.json")
    assert set(places(found)) == {("bound-tightened", "v1", "spec.minutes")}


def test_rewrite_with_equal_results_passes_and_progress_is_shown(run, tmp_path):
    old, new = release(tmp_path / "old"), release(tmp_path / "new", "minutes * 6 * 10")
    status, output, errors = run("check", "--app", new, "--old-app", old)
    assert (status, output) == (0, "0 errors, 0 warnings\n")
    done, _, total, _ = errors.split()
    assert int(done) == int(total) > 5


@pytest.mark.parametrize("new_is_on_the_path", [False, True])
@pytest.mark.parametrize(
    "layout",
    [
        {},
        {"at_top": "", "in_function": "import units"},
        {"at_top": "from lib import units", "units": "lib/units.py"},
        {"units": "units/__init__.py"},
    ],
    ids=["sibling", "imported-when-called", "folder", "package"],
)
def test_modules_of_the_same_name_are_kept_apart(check, tmp_path, monkeypatch, layout, new_is_on_the_path):
    old, new = release(tmp_path / "old", **layout), release(tmp_path / "new", "minutes * 6", **layout)
    if new_is_on_the_path:
        monkeypatch.syspath_prepend(new.parent)
    found = check("--app", new, "--old-app", old, nightly=2)
    assert WRONG_FACTOR in places(found)
    assert found[0]["object"] == "nightly"
    assert found[0]["message"].startswith("is 120 today, and would be 12 ")


def test_apps_in_packages_of_the_same_name_are_kept_apart(check, tmp_path):
    old = release(tmp_path / "old" / "shop", at_top="from . import units")
    new = release(tmp_path / "new" / "shop", "minutes * 6", at_top="from shop import units")
    for app in (old, new):
        app.with_name("__init__.py").touch()
    assert WRONG_FACTOR in places(check("--app", new, "--old-app", old))


def test_generated_object_is_shown_and_the_printed_waivers_work(check, tmp_path):
    apps = ("--app", release(tmp_path / "new", "minutes * 6"), "--old-app", release(tmp_path / "old"))
    found = check(*apps)
    assert found[0]["object"]["kind"] == "Widget"
    assert not places(check(*apps, "--allow", *(each["fix"].split()[-1] for each in found)))


def test_old_crds_are_the_old_apps_unless_a_file_is_given(check, tmp_path):
    wider = crd("v1", v1=fields(minutes=INTEGER), v2=fields(seconds=INTEGER))
    apps = ("--app", release(tmp_path / "new"), "--old-app", release(tmp_path / "old", crd=wider))
    assert ("bound-tightened", "v1", "spec.minutes") in places(check(*apps))
    assert check(*apps, "--old", tmp_path / "new" / "crd.json") == []


def test_unconvertible_object_is_reported_once(check, tmp_path):
    old = release(tmp_path / "old", "minutes * 60 if minutes != 700 + 1 else 1 / 0")
    new = release(tmp_path / "new", "minutes * 60 if not 700 < minutes < 710 else 1 / 0")
    found = check("--app", new, "--old-app", old, failed_before=701, first=704, second=705, fine=1)
    reported = [(each["severity"], each["object"]) for each in found if each["id"] == "object-unconvertible"]
    assert reported == [("warning", "failed_before"), ("error", "first")]


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ("", "nothing to check"),
        ("--old new/crd.json", "nothing to check"),
        ("new/crd.json --old-app old", "give the new one with --app"),
        ("--app new --old-app old --context prod", "--old-app compares two APPs and reads no cluster"),
        ("--app new --old-app -", "cannot be read from standard input"),
        ("--app new --old-app=", "cannot be empty"),
        ("--app new --old-app gone.py", "gone.py: no such file"),
        (
            "--app new --old-app other",
            "no CRD to compare: new has widgets.test.io; other has gadgets.test.io",
        ),
        ("--app new --old-app old --old other/crd.json", "old converts widgets.test.io, not gadgets.test.io"),
        ("--app new --old-app other --old other/crd.json new/crd.json", "no CRD to compare"),
    ],
)
def test_bad_flags_are_named(run, tmp_path, monkeypatch, args, message):
    monkeypatch.chdir(tmp_path)
    release(tmp_path / "old")
    release(tmp_path / "new")
    release(tmp_path / "other", crd=crd(kind="Gadget", v1=fields(), v2=fields()))
    status, output, errors = run("check", *args.split())
    assert (status, output) == (2, "")
    assert message in errors
