"""`crdbridge verify`, as a user runs it."""

import json
import os
import re
import subprocess
import sys

import pytest

from tests.support.schemas import STRING, crd, fields, widget
from tests.support.serving import cli, established

GROUP = "verify.test"
SPEC = fields(a=STRING | {"pattern": "^[a-z]*$"})
APP = """\
from crdbridge import Resource
from crdbridge.rules import move

def up(text):
    print("noise")
    return {"hunter": 1}.get(text, text) + ""

widget = Resource.from_crd("crd.json")
widget.between("v1", "v2", move("spec.a", "spec.a", up=up))
"""
CRD = crd("v1", GROUP, v1=SPEC, v2=SPEC)
POISON = widget("v1", {"a": "hunter"}, GROUP, namespace="default")


@pytest.fixture
def run(tmp_path):
    (tmp_path / "crd.json").write_text(json.dumps(CRD))
    (tmp_path / "app.py").write_text(APP)

    def run(*args, input="", **env):
        env = os.environ | env
        return cli("verify", "app.py", *args, cwd=tmp_path, env=env, input=input)

    return run


def test_error_exits_with_1_unless_waived(run, tmp_path):
    failed = run("--objects", "-", "-o", "json", input=json.dumps(POISON))
    (finding,) = json.loads(failed.stdout)["findings"]
    assert (failed.returncode, finding["id"], finding["object"]) == (1, "converter-crash", "default/w")
    waived = run("--objects", "-", "--allow", "converter-crash:spec.a", input=json.dumps(POISON))
    assert waived.returncode == 0 and "(waived)" in waived.stdout


@pytest.mark.slow
def test_same_seed_prints_the_same_in_another_process(run, tmp_path):
    (tmp_path / "app.py").write_text(
        APP.replace('{"hunter": 1}.get(text, text) + ""', "text + 1 if text[2:] else text")
    )
    first, second = (run("--seed", 7, PYTHONHASHSEED=hash_seed) for hash_seed in "12")
    assert (first.stdout, first.stderr) == (
        second.stdout,
        second.stderr,
    ) and "converter-crash" in first.stdout


@pytest.mark.slow
@pytest.mark.parametrize("args", [("verify", "app.py"), ("check", "crd.json", "--old", "crd.json")])
def test_command_needs_no_dev_extra(run, tmp_path, args):
    script = """if True:
        import sys
        for name in ("httpx", "hypothesis", "platformdirs", "pytest", "rattler", "watchfiles"):
            sys.modules[name] = None
        from crdbridge.cli import main
        main()
    """
    done = subprocess.run([sys.executable, "-c", script, *args], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0 and "0 errors" in done.stdout, done.stderr


@pytest.mark.parametrize(
    ("obj", "message"),
    [
        (POISON | {"kind": "widget"}, "the kind is spelt Widget"),
        (POISON | {"kind": None}, "it has no kind"),
        ({"kind": "Other"}, "holds no Widget of verify.test"),
        (widget("v9", {}, GROUP), '<stdin>:1: .* no version "v9"'),
    ],
)
def test_objects_that_cannot_be_tried_are_refused(run, obj, message):
    result = run("--objects", "-", input=json.dumps(obj))
    assert result.returncode == 2 and re.search(message, result.stderr)


def test_cluster_objects_are_tried_and_never_printed(run, control_plane):
    flags = ("--cluster", "--kubeconfig", control_plane.kubeconfig)
    assert f'has no CRD named "widgets.{GROUP}"' in run(*flags).stderr
    control_plane.kubectl("create", "-f", "-", input=json.dumps(CRD))
    established(control_plane, f"widgets.{GROUP}")
    control_plane.kubectl("create", "-f", "-", input=json.dumps(POISON))
    result = run(*flags)
    assert result.returncode == 1 and "default/w" in result.stdout and "hunter" not in result.stdout
