import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from crdbridge.cli import COMMANDS
from tests.released import surface
from tests.support.serving import cli


@pytest.fixture(scope="module")
def accepted():
    return surface.commands()


@pytest.mark.parametrize("command", COMMANDS)
def test_help_is_plain_text_with_an_example_and_every_flag(run, accepted, command):
    status, text, _ = run(command, "--help")
    assert status == 0 and text.isascii() and not re.search(r"<\w+>|\{[A-Z]|\\\[", text)
    assert re.search(rf"\n\nExamples:\n  .*crdbridge {command} ", text)
    assert re.search(rf"\n\nUsage:\n  crdbridge {command} .*\[options\].*\n$", text)
    entries = "\n".join(re.findall(r"^  -.*", text, re.MULTILINE))
    public = {name for name, flag in accepted[command]["flags"].items() if not flag["hidden"]}
    assert set(re.findall(r"(?<= )--?[a-z-]+", entries)) == public


def test_flags_are_in_groups_with_their_values_defaults_and_variables(run, monkeypatch):
    monkeypatch.setenv("COLUMNS", "110")
    text = run("serve", "-h")[1]
    assert "\nCertificate options:\n  --tls-cert FILE\n" in text
    assert "\n  --standalone\n" in text and "\n  --migrate, --no-migrate\n" in text
    assert "json|text\n      How to write logs. Default: json. Variable: CRDBRIDGE_LOG_FORMAT.\n" in text


def test_help_lists_every_command(run):
    status, text, _ = run("--help")
    assert status == 0 and re.findall(r"^  ([a-z]+)  +[A-Z]", text, re.MULTILINE) == list(COMMANDS)
    assert run() == (2, text, "")


def test_wrong_usage_is_told_with_the_usage(run):
    status, output, errors = run("convert", "converters.py", "a.yaml")
    assert (status, output) == (2, "")
    assert "crdbridge convert APP FILE... --to VERSION [options]" in errors
    assert errors.endswith("Missing option '--to'.\n")


def test_help_imports_nothing_heavy():
    report = cli("--help", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    imported = {line.rpartition("|")[2].strip().partition(".")[0] for line in report.splitlines()}
    assert "crdbridge" in imported and not imported & {"kubernetes", "fastapi", "pydantic", "cryptography"}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("d", ["dev", "doctor", "detach"]),
        ("verify app.py --gol", ["--golden", "--golden-from"]),
        ("convert app.py -o ''", ["yaml", "json"]),
        ("completion z", ["zsh"]),
        # With nothing offered, bash completes a file's name.
        ("verify conv", []),
        ("package app.py --out dep", []),
    ],
)
def test_bash_completes(typed, offered):
    script = f"""
        source <(crdbridge completion bash)
        COMP_WORDS=(crdbridge {typed})
        COMP_CWORD={len(shlex.split(typed))}
        [[ $(complete -p crdbridge) =~ -o\\ default\\ -F\\ ([a-z_]+) ]]
        ${{BASH_REMATCH[1]}} crdbridge
        echo "${{COMPREPLY[@]}}"
    """
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run(["bash", "-ec", script], env=env, capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stdout.split(), done.stderr) == (0, offered, "")
