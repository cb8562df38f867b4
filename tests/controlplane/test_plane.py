import json
import signal
import socket
import subprocess
import sys
import tempfile
import time

import pytest

from crdbridge.controlplane import plane as plane_module
from crdbridge.controlplane.plane import LocalPlane
from crdbridge.controlplane.processes import free_ports
from crdbridge.testing import ControlPlane
from crdbridge_converters.errors import CrdbridgeError
from tests.support.leftovers import processes_naming

OWNER = """
import time
from crdbridge.controlplane.processes import ProcessGroup
group = ProcessGroup()
group.spawn(["sh", "-c", "sleep 600; :", group.folder])
print(flush=True)
time.sleep(600)
"""


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    return tmp_path


def test_service_account_token_is_held_to_rbac(control_plane):
    control_plane.kubectl("create", "serviceaccount", "powerless")
    token = control_plane.kubectl("create", "token", "powerless").strip()
    with pytest.raises(CrdbridgeError, match='default:powerless" cannot list'):
        control_plane.kubectl("get", "secrets", f"--token={token}")
    assert control_plane.kubectl("get", "secrets", f"--token={token}", check=False) == ""


def test_use_outside_a_with_block_is_explained():
    with pytest.raises(CrdbridgeError, match="with ControlPlane"):
        ControlPlane().kubectl("version")


@pytest.mark.apiserver
def test_taken_port_is_replaced_and_data_survives_an_apiserver_restart(scratch, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        choices = [free_ports(3), [*free_ports(2), taken.getsockname()[1]]]
        monkeypatch.setattr(plane_module, "free_ports", lambda _: choices.pop())
        with LocalPlane() as plane:
            kept = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "kept"}, "data": {"a": "é"}}
            plane.kubectl("create", "-f", "-", input=json.dumps(kept))
            plane.stop_apiserver()
            with pytest.raises(CrdbridgeError, match="refused"):
                plane.kubectl("get", "--raw", "/readyz")
            assert "configmaps/default/kept" in plane.etcdctl("get", "/registry", "--prefix", "--keys-only")
            plane.start_apiserver()
            assert plane.kubectl("get", "configmap", "kept", "-o=jsonpath={.data.a}") == "é"
    assert not choices
    assert not processes_naming(scratch)
    assert not list(scratch.iterdir())


@pytest.mark.apiserver
def test_failed_start_gives_the_cause_and_leaves_nothing(scratch):
    with pytest.raises(CrdbridgeError, match="unknown flag: --wrong"), LocalPlane(None, ["--wrong"]):
        pass
    assert not processes_naming(scratch)
    assert not list(scratch.iterdir())


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_children_end_with_their_owner(scratch, number):
    with subprocess.Popen([sys.executable, "-c", OWNER], stdout=subprocess.PIPE) as owner:
        owner.stdout.readline()
        before = processes_naming(scratch)
        owner.send_signal(number)
    assert any("sleep" in line for line in before)
    deadline = time.monotonic() + 30
    while processes_naming(scratch):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    assert not list(scratch.iterdir())


def test_a_free_port_is_not_given_out_twice_and_can_be_listened_on():
    ports = free_ports(500)
    assert len(set(ports)) == len(ports)
    socket.create_server(("127.0.0.1", ports[0])).close()
