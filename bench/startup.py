"""How `serve` starts with many CRDs and a distant apiserver."""

import os
import time
from dataclasses import dataclass

from crdbridge.testing import ControlPlane
from tests.support.api import CRDS, connect
from tests.support.flaky import Flaky
from tests.support.schemas import STRING, crd, fields
from tests.support.serving import Serve, until, write_app

ROUND_TRIP = 0.2
SECONDS_AFTER_READY = 20
_PATIENCE = 300


@dataclass(frozen=True)
class Start:
    seconds_to_ready: float
    established_when_ready: int
    most_threads: int
    lease_writes_before_ready: int
    lease_writes_after_ready: int


def _write_rules(folder, count):
    steps = [{"between": ["v1", "v2"], "rules": [{"move": {"from": "spec.a", "to": "spec.b"}}]}]
    for number in range(count):
        definition = crd(group=f"group{number}.bench.io", v1=fields(a=STRING), v2=fields(b=STRING))
        write_app(folder, definition, steps)


def _established(api):
    return sum(
        condition["type"] == "Established" and condition["status"] == "True"
        for definition in api.get(CRDS).raise_for_status().json()["items"]
        for condition in definition["status"].get("conditions") or ()
    )


def _lease_writes(proxy):
    return sum(method != "GET" and "/leases" in path for method, path in list(proxy.requests))


def measure(folder, count):
    """A first installation of `count` CRDs of two versions, in an empty cluster."""
    _write_rules(folder, count)
    threads = []

    def note_threads():
        if replica.process.poll() is not None:
            raise RuntimeError(f"serve has exited:\n{replica.log()}")
        threads.append(len(os.listdir(f"/proc/{replica.process.pid}/task")))

    def is_ready():
        note_threads()
        return replica.ready()

    with ControlPlane() as plane, connect(plane) as api, Flaky(plane, delay=ROUND_TRIP) as proxy:
        began = time.perf_counter()
        replica = Serve.at_url(proxy, folder)
        try:
            until(is_ready, _PATIENCE, replica.log)
            ready = time.perf_counter()
            writes = _lease_writes(proxy)
            # Asked directly, not through the proxy, so that little can change meanwhile.
            established = _established(api)
            while time.perf_counter() < ready + SECONDS_AFTER_READY:
                note_threads()
                time.sleep(0.05)
            return Start(ready - began, established, max(threads), writes, _lease_writes(proxy) - writes)
        finally:
            replica.kill()
