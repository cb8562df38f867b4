"""A command that calls no cluster does not wait for the libraries that do."""

import subprocess
import sys

import pytest

from tests.support.serving import EXAMPLE


@pytest.mark.slow
def test_offline_check_loads_no_client_library():
    crd = EXAMPLE.with_name("backup") / "crd.yaml"
    program = "from crdbridge.cli import main; main()"
    command = [sys.executable, "-X", "importtime", "-c", program, "check", crd, "--old", crd]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "crdbridge.cli" in loaded and not loaded & {"kubernetes", "aiohttp"}
