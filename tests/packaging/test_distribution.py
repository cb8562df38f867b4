"""The wheel and the build context hold all that it takes to package and to build again."""

import os
import shutil
import subprocess
import sys
import tarfile
import zipfile

import pytest

from tests.packaging.packaged import OUT, ROOT, contents, crdbridge, package

pytestmark = pytest.mark.slow

APP = ROOT / "examples" / "backup"


def test_wheel_from_the_build_context_packages_as_the_checkout_does(tmp_path):
    package(APP)
    dockerfile = (OUT / "Dockerfile").read_text()
    assert "\nADD image/crdbridge.tar.gz /src/\n" in dockerfile and "\nARG BASE=" in dockerfile
    chart, original = contents(OUT / "chart"), contents(ROOT / "charts" / "crdbridge")
    assert chart | {"values.yaml": b""} == original | {"values.yaml": b""}

    with tarfile.open(OUT / "image" / "crdbridge.tar.gz") as archive:
        names = {name.partition("/")[0] for name in archive.getnames()}
    allowed = {line[1:] for line in (ROOT / ".dockerignore").read_text().split() if line.startswith("!")}
    assert names == allowed

    build = [sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", OUT / "image" / "crdbridge.tar.gz"]
    subprocess.run(build, check=True, timeout=300)
    (wheel,) = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall("installed")
    installed = {"env": os.environ | {"PYTHONPATH": str(tmp_path / "installed")}}
    crdbridge("package", APP, "--out", "again", **installed)
    assert contents(tmp_path / "again") == contents(OUT)

    # It was the wheel's chart that the second run copied.
    shutil.copy(APP / "backup.yaml", "installed/crdbridge/packaging/repository/charts/crdbridge")
    crdbridge("package", APP, "--out", "again", **installed)
    assert (tmp_path / "again" / "chart" / "backup.yaml").exists()
