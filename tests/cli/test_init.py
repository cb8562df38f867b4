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
from crdbridge.loader.rules_schema import json_schema
from crdbridge.scaffold.project import convertible_crds, plan, write
from crdbridge.scaffold.undecided import undecided_lines
from crdbridge_converters.errors import InputError
from tests.support.corpus import CORPUS, needs_corpus
from tests.support.serving import cli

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
        return cli("init", *args, cwd=tmp_path, input=stdin)

    return run


def project(folder, text, app):
    (folder / "given.yaml").write_text(text)
    write(
        plan(convertible_crds(str(folder / "given.yaml")), rules_file=app == "rules.yaml"), folder / "project"
    )
    return folder / "project"


def suggestions(folder):
    return re.findall(r"(?m)^    # (.*),$", (folder / "converters.py").read_text())


def accept_all(folder, app="converters.py"):
    """As an editor uncomments each step."""
    accepted = (folder / app).with_stem("accepted")
    accepted.write_text(re.sub(r"(?m)^( +)# ?", r"\1", (folder / app).read_text()))
    return load_app(str(accepted))


def rules_left(resources):
    lines = [line for each in resources for line in undecided_lines(registry_of(each), "")]
    return [line for line in lines if line and not line.startswith("##")]


both_forms = pytest.mark.parametrize("app", ["converters.py", "rules.yaml"])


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


@pytest.mark.slow
@pytest.mark.parametrize("app", ["rules.yaml", pytest.param("converters.py", marks=pytest.mark.soak)])
def test_generated_test_fails_until_the_differences_are_decided(init, tmp_path, app):
    flags = ["--rules"] if app == "rules.yaml" else []
    init("-", *flags, stdin=crd(v1=fields(size=NUMBER), v2=fields(size=NUMBER, color=TEXT)))
    folder, command = tmp_path / "widgets", [sys.executable, "-m", "pytest", "-q", "widgets"]
    assert subprocess.run(command, cwd=tmp_path, check=False).returncode == 1
    accept_all(folder, app)
    (folder / app).with_stem("accepted").replace(folder / app)
    subprocess.run(command, cwd=tmp_path, check=True)


def test_rules_file_points_editors_to_a_schema_beside_it(init, tmp_path):
    assert "crdbridge verify backups/rules.yaml" in init(BACKUP, "--rules").stdout
    folder = tmp_path / "backups"
    named = re.match(r"# yaml-language-server: \$schema=(.*)", (folder / "rules.yaml").read_text())[1]
    assert json.loads((folder / named).read_text()) == json_schema()
    assert "files.rules\\.yaml=rules.yaml" in (folder / "values.yaml").read_text()
    assert not (folder / "converters.py").exists()
    (resource,) = load_app(str(folder))
    assert [step.rules for step in registry_of(resource).steps.values()] == [()]


@both_forms
@pytest.mark.parametrize(
    ("unserved", "stored", "steps"),
    [("v1", [], ["v2"]), ("v2", [], ["v1"]), ("v1", ["v1"], ["v1", "v2"]), ("v1 v2", [], [])],
)
def test_unserved_version_gets_a_step_only_if_it_is_stored(tmp_path, app, unserved, stored, steps):
    raw = json.loads(crd(v1=fields(), v2=fields(), v3=fields())) | {"status": {"storedVersions": stored}}
    for version in raw["spec"]["versions"]:
        version.update(served=version["name"] not in unserved, storage=version["name"] == "v3")
    (resource,) = accept_all(project(tmp_path, json.dumps(raw), app), app)
    assert [step.low for step in registry_of(resource).steps.values()] == steps


def about(schema, description):
    return {**schema, "description": description}


def list_of(item):
    return {"type": "array", "items": item}


def map_of(value):
    return {"type": "object", "additionalProperties": value}


