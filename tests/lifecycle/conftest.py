import pytest

from crdbridge.controlplane.plane import LocalPlane
from tests.support.arranged import Widgets


@pytest.fixture(scope="module")
def plane():
    with LocalPlane() as plane:
        yield plane


@pytest.fixture
def widgets(plane, tmp_path):
    with Widgets(plane, tmp_path) as widgets:
        yield widgets
