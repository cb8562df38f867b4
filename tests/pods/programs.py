"""Running other programs, with their output in the error when they fail."""

import shlex
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PATIENCE = 900
"""The seconds that any one command or wait may take. It only ends a hang, so it suits a busy machine."""


def run(*command, fails=False, **options):
    """Its standard output, or with `fails` its standard error."""
    words = [str(word) for word in command]
    done = subprocess.run(words, capture_output=True, text=True, timeout=PATIENCE, **options)
    assert bool(done.returncode) == fails, (
        f"{shlex.join(words)} exited with {done.returncode}\n{done.stdout}{done.stderr}"
    )
    return done.stderr if fails else done.stdout