PAIR, CONDITION = fields(name=TEXT, value=TEXT), fields(type=TEXT, reason=TEXT)
CRON = dict.fromkeys(["dayOfMonth", "dayOfWeek", "hour", "minute", "month"], TEXT)
CHANGES = {
    "cast": ({"on": TEXT}, {"on": {"type": "boolean"}}, {"on": "true"}, {"on": True}),
    "cast-with-unit": (
        {"waitSeconds": TEXT},
        {"waitSeconds": NUMBER},
        {"waitSeconds": "5"},
        {"waitSeconds": 5},
    ),
    "json": (
        {"env": about(TEXT, "As JSON.")},
        {"env": map_of(TEXT)},
        {"env": '{"a":"b"}'},
        {"env": {"a": "b"}},
    ),
    "scale": ({"waitMinutes": NUMBER}, {"waitSeconds": NUMBER}, {"waitMinutes": 2}, {"waitSeconds": 120}),
    "scale-size": ({"diskGiB": NUMBER}, {"diskMi": NUMBER}, {"diskGiB": 2}, {"diskMi": 2048}),
    "scale-described": (
        {"wait": about(NUMBER, "In seconds.")},
        {"wait": about(NUMBER, "In milliseconds.")},
        {"wait": 2},
        {"wait": 2000},
    ),
    "quantity": ({"memory": TEXT}, {"memoryMiB": NUMBER}, {"memory": "1Gi"}, {"memoryMiB": 1024}),
    "millicores": ({"cpu": TEXT}, {"cpuMillis": NUMBER}, {"cpu": "2"}, {"cpuMillis": 2000}),
    "duration": ({"wait": TEXT}, {"waitMillis": NUMBER}, {"wait": "2s"}, {"waitMillis": 2000}),
    "duration-in-place": ({"ttl": TEXT}, {"ttl": about(NUMBER, "In seconds.")}, {"ttl": "1m0s"}, {"ttl": 60}),
    "wrap": ({"host": TEXT}, {"hosts": list_of(TEXT)}, {"host": "a"}, {"hosts": ["a"]}),
    "wrap-and-contents": (
        {"db": fields(a=TEXT, port=TEXT)},
        {"db": list_of(fields(a=TEXT, port=NUMBER))},
        {"db": {"port": "1"}},
        {"db": [{"port": 1}]},
    ),
    "index-value": (
        {"env": list_of(PAIR)},
        {"env": map_of(TEXT)},
        {"env": [{"name": "a", "value": "b"}]},
        {"env": {"a": "b"}},
    ),
    "index-and-contents": (
        {"pools": list_of(fields(name=TEXT, size=TEXT))},
        {"pools": map_of(fields(name=TEXT, size=NUMBER))},
        {"pools": [{"name": "a", "size": "1"}]},
        {"pools": {"a": {"name": "a", "size": 1}}},
    ),
    "split-list": (
        {"tags": about(TEXT, "A comma-separated list.")},
        {"tags": list_of(TEXT)},
        {"tags": "a,b"},
        {"tags": ["a", "b"]},
    ),
    "split-described": (
        {"ref": about(TEXT, "As <namespace>/<name>.")},
        {"target": fields(name=TEXT, namespace=TEXT)},
        {"ref": "a/b"},
        {"target": {"namespace": "a", "name": "b"}},
    ),
    "split-named": (
        {"hostPort": TEXT},
        {"port": NUMBER, "host": TEXT},
        {"hostPort": "a:1"},
        {"host": "a", "port": 1},
    ),
    "split-cron": ({"at": TEXT}, {"at": fields(**CRON)}, {"at": "* 3 * * *"}, {"at": {"hour": "3"}}),
    "fill": (
        {"db": fields()},
        {"db": {**fields(kind={**TEXT, "enum": ["Sql"]}), "required": ["kind"]}},
        {"db": {}},
        {"db": {"kind": "Sql"}},
    ),
    "replaced": (
        {"conditions": list_of(PAIR), "next": fields(conditions=list_of(CONDITION))},
        {"conditions": list_of(CONDITION), "past": fields(conditions=list_of(PAIR))},
        {"conditions": [{"name": "a"}], "next": {"conditions": [{"type": "b"}]}},
        {"conditions": [{"type": "b"}], "past": {"conditions": [{"name": "a"}]}},
    ),
    "under": (
        dict.fromkeys("abc", list_of(fields(wait=TEXT))),
        dict.fromkeys("abc", list_of(fields(waitSeconds=NUMBER))),
        {"c": [{"wait": "1s"}]},
        {"c": [{"waitSeconds": 1}]},
    ),
}


