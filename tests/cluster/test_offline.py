"""A command that calls no cluster does not wait for the libraries that do."""

import subprocess
import sys

import pytest

from tests.support.serving import EXAMPLE


@pytest.mark.slow
@pytest.mark.parametrize("arguments", ["check crd.yaml --old crd.yaml", "verify rules.yaml"])
def test_offline_command_loads_no_client_library(arguments):
    program = "from crdbridge.cli import main; main()"
    command = [sys.executable, "-X", "importtime", "-c", program, *arguments.split()]
    done = subprocess.run(
        command, cwd=EXAMPLE.with_name("backup"), capture_output=True, text=True, check=True
    )
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "crdbridge.cli" in loaded and not loaded & {"kubernetes", "aiohttp"}
