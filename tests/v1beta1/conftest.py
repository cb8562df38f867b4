import pytest

from crdbridge.testing import ControlPlane


@pytest.fixture(scope="package")
def old_plane():
    with ControlPlane("1.21") as plane:
        yield plane
