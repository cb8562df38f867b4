"""`convert --in-place` keeps each comment with its own field."""

import json
import random
from pathlib import Path
from textwrap import dedent, indent

import pytest
import yaml

from tests.support.widgets import CRD

HEAD = "apiVersion: files.test/{}  # version\nkind: Widget\nmetadata: {{name: a}}\nspec:\n"
ANYTHING = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}


@pytest.fixture
def convert(run, tmp_path, monkeypatch):
    """Takes and gives the text under `spec`."""
    monkeypatch.chdir(tmp_path)
    versions = [each | {"schema": {"openAPIV3Schema": ANYTHING}} for each in CRD["spec"]["versions"]]
    Path("crd.json").write_text(json.dumps(CRD | {"spec": CRD["spec"] | {"versions": versions}}))

    def convert(spec, *rules, app="rules.yaml"):
        steps = f"crd: crd.json\nsteps:\n- between: [v1, v2]\n  rules: [{', '.join(rules)}]\n"
        Path("rules.yaml").write_text(steps)
        Path("w.yaml").write_text(HEAD.format("v1") + indent(dedent(spec), "  "))
        status, _, errors = run("convert", app, "w.yaml", "--to", "v2", "--in-place", "--no-carry")
        assert status == 0, errors
        return dedent(Path("w.yaml").read_text().removeprefix(HEAD.format("v2")))

    return convert


def move(old, new, more="", rule="move"):
    return f"{rule}: {{from: 'spec.{old}', to: 'spec.{new}', {more}}}"


CASES = {
    "to another parent": (
        "# above\n# it\na: 'x' # A\nb: 1 # B\n",
        [move("a", "p.q.a")],
        "p:\n  q:\n    # above\n    # it\n    a: 'x' # A\nb: 1 # B\n",
    ),
    "out of a parent that goes": (
        "p: # P\n  # above\n  a: x # A\n    # below\nb: 1\n",
        [move("p.a", "c")],
        "# P (was on spec.p)\n# above\nc: x # A\n  # below\nb: 1\n",
    ),
    "equal values": (
        "a: x # A\nb: x # B\n",
        [move("b", "c"), move("a", "d")],
        "d: x # A\nc: x # B\n",
    ),
    "to the name of another": (
        "a: x # A\nb: x # B\n",
        [move("b", "c"), move("a", "b")],
        "c: x # B\nb: x # A\n",
    ),
    "with a new value": (
        "a: 1m # A\nb: 2m # B\n",
        [move("b", "d", rule="duration"), move("a", "c", rule="duration")],
        "c: 60  # A\nd: 120  # B\n",
    ),
    "with a value from a table": (
        "a: gzip # A\nb: 1\n",
        [move("a", "p.c", "values: {gzip: Gzip}")],
        "p:\n  c: Gzip  # A\nb: 1\n",
    ),
    "in items": (
        "l:\n# first\n- a: 1m # A\n  b: 1 # B\n- b: 2\n  a: 2m # C\n",
        [move("l[].a", "l[].p.s", rule="duration"), move("l", "m")],
        "m:\n# first\n- p:\n    s: 60  # A\n  b: 1 # B\n- b: 2\n  p:\n    s: 120  # C\n",
    ),
    "a whole mapping": (
        "p: # P\n  a: 1m # A\n  b: 'y'\n",
        [move("p.a", "p.s", rule="duration"), move("p", "q.r")],
        "q:\n  r: # P\n    s: 60  # A\n    b: 'y'\n",
    ),
    "into braces": (
        "a: x # A\np: {b: 1} # P\n",
        [move("a", "p.a")],
        "p:  # P\n  b: 1\n  a: x # A\n",
    ),
    "out of braces": (
        "p: {\n  a: x, # A\n  # above\n  b: z # B\n}\n",
        [move("p.a", "c")],
        "p:\n  # above\n  b: z  # B\nc: x  # A\n",
    ),
    "beside a merge": (
        "d: &d {k: 1}\np:\n  <<: *d # M\n  a: x # A\n  b: 2 # B\n",
        [move("p.a", "c")],
        "d: &d {k: 1}\np:\n  # M (was on spec.p.<<)\n  k: 1\n  b: 2 # B\nc: x # A\n",
    ),
    "from a list to a map": (
        "l:\n- name: a\n  k: 1 # A\n- name: b\n  k: 1 # B\n",
        [move("l", "m", "by: name", "index")],
        "m:\n  a:\n    k: 1 # A\n  b:\n    k: 1 # B\n",
    ),
    "split": (
        "b: 1\na: db/x # A\n",
        ["split: {from: spec.a, into: [spec.host, spec.path], sep: /}"],
        "b: 1\nhost: db  # A\npath: x\n",
    ),
    "removed, where another takes its name": (
        "a: 1 # A\nb: 2\n",
        ["only: {path: spec.a, in: v1}", move("b", "a")],
        "# A (was on spec.a)\na: 2\n",
    ),
    "removed, beside a new field of the same value": (
        "# above\na: true # A\n",
        ["only: {path: spec.a, in: v1}", "fill: {path: spec.c, in: v2, value: true}"],
        "# above\n# A (was on spec.a)\nc: true\n",
    ),
    "removed, having decided that another moves": (
        "t: s3 # T\nb: x\n",
        [
            move("b", "s3", "when: {up: 'object.spec.t == \"s3\"'}"),
            "only: {path: spec.t, in: v1}",
        ],
        "# T (was on spec.t)\ns3: x\n",
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_a_comment_goes_with_its_field(convert, case):
    before, rules, after = CASES[case]
    assert convert(before, *rules) == after


def test_a_comment_goes_with_a_field_that_a_function_moves(convert, tmp_path):
    (tmp_path / "with-functions.py").write_text(
        dedent("""\
        from crdbridge import Resource
        widget = Resource.from_crd("crd.json")
        @widget.converter("v1", "v2")
        def up(obj):
            obj["spec"] = {"z": obj["spec"]["b"], "p": {"minutes": obj["spec"]["a"] * 60}}
        @widget.converter("v2", "v1")
        def down(obj):
            obj["spec"] = {"b": obj["spec"]["z"], "a": obj["spec"]["p"]["minutes"] // 60}
        """)
    )
    assert convert("a: 1 # A\nb: 1 # B\n", app="with-functions.py") == "p:\n  minutes: 60  # A\nz: 1 # B\n"


@pytest.mark.parametrize("seed", range(10))
def test_comments_follow_any_moves_among_equal_values(convert, seed):
    chance = random.Random(seed)
    fields = {
        f"{parent}f{n}": f"c{n}" for n, parent in enumerate(chance.choices(["", "p.", "p.q.", "r."], k=8))
    }
    spec = {}
    for path, comment in fields.items():
        *parents, name = path.split(".")
        holder = spec
        for parent in parents:
            holder = holder.setdefault(parent, {})
        holder[name] = f"same=={comment}"
    rules = []
    for path in chance.sample(sorted(fields), 5):
        target = f"{chance.choice(['', 'p.', 'p.q.', 's.t.'])}g{len(rules)}"
        rules.append(move(path, target))
        fields[target] = fields.pop(path)
    after = convert(yaml.safe_dump(spec).replace("==", " # "), *rules)
    found = yaml.safe_load(after.replace(" # ", "=="))
    for path, comment in fields.items():
        value = found
        for name in path.split("."):
            value = value[name]
        assert value == f"same=={comment}"
