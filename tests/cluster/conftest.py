import pytest

from crdbridge.cluster.client import Cluster
from tests.cluster.beside_kubectl import Clients
from tests.cluster.stand_ins import Apiserver, Server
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


@pytest.fixture(scope="session")
def stand_in_apiserver():
    with Server(Apiserver, tls=True) as server:
        yield server


@pytest.fixture
def clients(stand_in_apiserver, tmp_path, monkeypatch):
    for name in ("HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.lower(), raising=False)
    (folder := tmp_path / "kube").mkdir()
    monkeypatch.setenv("KUBECONFIG", str(folder / "config"))
    monkeypatch.chdir(tmp_path)
    stand_in_apiserver.seen.clear()
    return Clients(stand_in_apiserver, folder)
