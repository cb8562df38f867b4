"""An old replica that an upgrade overtakes, because it was paused or its Lease was deleted."""

import json
import signal
import socket
import ssl
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from tests.support.arranged import NEW, OLD, SPECS, STEPS
from tests.support.fleet import LEASE_SECONDS, Fleet
from tests.support.schemas import crd, widget
from tests.support.serving import Serve, review, until, write_app

LEASES = "/apis/coordination.k8s.io/v1/namespaces/default/leases"


@pytest.fixture
def fleet(control_plane):
    with Fleet(control_plane, "--settle", "1s") as fleet:
        yield fleet


@pytest.fixture
def old(fleet, tmp_path):
    app = write_app(tmp_path / "1", crd(group=fleet.group, **{OLD: SPECS[OLD]}), [])
    return fleet.start(1, app, "--release", "1.0.0")[0]


@pytest.fixture
def new_release(fleet, tmp_path):
    return (
        write_app(tmp_path / "2", crd(group=fleet.group, storage=OLD, **SPECS), STEPS),
        "--release",
        "2.0.0",
    )


def has_new_version(fleet):
    return NEW in [each["name"] for each in fleet.crd()["spec"]["versions"]]


def ask(fleet, replica, version):
    body = review([widget(OLD, {"size": 1}, fleet.group)], f"{fleet.group}/{version}")
    url = f"https://127.0.0.1:{replica.port}/convert"
    return httpx.post(url, json=body, verify=False, trust_env=False, timeout=60)


def idle_connection(replica):
    context = ssl.create_default_context()
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context.wrap_socket(socket.create_connection(("127.0.0.1", replica.port), timeout=30))


def states(fleet):
    leases = fleet.api.get(LEASES, params={"labelSelector": f"crdbridge/name={fleet.name}"}).json()["items"]
    replicas = [json.loads(each["metadata"]["annotations"]["crdbridge/replica"]) for each in leases]
    return {each["release"]: each["state"] for each in replicas}


def test_a_replica_paused_past_its_lease_fails_no_read_when_it_wakes(fleet, old, new_release):
    assert "no converter" in ask(fleet, old, NEW).json()["response"]["result"]["message"]
    with fleet.load() as load, ThreadPoolExecutor(41) as pool, idle_connection(old) as idle:
        load.add(OLD, lambda n: {"size": n, "colour": "red"})
        old.process.send_signal(signal.SIGSTOP)
        [new] = fleet.start(1, *new_release)
        waiting = pool.submit(ask, fleet, old, NEW)
        until(lambda: has_new_version(fleet))
        until(lambda: NEW in fleet.api.get(f"/apis/{fleet.group}").text)
        path = load.path(NEW, f"{OLD}-0-still")
        with load.lock:
            reads = [pool.submit(fleet.api.get, path) for _ in range(40)]
            until(lambda: any(read.done() for read in reads))
            old.process.send_signal(signal.SIGCONT)
            assert [read.result().text for read in reads if not read.result().is_success] == []
        refusal = waiting.result()
        assert refusal.status_code == 503
        assert (refusal.headers["retry-after"], refusal.headers["connection"]) == ("1", "close")
        assert idle.makefile("rb").read().startswith(b"HTTP/1.1 503")
        until(lambda: states(fleet) == {"1.0.0": "stalled", "2.0.0": "ready"})
        assert not old.ready() and 'reason="stalled"} 1.0' in old.admin("/metrics").text
        assert ask(fleet, old, OLD).headers["connection"] == "close"
        assert "no converter" in ask(fleet, old, "v77").json()["response"]["result"]["message"]
        load.add(NEW, lambda n: {"limits": {"size": n}})
        load.run_for(3)
        load.check()

    fleet.stop(new)
    old.wait_ready()
    assert "connection" not in ask(fleet, old, OLD).headers

    fleet.start(1, *new_release)
    until(lambda: not old.ready())
    fleet.stop(old)
    assert "draining" in [record["message"] for record in old.records()]


def test_deleting_the_leases_does_not_let_an_upgrade_overtake_a_replica(fleet, old, new_release):
    def delete_leases():
        fleet.api.delete(LEASES, params={"labelSelector": f"crdbridge/name={fleet.name}"}).raise_for_status()

    with fleet.load() as load:
        load.add(OLD, lambda n: {"size": n, "colour": "red"})
        fleet.start(1, *new_release)
        for _ in range(5):
            delete_leases()
            load.run_for(1)
            until(lambda: states(fleet) == {"1.0.0": "ready", "2.0.0": "ready"})
        assert not has_new_version(fleet)

        # Now it cannot create its Lease again.
        old.process.send_signal(signal.SIGSTOP)
        deleted = time.monotonic()
        delete_leases()
        until(lambda: has_new_version(fleet))
        assert time.monotonic() - deleted >= LEASE_SECONDS
        old.process.send_signal(signal.SIGCONT)
        load.add(NEW, lambda n: {"limits": {"size": n}})
        load.run_for(3)
        load.check()


def test_a_replica_that_exits_without_a_drain_delays_no_upgrade(control_plane, fleet, tmp_path, new_release):
    app = write_app(tmp_path / "1", crd(group=fleet.group, **{OLD: SPECS[OLD]}), [])
    flags = ["--url", fleet.url, "--name", fleet.name, "--kubeconfig", control_plane.kubeconfig]
    old = fleet.in_service(fleet.join(Serve(app, *flags, "--release", "1.0.0", "--lease-duration", "600s")))
    fleet.start(1, *new_release)
    assert not has_new_version(fleet)
    old.process.send_signal(signal.SIGINT)
    until(lambda: has_new_version(fleet))
