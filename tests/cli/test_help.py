import os

import pytest

from crdbridge.cli import COMMANDS
from tests.support.serving import cli


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_an_example(run, command):
    assert f"Example: crdbridge {command} " in run(command, "--help")[1]


def test_help_imports_nothing_heavy():
    report = cli("--help", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    imported = {line.rpartition("|")[2].strip().partition(".")[0] for line in report.splitlines()}
    assert "typer" in imported and not imported & {"kubernetes", "fastapi", "pydantic", "cryptography"}


def test_a_switch_is_shown_with_no_value():
    text = cli("check", "--help").stdout
    assert "--exact" in text and "<bool>" not in text
