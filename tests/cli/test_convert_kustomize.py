"""What `convert --in-place` says of a patch is held to what kustomize then does with it."""

import os
import re
import subprocess
from pathlib import Path
from textwrap import indent

import pytest
import yaml

from crdbridge.controlplane.tools import kubernetes
from tests.support.widgets import write_app

WIDGET = "apiVersion: files.test/v1\nkind: Widget\nmetadata: {name: a}\nspec:\n  cron: base\n"
MERGE = WIDGET.replace("base", "patched")
OPERATIONS = "- op: add\n  path: /spec/cron\n  value: patched\n"
TARGET = "  target:\n    kind: Widget\n    version: v1\n    name: a\n"
SOURCE = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: c}\ndata: {cron: patched}\n"
REPLACEMENT = """\
- source: {kind: ConfigMap, fieldPath: data.cron}
  targets:
  - select: {kind: Widget, version: v1}
    fieldPaths: [spec.cron]
"""
TRANSFORMER = "apiVersion: builtin\nkind: PatchTransformer\nmetadata: {name: t}\npath: p.yaml\n"
K, P = "kustomization.yaml", "p.yaml"

# The overlay's kustomization from its second line, its patch file, and the lines to be reported.
CASES = {
    "merge-file": ("patches:\n- path: p.yaml\n", MERGE, [(P, 1), (P, 5)]),
    "merge-inline": (f"patches:\n- patch: |\n{indent(MERGE, '    ')}", None, [(K, 4), (K, 8)]),
    "merge-any-version": ("patches:\n- path: p.yaml\n  target: {kind: Widget}\n", MERGE, [(P, 1), (P, 5)]),
    "json-file": (f"patches:\n- path: p.yaml\n{TARGET}", OPERATIONS, [(K, 6), (P, 2)]),
    "json-inline": (f"patches:\n- patch: |\n{indent(OPERATIONS, '    ')}{TARGET}", None, [(K, 9), (K, 5)]),
    "json-by-pattern": ("patches:\n- path: p.yaml\n  target: {kind: Wid.*}\n", OPERATIONS, [(P, 2)]),
    "json-by-name": ("patches:\n- path: p.yaml\n  target: {name: a}\n", OPERATIONS, [(P, 2)]),
    "strategic-file": ("patchesStrategicMerge: [p.yaml]\n", MERGE, [(P, 1), (P, 5)]),
    "strategic-inline": (f"patchesStrategicMerge:\n- |\n{indent(MERGE, '  ')}", None, [(K, 4), (K, 8)]),
    "6902": (f"patchesJson6902:\n- path: p.yaml\n{TARGET}", OPERATIONS, [(K, 6), (P, 2)]),
    "replacement": (f"replacements:\n{REPLACEMENT}", None, [(K, 5), (K, 6)]),
    "replacement-file": ("replacements:\n- path: p.yaml\n", REPLACEMENT, [(P, 3), (P, 4)]),
    "transformer": (f"transformers:\n- |\n{indent(TRANSFORMER, '  ')}", MERGE, [(P, 1), (P, 5)]),
}


@pytest.fixture(autouse=True)
def repository(tmp_path, monkeypatch):
    write_app(tmp_path / "app")
    monkeypatch.chdir(tmp_path)
    write("repo/base/widget.yaml", WIDGET)
    write("repo/base/source.yaml", SOURCE)
    write("repo/base/kustomization.yaml", "resources: [widget.yaml, source.yaml]\n")


def write(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)


def write_overlay(kustomization, patch, name=K):
    write(f"repo/prod/{name}", f"resources: [../base]\n{kustomization}")
    if patch:
        write("repo/prod/p.yaml", patch)


def built_spec():
    """None if kustomize fails."""
    done = subprocess.run(
        [kubernetes() / "kubectl", "kustomize", "repo/prod"], capture_output=True, text=True
    )
    return next((obj["spec"] for obj in yaml.safe_load_all(done.stdout) if obj["kind"] == "Widget"), None)


def convert(run, *args):
    status, _, errors = run("convert", "app", *(args or ["repo"]), "--to", "v2", "--in-place")
    assert status == 0, errors
    return errors


def reported(errors):
    return [
        (file, int(line)) for file, line in re.findall(r"^warning: repo/prod/(\S+):(\d+): ", errors, re.M)
    ]


@pytest.mark.parametrize("case", CASES)
@pytest.mark.apiserver  # For kubectl, which comes with it.
def test_a_patch_that_stops_working_is_reported_until_it_is_mended(run, case):
    kustomization, patch, places = CASES[case]
    write_overlay(kustomization, patch)
    assert built_spec() == {"cron": "patched"}

    errors = convert(run)
    assert built_spec() != {"schedule": "patched"}
    assert reported(errors) == places
    assert "spec.cron is spec.schedule at v2" in errors
    assert not patch or Path("repo/prod/p.yaml").read_text() == patch

    for file, line in places:
        lines = Path("repo/prod", file).read_text().split("\n")
        lines[line - 1] = lines[line - 1].replace("v1", "v2").replace("cron", "schedule")
        Path("repo/prod", file).write_text("\n".join(lines))
    assert built_spec() == {"schedule": "patched"}
    assert "warning" not in convert(run)


