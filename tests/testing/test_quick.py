"""`make quick` cannot start an apiserver unnoticed."""

import subprocess
import sys
from pathlib import Path

import pytest

TESTS = """
import subprocess, sys
import pytest

def test_offline(): pass

def test_with_the_fixture(control_plane): pass

@pytest.mark.slow
def test_slow(): pass

def test_in_a_child_whose_failure_is_ignored():
    code = "from crdbridge.testing import ControlPlane\\nwith ControlPlane(): pass"
    subprocess.run([sys.executable, "-c", code])
"""


@pytest.mark.slow
def test_marked_tests_are_left_out_and_an_unmarked_one_fails(tmp_path):
    (tmp_path / "test_some.py").write_text(TESTS)
    command = [sys.executable, "-m", "pytest", "-p", "tests.support.quick", "--quick", tmp_path]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert done.returncode == 1
    assert "2 passed, 2 deselected" in done.stdout and "1 error" in done.stdout, done.stdout
    assert "give it @pytest.mark.apiserver" in done.stdout