@both_forms
@pytest.mark.parametrize("versions", [("v1", "v2"), ("v2", "v1")], ids=["forwards", "backwards"])
@pytest.mark.parametrize("change", CHANGES)
def test_suggested_rules_convert_and_leave_nothing_undecided(tmp_path, app, versions, change):
    old, new, given, expected = CHANGES[change]
    source, target = versions
    folder = project(tmp_path, crd(**{source: fields(**old), target: fields(**new)}), app)
    assert rules_left(load_app(str(folder / app)))
    assert ("under" in (folder / app).read_text()) == (change == "under")
    (resource,) = accept_all(folder, app)
    obj = {"apiVersion": f"init.test/{source}", "kind": "Widget", "metadata": {}, "spec": given}
    assert resource.convert(obj, target) == {**obj, "apiVersion": f"init.test/{target}", "spec": expected}
    assert "nothing is undecided" in next(undecided_lines(registry_of(resource), app))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ({"timeout": TEXT}, {"timeout": NUMBER}),
        ({"memory": TEXT}, {"memory": NUMBER}),
        ({"tags": TEXT}, {"tags": list_of(TEXT)}),
        ({"mode": {**TEXT, "enum": ["Fast", "Slow"]}}, {"mode": {"type": "boolean"}}),
        ({"mode": {**TEXT, "enum": ["Fast"]}}, {"mode": {**TEXT, "enum": ["Fast", "Slow"]}}),
        ({"image": TEXT}, {"image": fields(repository=TEXT, tag=TEXT)}),
        ({"env": list_of(fields(a=TEXT, b=TEXT))}, {"env": map_of(TEXT)}),
        ({"burst": TEXT}, {"burstPerSec": NUMBER}),
        ({"limitSeconds": NUMBER}, {"limitBytes": NUMBER}),
    ],
)
def test_no_conversion_is_suggested_where_the_schemas_do_not_tell(tmp_path, old, new):
    folder = project(tmp_path, crd(v1=fields(**old), v2=fields(**new)), "converters.py")
    assert [rule for rule in suggestions(folder) if not rule.startswith("only(")] == []
    assert f"spec.{next(iter(old))}" in (folder / "converters.py").read_text()


def test_undecided_lists_what_the_rules_leave_at_the_paths_that_they_leave(init, tmp_path):
    old = fields(jobs=list_of(fields(wait=TEXT)), a=TEXT, gone=TEXT)
    new = fields(work=list_of(fields(waitSeconds=NUMBER)), b=TEXT)
    (tmp_path / "crd.yaml").write_text(crd(v1=old, v2=new))
    text = """\
crd: crd.yaml
steps:
- between: [v1, v2]
  rules:
  - move: {from: spec.jobs, to: spec.work}
  - move: {from: spec.a, to: spec.b, when: "self != ''"}
"""
    (tmp_path / "rules.yaml").write_text(text)
    listed = [line for line in init("--undecided", "rules.yaml").stdout.splitlines() if line[0] != "#"]
    assert listed == [
        "- only: {path: spec.gone, in: v1}",
        "- duration: {from: 'spec.work[].wait', to: 'spec.work[].waitSeconds'}",
    ]
    (tmp_path / "rules.yaml").write_text(text + "".join(f"  {line}\n" for line in listed))
    assert init(".", "--undecided").stdout == "## Widget, v1 to v2 (rules.yaml:3): nothing is undecided.\n"
    assert init(".", "--undecided", "--rules").returncode == 2


def test_undecided_suggests_no_rule_for_a_step_with_functions(init):
    lines = init("--undecided", ROOT / "examples" / "crontab").stdout.splitlines()
    assert all(line.startswith("##") for line in lines if line)
    assert "left to its functions" in " ".join(lines) and "spec.hostPort" in " ".join(lines)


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
        'cast("spec.port", "spec.port")',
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
    text = crd("../up\n", odd, **{odd: old, "v1": new})
    assert init("-", stdin=text).returncode == 0
    folder = tmp_path / "up"
    assert not any(
        isinstance(node, ast.Raise) for node in ast.parse((folder / "converters.py").read_text()).body
    )
    assert_passes_ruff(folder)
    init("-", "--rules", "--out", "yaml", stdin=text)
    assert registry_of(load_app(str(tmp_path / "yaml"))[0]).steps[frozenset((odd, "v1"))].rules == ()
    for (resource,) in (accept_all(folder), accept_all(tmp_path / "yaml", "rules.yaml")):
        (step,) = registry_of(resource).steps.values()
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


@both_forms
@pytest.mark.slow
def test_suggestions_for_random_schemas_load(tmp_path, app):
    rng = random.Random(3)
    crds = (crd(f"p{n}", f"K{n}", v1=random_schema(rng, 4), v2=random_schema(rng, 4)) for n in range(300))
    assert len(accept_all(project(tmp_path, "\n---\n".join(crds), app), app)) == 300


@needs_corpus
@pytest.mark.slow
@pytest.mark.parametrize("app", ["converters.py", pytest.param("rules.yaml", marks=pytest.mark.soak)])
def test_every_corpus_crd_loads_with_none_and_with_all_of_its_suggestions(tmp_path, app):
    loaded = 0
    for index, file in enumerate(files_in([CORPUS])):
        try:
            expected = sum(len(each.versions) > 1 for each in read_crds([file]))
        except InputError:
            continue
        if expected:
            folder = tmp_path / str(index)
            write(plan(convertible_crds(file), rules_file=app == "rules.yaml"), folder)
            assert len(load_app(str(folder))) == expected, file
            accepted = accept_all(folder, app)
            assert (len(accepted), rules_left(accepted)) == (expected, []), file
            (folder / app).with_stem("accepted").unlink()
            loaded += 1
    assert loaded >= 8
    assert_passes_ruff(tmp_path)
