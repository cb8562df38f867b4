"""`make pods`: the wheel, the image and the chart in real pods. CONTRIBUTING.md says what it needs."""

import os
import shutil
import sys
import tempfile
from pathlib import Path

import pytest

from tests.pods.images import Images
from tests.pods.namespaces import Namespaces
from tests.pods.node import Node
from tests.pods.programs import ROOT, run
from tests.pods.tutorial import follow_tutorial

_PROGRAMS_BY_PACKAGE = {
    "buildah": "buildah",
    "conntrack": "conntrack",
    "containerd": "containerd",
    "containernetworking-plugins": "/usr/lib/cni/bridge",
    "debootstrap": "debootstrap",
    "iproute2": "ip",
    "iptables": "iptables",
    "nftables": "nft",
    "runc": "runc",
}


@pytest.fixture(scope="session")
def folder(request):
    """Outside the checkout. It holds the node's logs, so it stays if a test fails."""
    if os.geteuid():
        pytest.exit("`make pods` needs root, to run a kubelet.", returncode=2)
    if missing := [package for package, program in _PROGRAMS_BY_PACKAGE.items() if not shutil.which(program)]:
        pytest.exit(f"`make pods` needs more programs: apt-get install {' '.join(missing)}", returncode=2)
    folder = Path(tempfile.mkdtemp(prefix="crdbridge-pods-"))
    for part in ("images", "node"):
        (folder / part).mkdir()
    yield folder
    if request.session.testsfailed:
        print(f"\nThe node's logs are in {folder / 'node'}")
    else:
        shutil.rmtree(folder)


@pytest.fixture(scope="session")
def installed(folder):
    """The `bin` folder of a new environment that has crdbridge from its wheel."""
    # It could lead back to the checkout.
    os.environ.pop("PYTHONPATH", None)
    run(sys.executable, "-m", "venv", folder / "venv")
    pip = folder / "venv/bin/pip"
    run(pip, "wheel", "--no-deps", "--wheel-dir", folder, ROOT)
    (wheel,) = folder.glob("*.whl")
    run(pip, "install", "--constraint", ROOT / "requirements.txt", f"{wheel}[dev]")
    return pip.parent


@pytest.fixture(scope="session")
def images(folder):
    return Images(folder / "images")


@pytest.fixture(scope="session")
def node(folder, images):
    with Namespaces(folder / "node") as namespaces:
        node = Node(namespaces, folder / "node")
        node.start(images)
        yield node
        (node.folder / "events.log").write_text(node.kubectl("events", "--all-namespaces"))


@pytest.fixture(scope="session")
def tutorial_output(folder, installed, images, node):
    """Afterwards the node has the tutorial's image."""
    return follow_tutorial(folder / "tutorial", installed, images, node)
