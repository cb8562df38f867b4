"""Released code, from git's history."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.serving import Serve

FIRST_COMMIT, LAST_COMMIT = "7b7e960", "fceea99"
"""Both call themselves 0.1.0."""
_ROOT = Path(__file__).resolve().parents[2]


class Released:
    """That commit's tree, unpacked in a folder. It runs on today's dependencies."""

    def __init__(self, folder, commit=LAST_COMMIT):
        archive = subprocess.run(["git", "archive", commit], cwd=_ROOT, capture_output=True)
        if archive.returncode:
            pytest.skip(f"needs commit {commit} in git's history: {archive.stderr.decode().strip()}")
        folder.mkdir(parents=True, exist_ok=True)
        subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
        self.folder = folder
        packages = [str(folder / name) for name in ("app", "converters", "certs")]
        self.env = os.environ | {"PYTHONPATH": os.pathsep.join(packages)}
        """With this environment, `python -m crdbridge` is the released one."""
        imported = self.python("-c", "import crdbridge; print(crdbridge.__file__)")
        assert imported.startswith(str(folder)), f"today's code was imported instead: {imported}"

    def python(self, *args):
        return subprocess.check_output([sys.executable, *args], cwd=_ROOT, env=self.env, text=True)

    def serve(self, *args, **options):
        """Takes what `Serve` takes."""
        return Serve(*args, env=self.env, **options)