@pytest.mark.parametrize(
    ("target", "path"),
    [
        ("{kind: Widget}", "/metadata/labels"),
        ("{kind: Widget, version: 'v[12]'}", "/metadata/labels"),
        ("{kind: Gadget, version: v1}", "/spec/cron"),
        ("{kind: Widget, group: other.test, version: v1}", "/spec/cron"),
        ("{name: c, version: v1}", "/data"),
    ],
)
@pytest.mark.apiserver  # For kubectl, which comes with it.
def test_a_patch_that_is_not_affected_is_not_reported(run, target, path):
    write_overlay(
        f"patches:\n- path: p.yaml\n  target: {target}\n", f"- {{op: add, path: {path}, value: {{a: b}}}}"
    )
    assert "warning" not in convert(run)
    assert built_spec() == {"schedule": "base"}


@pytest.mark.parametrize("args", [["repo/prod/p.yaml"], ["repo", "--exclude", "kustomization.yaml"]])
def test_a_patch_is_known_though_its_kustomization_is_not_among_the_files(run, args):
    write_overlay("patches:\n- path: p.yaml\n", MERGE)
    assert "repo/prod/kustomization.yaml:3 uses it as a patch" in convert(run, *args)
    assert Path("repo/prod/p.yaml").read_text() == MERGE


def test_a_patch_is_not_printed_as_an_object(run):
    write_overlay("patches:\n- path: p.yaml\n", MERGE)
    assert run("convert", "app", "repo", "--to", "v2")[1].count("kind: Widget") == 1


def test_a_kustomization_with_no_suffix_is_found(run):
    write_overlay(CASES["merge-inline"][0], None, "Kustomization")
    assert reported(convert(run)) == [("Kustomization", 4), ("Kustomization", 8)]
    assert reported(convert(run, "repo", "--exclude", "prod")) == []


def test_the_patches_of_a_flux_kustomization_are_reported(run):
    header = "apiVersion: kustomize.toolkit.fluxcd.io/v1\nkind: Kustomization\nspec:\n"
    write("repo/prod/flux.yaml", header + indent(CASES["json-inline"][0], "  "))
    assert reported(convert(run)) == [("flux.yaml", 11), ("flux.yaml", 7)]


@pytest.mark.parametrize(
    ("patches", "reason"),
    [
        ("[{path: gone.yaml}]", "there is no file repo/prod/gone.yaml"),
        ("[{patch: 'a: ['}]", "not valid YAML"),
    ],
)
def test_a_patch_that_cannot_be_read_is_named(run, patches, reason):
    write_overlay(f"patches: {patches}\n", None)
    assert re.search(f"this patch was not checked: repo/prod/kustomization.yaml:.*{reason}", convert(run))


def test_a_patch_that_aliases_repeat_is_reported_once_where_it_is_written(run):
    write_overlay(f"patches:\n- patch: &p |\n{indent(MERGE, '    ')}" + "- patch: *p\n" * 3, None)
    assert reported(convert(run)) == [(K, 4), (K, 8)]


def test_aliases_in_a_kustomization_or_its_patch_are_limited(run):
    bomb = "a0: &a0 {}\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 10}]\n" for n in range(4))
    write_overlay("patches:\n- path: p.yaml\n", bomb)
    assert re.search(r"not checked: repo/prod/p.yaml:\d: aliases expand past the limit", convert(run))
    write_overlay(bomb, None)
    status, _, errors = run("convert", "app", "repo", "--to", "v2")
    assert status == 2 and re.search(r"kustomization.yaml:\d: aliases expand past the limit", errors)


@pytest.mark.parametrize(
    "entries", ["3", "[3, null, [a]]", "[{path: 3, patch: [], target: x, targets: [1]}]"]
)
def test_lists_of_the_wrong_shape_are_left_to_kustomize(run, entries):
    write_overlay(
        "".join(f"{name}: {entries}\n" for name in ("patches", "replacements", "transformers")), None
    )
    assert "converted repo/base/widget.yaml" in convert(run)


@pytest.mark.parametrize(
    "glob",
    [
        "charts",
        "charts/",
        "./repo/charts",
        "charts/**",
        "**/templates/*",
        "**/charts",
        "t*.yaml",
        "{}/repo/charts",
    ],
)
def test_excluded_files_are_not_read(run, glob):
    write("repo/charts/templates/template.yaml", "{{ .Values.widget }}: [")
    errors = convert(run, "repo", "--exclude", glob.format(os.getcwd()))
    assert "converted repo/base/widget.yaml" in errors
    assert "warning" not in errors


def test_a_fifo_in_a_folder_can_be_excluded(run):
    os.mkfifo("repo/p.yaml")
    assert "converted repo/base/widget.yaml" in convert(run, "repo", "--exclude", "p.yaml")


def test_a_folder_above_the_named_one_excludes_nothing(run):
    errors = convert(run, "repo/base", "--exclude", "repo")
    assert "converted repo/base/widget.yaml" in errors
    assert 'warning: --exclude "repo" matches no file' in errors
