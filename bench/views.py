"""What comparing the views of the stored objects adds to a rollout."""

import itertools
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from bench.objects import backup
from bench.servers import HERE, mebibytes
from bench.stored import objects_at
from crdbridge.testing import ControlPlane
from tests.support.api import apply, connect
from tests.support.serving import Serve, until

_APP = HERE / "apps" / "rules.yaml"
_PATIENCE = 600


@dataclass(frozen=True)
class Rollout:
    seconds_to_ready: float
    peak_mebibytes: float
    health_checks: int
    slowest_health_check: float


def _is_cached(api, version, revision):
    query = {"limit": 1, "resourceVersion": revision, "resourceVersionMatch": "NotOlderThan"}
    return api.get(objects_at(version), params=query).is_success


def _create(api, number):
    obj = backup(number)
    obj["metadata"] = {key: obj["metadata"][key] for key in ("name", "labels", "annotations")}
    apply(api, f"{objects_at('v2')}/backup-{number}", obj, "deployer").raise_for_status()


def _store(api, numbers):
    """Returns once the apiserver's caches have them, as in a cluster that has been running."""
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda number: _create(api, number), numbers))
    listed = api.get(objects_at("v2"), params={"limit": 1}).raise_for_status().json()
    revision = listed["metadata"]["resourceVersion"]
    until(lambda: _is_cached(api, "v1", revision) and _is_cached(api, "v2", revision), _PATIENCE)


def _start(flags, count, env):
    """One replica of a new release, from its launch until it is ready."""
    waits = []

    def is_ready():
        asked = time.perf_counter()
        replica.admin("/healthz").raise_for_status()
        waits.append(time.perf_counter() - asked)
        return replica.ready()

    began = time.perf_counter()
    replica = Serve(*flags, env=env)
    try:
        replica.logged("listening")
        until(is_ready, _PATIENCE, replica.log)
        seconds = time.perf_counter() - began
        compared = [record["objects"] for record in replica.records() if "objects" in record]
        if compared != [count] or "views-not-compared" in replica.log():
            raise RuntimeError(f"it did not compare {count} objects:\n{replica.log()}")
        return Rollout(seconds, mebibytes(replica.process.pid, "VmHWM"), len(waits), max(waits))
    finally:
        replica.stop()


def measure(counts, environments):
    """By the number of stored objects, in rising order, and by the name of the code's environment."""
    rollouts, stored, releases = {}, 0, itertools.count(1)
    with ControlPlane() as plane, connect(plane) as api, Serve.at_url(plane, _APP) as running:
        flags = [_APP, "--url", f"https://127.0.0.1:{running.port}/convert", "--kubeconfig", plane.kubeconfig]
        for count in counts:
            _store(api, range(stored, count))
            stored = count
            for name, env in environments.items():
                rollouts[count, name] = _start([*flags, "--release", f"{next(releases)}.0.0"], count, env)
    return rollouts
