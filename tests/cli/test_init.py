import ast
import json
import random
import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from crdbridge.documents.reading import files_in, read_crds
from crdbridge.loader.apps import load_app
from crdbridge.loader.resource import registry_of
from crdbridge.scaffold.project import plan, write
from crdbridge_converters.errors import InputError
from tests.support.corpus import CORPUS, needs_corpus

ROOT = Path(__file__).parents[2]
BACKUP = ROOT / "examples" / "backup" / "crd.yaml"
TEXT, NUMBER = {"type": "string"}, {"type": "integer"}


def fields(**properties):
    return {"type": "object", "properties": properties}


def crd(plural="widgets", kind="Widget", **specs):
    versions = [
        {"name": name, "schema": {"openAPIV3Schema": fields(spec=spec)}} for name, spec in specs.items()
    ]
    spec = {"group": "init.test", "names": {"kind": kind, "plural": plural}, "versions": versions}
    return json.dumps(
        {"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "spec": spec}
    )


@pytest.fixture
def init(tmp_path):
    def run(*args, stdin=""):
        command = [sys.executable, "-m", "crdbridge", "init", *map(str, args)]
        return subprocess.run(command, cwd=tmp_path, input=stdin, capture_output=True, text=True, check=False)

    return run


def suggestions(folder):
    return re.findall(r"(?m)^    # (.*),$", (folder / "converters.py").read_text())


def accept_all(folder):
    text = re.sub(r"(?m)^    # ?", "    ", (folder / "converters.py").read_text())
    (folder / "accepted.py").write_text(text)
    return load_app(str(folder / "accepted.py"))


def assert_passes_ruff(folder):
    ruff = pytest.importorskip("ruff").find_ruff_bin()
    for config in (["--isolated"], ["--config", ROOT / "pyproject.toml"]):
        for action in (["check"], ["format", "--diff"]):
            subprocess.run([ruff, *action, *config, "--no-cache", "."], cwd=folder, check=True)


def test_project_loads_with_the_crd_copied_and_no_active_rule(init, tmp_path):
    assert "crdbridge verify backups/converters.py" in init(BACKUP).stdout
    folder = tmp_path / "backups"
    assert (folder / "crd.yaml").read_bytes() == BACKUP.read_bytes()
    assert yaml.safe_load((folder / "values.yaml").read_text())["release"] == "0.1.0"
    (resource,) = load_app(str(folder))
    assert [step.rules for step in registry_of(resource).steps.values()] == [()]
    assert 'duration("spec.volumes[].timeout", "spec.volumes[].timeoutSeconds")' in suggestions(folder)


def test_generated_test_passes_once_the_differences_are_decided(init, tmp_path):
    init("-", stdin=crd(v1=fields(size=NUMBER), v2=fields(size=NUMBER)))
    subprocess.run([sys.executable, "-m", "pytest", "-q", "widgets"], cwd=tmp_path, check=True)


def test_each_difference_is_a_rule_and_a_container_precedes_its_items(init, tmp_path):
    old = fields(
        jobs={"type": "array", "items": fields(name=TEXT, image=TEXT, wait=TEXT)},
        keySize=NUMBER,
        legacy=fields(a=TEXT, b=TEXT),
        mode={**TEXT, "enum": ["fast"]},
        port=TEXT,
        tries=NUMBER,
        zone={**TEXT, "default": "a"},
    )
    new = fields(
        tasks={"type": "array", "items": fields(name=TEXT, image=TEXT, waitSeconds=NUMBER)},
        privateKey=fields(size=NUMBER, rotate=TEXT),
        mode={**TEXT, "enum": ["Fast"]},
        port=NUMBER,
        tries={**NUMBER, "default": 3},
        zone={**TEXT, "default": "b"},
    )
    init("-", stdin=crd(v2=new, v1=old))
    folder = tmp_path / "widgets"
    assert suggestions(folder) == [
        'move("spec.mode", "spec.mode", values={"fast": "Fast"})',
        'move("spec.port", "spec.port", up=int, down=str)',
        'fill("spec.tries", "v2", 3)',
        'move("spec.jobs", "spec.tasks")',
        'move("spec.keySize", "spec.privateKey.size")',
        'only("spec.legacy", "v1")',
        'only("spec.privateKey.rotate", "v2")',
        'duration("spec.tasks[].wait", "spec.tasks[].waitSeconds")',
    ]
    assert 'spec.zone: Default: "a" in v1, "b" in v2.' in (folder / "converters.py").read_text()
    obj = {"apiVersion": "init.test/v1", "kind": "Widget", "spec": {"jobs": [{"wait": "1m"}], "port": "80"}}
    assert accept_all(folder)[0].convert(obj, "v2")["spec"] == {
        "tasks": [{"waitSeconds": 60}],
        "port": 80,
        "tries": 3,
    }


def test_steps_follow_kubernetes_version_priority(init, tmp_path):
    init("-", stdin=crd(**dict.fromkeys(["v10", "v1beta1", "v2", "old", "v1alpha2"], fields())))
    steps = registry_of(load_app(str(tmp_path / "widgets"))[0]).steps.values()
    assert [step.low for step in steps] == ["old", "v1alpha2", "v1beta1", "v2"]


def test_text_from_the_crd_stays_text(init, tmp_path):
    odd = "a\"'\\\n\r)\nraise SystemExit # noqa \u2028\x1b\U0001f600"
    old = fields(**{odd: TEXT, "": NUMBER, "mode": {**TEXT, "enum": [odd]}})
    new = fields(mode={**TEXT, "enum": [odd.upper()], "default": odd})
    assert init("-", stdin=crd("../up\n", odd, **{odd: old, "v1": new})).returncode == 0
    folder = tmp_path / "up"
    assert not any(
        isinstance(node, ast.Raise) for node in ast.parse((folder / "converters.py").read_text()).body
    )
    assert_passes_ruff(folder)
    (step,) = registry_of(accept_all(folder)[0]).steps.values()
    assert step.low == odd
    assert ("spec", odd) in [getattr(rule, "path", None) for rule in step.rules]


def test_several_crds_share_a_project_and_single_versions_are_skipped(init, tmp_path):
    two = {"v1": fields(), "v2": fields(a=TEXT)}
    text = "\n---\n".join([crd("classes", "Class", **two), crd("moves", "Move", **two), crd(v1=fields())])
    assert "widgets.init.test has only one version" in init("-", "--out", "a/b", stdin=text).stderr
    assert [registry_of(each).crd.kind for each in accept_all(tmp_path / "a/b")] == ["Class", "Move"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (crd(v1=fields()), "has only one version, v1"),
        ("kind: ConfigMap", "holds no CustomResourceDefinition"),
        ("\n---\n".join([crd(v1=fields(), v2=fields())] * 2), "is also at <stdin>:1"),
    ],
)
def test_unusable_input_is_refused_with_its_cause(init, tmp_path, text, cause):
    result = init("-", stdin=text)
    assert (result.returncode, list(tmp_path.iterdir())) == (2, [])
    assert cause in result.stderr


