import pytest

from tests.controller.installation import Installation


@pytest.fixture
def site(control_plane, tmp_path):
    with Installation(control_plane, tmp_path) as installation:
        yield installation
