"""The manual's commands run, and its links and lists are true."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from crdbridge.controlplane import tools

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]
BIN = Path(sys.executable).parent


def commands_in(page):
    return "".join(re.findall(r"^```sh\n(.*?)^```", (ROOT / page).read_text(), re.MULTILINE | re.DOTALL))


def run(script, folder, **env):
    """As typed: a shell that a command opens reads the next lines. Any failure ends it."""
    env = os.environ | {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}", "SHELLOPTS": "errexit"} | env
    done = subprocess.run(
        ["bash"], input=script, cwd=folder, env=env, capture_output=True, text=True, timeout=600
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.apiserver
def test_tutorial_runs_to_its_end(tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    # Nothing here can run pods, so Helm only renders, and the other programs only check their files.
    stand_ins = f"""
        docker() {{ test -f "$4/Dockerfile"; }}
        kind() {{ :; }}
        kubectl() {{ [ "$1" = get ] || test -f "$4"; }}
        helm() {{ shift; HOME=. {tools.install("kubernetes-helm=4")}/helm template "$@"; }}
    """
    output = run(stand_ins + commands_in("docs/tutorial.md"), tmp_path)
    assert re.search(r'image: "?localhost/backups:1.0.0', output) and "into: [spec.bucket" in output
    assert output.count("timeoutSeconds: 90") == 2
    shown = re.search(r"```text\n(.*?)```", (ROOT / "docs" / "tutorial.md").read_text(), re.DOTALL)[1]
    assert shown in output and "nothing is undecided" in output
    assert "versions: v1\n" in output and "Detached" in output


@pytest.mark.apiserver
def test_readme_runs_from_an_installed_copy(tmp_path):
    # This environment stands in for the one that make builds, and `make test` is what is running.
    stand_ins = f"""
        make() {{ [ "$1" = test ] || command make --old-file=.venv/.installed BIN={BIN} "$@"; }}
        pip() {{ command pip "$@" --quiet --no-deps --target {tmp_path}; }}
    """
    script = f"{stand_ins}{commands_in('README.md')}python -c 'import crdbridge; print(crdbridge.__file__)'"
    output = run(script, ROOT, PYTHONPATH=str(tmp_path))
    assert "\n  schedule: " in output and "\n    bucket: archive\n" in output
    assert (ROOT / "examples" / "backup" / "rules.yaml").read_text() in PAGES[0].read_text()
    assert output.endswith(f"{tmp_path}/crdbridge/__init__.py\n")
    assert len(list(tmp_path.glob("*/py.typed"))) == 3


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_every_link_leads_somewhere_and_the_readme_lists_every_page():
    for page in PAGES:
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            there = page.parent / target if target else page
            assert there.exists() and (not anchor or anchor in anchors(there)), (page.name, target, anchor)
    assert all(f"(docs/{page.name})" in PAGES[0].read_text() for page in PAGES[2:])
