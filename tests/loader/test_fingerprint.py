"""Each fingerprint is taken in a new Python, from a copy of crdbridge that a test may change."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import crdbridge
import crdbridge_certs
import crdbridge_converters
from tests.support.widgets import PYTHON, write_app

pytestmark = pytest.mark.slow

PRINT = "from crdbridge.loader.fingerprint import *; print(load_with_fingerprint('app/widgets.py')[1])"


def fingerprint(folder, first=""):
    env = os.environ | {"PYTHONPATH": str(folder / "site")}
    command = [sys.executable, "-c", f"{first}\n{PRINT}"]
    return subprocess.check_output(command, cwd=folder, env=env, text=True).split()[-1]


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("original")
    for package in (crdbridge, crdbridge_converters, crdbridge_certs):
        shutil.copytree(Path(package.__file__).parent, folder / "site" / package.__name__)
    library = folder / "site/library-1.dist-info"
    library.mkdir()
    (library / "METADATA").write_text("Name: library\nVersion: 1")
    (library / "RECORD").write_text("../../bin/tool.py,sha256=a,1\nlibrary.py,sha256=a")
    write_app(folder / "app", f"import helper, semver, crdbridge.testing\n{PYTHON}", "widgets.py")
    (folder / "app/helper.py").write_text("FACTOR = 6")
    (folder / "unrelated.py").write_text("A = 1")
    return folder, fingerprint(folder)


@pytest.fixture
def copy(original, tmp_path):
    return shutil.copytree(original[0], tmp_path / "copy")


@pytest.mark.parametrize(
    "file",
    [
        "site/crdbridge/webhook/app.py",
        "site/crdbridge_converters/values.py",
        "site/crdbridge_certs/__init__.py",
        "site/library-1.dist-info/METADATA",
        "site/library-1.dist-info/RECORD",
        "app/helper.py",
    ],
)
def test_a_change_of_code_changes_the_fingerprint_with_no_new_number(original, copy, file):
    with (copy / file).open("a") as text:
        text.write("0")
    assert fingerprint(copy) != original[1]


def test_the_folder_does_not_count(original, copy):
    record = copy / "site/library-1.dist-info/RECORD"
    record.write_text(record.read_text().replace("tool.py,sha256=a", "tool.py,sha256=b"))
    assert fingerprint(copy) == original[1]


@pytest.mark.parametrize("first", ["import semver, crdbridge.testing, pydantic, unrelated", PRINT])
def test_what_is_imported_already_does_not_count(original, first):
    assert fingerprint(original[0], first) == original[1]