def test_a_file_in_the_way_stops_everything(init, tmp_path):
    (tmp_path / "values.yaml").write_text("mine")
    result = init(BACKUP, "--out", ".")
    assert result.returncode == 2
    assert "will not overwrite values.yaml" in result.stderr
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"values.yaml": "mine"}


def test_project_can_be_written_beside_its_crd(init, tmp_path):
    (tmp_path / "crd.yaml").write_bytes(BACKUP.read_bytes())
    assert init("crd.yaml", "--out", ".").returncode == 0
    assert len(load_app(str(tmp_path))) == 1


def random_schema(rng, depth):
    shape = rng.choice(["object"] * 4 + ["array", "map", "open", "leaf", "leaf"]) if depth else "leaf"
    if shape == "object":
        names = rng.sample(["a", "aB", "b", "a.b", "wait", "waitSeconds"], rng.randint(0, 4))
        return fields(**{name: random_schema(rng, depth - 1) for name in names})
    if shape == "array":
        return {"type": "array", "items": random_schema(rng, depth - 1)}
    if shape == "map":
        return {"type": "object", "additionalProperties": random_schema(rng, depth - 1)}
    if shape == "open":
        return {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    return rng.choice([TEXT, NUMBER, {**TEXT, "enum": ["x"]}, {**TEXT, "enum": ["X"], "default": "X"}])


def test_suggestions_for_random_schemas_load(tmp_path):
    rng = random.Random(3)
    crds = (crd(f"p{n}", f"K{n}", v1=random_schema(rng, 4), v2=random_schema(rng, 4)) for n in range(300))
    (tmp_path / "all.yaml").write_text("\n---\n".join(crds))
    write(plan(str(tmp_path / "all.yaml")), tmp_path)
    assert len(accept_all(tmp_path)) == 300


@needs_corpus
@pytest.mark.slow
def test_every_corpus_crd_loads_with_none_and_with_all_of_its_suggestions(tmp_path):
    loaded = 0
    for index, file in enumerate(files_in([CORPUS])):
        try:
            expected = sum(len(each.versions) > 1 for each in read_crds([file]))
        except InputError:
            continue
        if expected:
            folder = tmp_path / str(index)
            write(plan(file), folder)
            assert len(load_app(str(folder))) == len(accept_all(folder)) == expected, file
            (folder / "accepted.py").unlink()
            loaded += 1
    assert loaded >= 8
    assert_passes_ruff(tmp_path)
