import pytest

from crdbridge.cluster.client import Cluster
from tests.support.api import connect
from tests.support.flaky import Flaky


class RecordingClock:
    """Virtual time, which notes each wait."""

    def __init__(self):
        self.now, self.waits = 0.0, []

    def time(self):
        return self.now

    def monotonic(self):
        return self.now

    def sleep(self, seconds):
        self.waits.append(seconds)
        self.now += seconds


@pytest.fixture
def clock():
    return RecordingClock()


@pytest.fixture
def api(control_plane):
    with connect(control_plane) as client:
        yield client


@pytest.fixture
def flaky(control_plane):
    with Flaky(control_plane) as proxy:
        yield proxy


@pytest.fixture
def cluster(flaky, clock):
    """Reaches the apiserver through `flaky`, and waits on `clock`."""
    return Cluster(str(flaky.kubeconfig), clock=clock)
