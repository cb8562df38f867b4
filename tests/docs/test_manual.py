"""The manual's commands run, and its links and lists are true."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from crdbridge.catalogue import Id
from crdbridge.controlplane import tools
from tests.docs.reference import up_to_date
from tests.support.pages import ROOT, blocks

README = (ROOT / "README.md").read_text()
GUIDES = re.findall(r"^\d\. \[.*\]\((.*)\)", README, re.MULTILINE)
MANUAL = [ROOT / "SECURITY.md", *sorted(ROOT.glob("docs/*.md"))]
BIN = Path(sys.executable).parent


def commands_in(page):
    return "".join(blocks(page))


def run(script, folder, **env):
    """As typed: a shell that a command opens reads the next lines. Any failure ends it."""
    env = os.environ | {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}", "SHELLOPTS": "errexit"} | env
    done = subprocess.run(
        ["bash"], input=script, cwd=folder, env=env, capture_output=True, text=True, timeout=600
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.apiserver
def test_guides_run_in_order_and_print_what_they_show(tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    # Nothing here can run pods, so Helm only renders, and the other programs only check their files.
    stand_ins = f"""
        docker() {{ test -f "$4/Dockerfile"; }}
        kind() {{ :; }}
        kubectl() {{ [ "$1" = get ] || test -f "$4"; }}
        helm() {{ shift; HOME=. {tools.install("kubernetes-helm=4")}/helm template "$@"; }}
    """
    outputs = [run(stand_ins + commands_in(guide), tmp_path) for guide in GUIDES]
    for guide, output in zip(GUIDES, outputs, strict=True):
        shown = [text.rstrip() for text in blocks(guide, "text")]
        assert shown and all(text in output for text in shown), output
    written, _, deployed, _, retired = outputs
    assert written.count("timeoutSeconds: 90") == 2
    assert re.search(r'image: "?localhost/backups:1.0.0', deployed) and "into: [spec.bucket" in deployed
    assert "Detached" in retired


@pytest.mark.apiserver
def test_readme_runs_from_an_installed_copy(tmp_path):
    # This environment stands in for the one that make builds, and `make test` is what is running.
    stand_ins = f"""
        make() {{ [ "$1" = test ] || command make --old-file=.venv/.installed BIN={BIN} "$@"; }}
        pip() {{ command pip "$@" --quiet --no-deps --target {tmp_path}; }}
    """
    script = f"{stand_ins}{commands_in('README.md')}python -c 'import crdbridge; print(crdbridge.__file__)'"
    output = run(script, ROOT, PYTHONPATH=str(tmp_path))
    assert "\n  schedule: " in output
    assert (ROOT / "examples" / "backup" / "rules.yaml").read_text() in README
    assert output.endswith(f"{tmp_path}/crdbridge/__init__.py\n")
    assert len(list(tmp_path.glob("*/py.typed"))) == 3


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_every_link_leads_somewhere_and_the_readme_lists_every_page():
    for page in {*MANUAL, *ROOT.glob("*.md")}:
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            there = page.parent / target if target else page
            assert there.exists() and (not anchor or anchor in anchors(there)), (page.name, target, anchor)
    assert all(f"({page.relative_to(ROOT)})" in README for page in MANUAL)


def test_generated_tables_are_up_to_date():
    assert [page.name for page in MANUAL if up_to_date(page.read_text()) != page.read_text()] == [], (
        "make docs"
    )
    assert all(f"| `{id}` |" in (ROOT / "docs/findings.md").read_text() for id in Id)


def test_manual_has_at_most_18000_words():
    assert len("".join([README, *(page.read_text() for page in MANUAL)]).split()) <= 18_000
