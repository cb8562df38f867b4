"""`migrate`, beside plain concurrent patches of the same objects."""

import os
import subprocess
import sys
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from statistics import median
from typing import NamedTuple

from bench.servers import HERE, cpu_seconds
from bench.stored import MERGE, NAME, objects_at, route, site, store
from crdbridge.lifecycle.rewriting.all_objects import AT_ONCE
from tests.support.api import CRDS

PLAIN = "plain patches"
"""They store what `migrate --app` does, but are made beforehand, and nothing is listed or checked."""


class Run(NamedTuple):
    objects_a_second: float
    client_milliseconds: float
    """Of CPU, for each object."""
    apiserver_milliseconds: float
    """With the work that it does after the last write."""


def _patch_all(body, plane, api, count):
    def patch(number):
        api.patch(f"{objects_at('v1')}/backup-{number}", json=body, headers=MERGE).raise_for_status()

    with ThreadPoolExecutor(AT_ONCE) as pool:
        list(pool.map(patch, range(count)))


def _migrate(*flags):
    def run(plane, api, count):
        command = [sys.executable, "-m", "crdbridge", "migrate", NAME, "--kubeconfig", plane.kubeconfig]
        subprocess.run(
            [*command, "--settle", "0s", "--rate", "10000", *flags], check=True, capture_output=True
        )

    return run


def _wait_until_idle(webhook):
    """The apiserver converts each write for its cache of v2 too, and falls behind with that."""
    before = -1
    while (now := webhook.cpu_seconds()) - before > 0.005:
        before = now
        time.sleep(0.5)


def ways(plane, api):
    """Every object has the same managedFields, so one migrated object shows what to patch all with."""
    with_app = _migrate("--app", HERE / "apps" / "rules.yaml")
    _unmigrate(plane, api, 1)
    with_app(plane, api, 1)
    entries = api.get(f"{objects_at('v1')}/backup-0").json()["metadata"]["managedFields"]
    return {
        PLAIN: partial(_patch_all, {"metadata": {"managedFields": entries}}),
        "`migrate`": _migrate(),
        "`migrate --app`": with_app,
    }


def _store_at_v1(api):
    """And stop serving v2, as the second release of an upgrade does."""
    changes = [(0, "storage", True), (1, "storage", False), (1, "served", False)]
    patch = [
        {"op": "add", "path": f"/spec/versions/{at}/{key}", "value": value} for at, key, value in changes
    ]
    headers = {"Content-Type": "application/json-patch+json"}
    api.patch(f"{CRDS}/{NAME}", json=patch, headers=headers).raise_for_status()


def _unmigrate(plane, api, count):
    store(plane, count)
    status = {"status": {"storedVersions": ["v2", "v1"]}}
    api.patch(f"{CRDS}/{NAME}/status", json=status, headers=MERGE).raise_for_status()
    cleared = {"metadata": {"annotations": {"crdbridge/cleaned": None}}}
    api.patch(f"{CRDS}/{NAME}", json=cleared, headers=MERGE).raise_for_status()
    # A list waits until the cache has caught up.
    while not api.get(objects_at("v1"), params={"labelSelector": "none"}, timeout=300).is_success:
        time.sleep(0.2)


def _client_cpu_seconds():
    """Of this process, and of the commands that it has run."""
    return sum(os.times()[:4])


def _timed(way, plane, api, count, webhook):
    apiserver_cpu_seconds = partial(cpu_seconds, plane._apiserver.pid)
    _wait_until_idle(webhook)
    began, client, apiserver = time.perf_counter(), _client_cpu_seconds(), apiserver_cpu_seconds()
    way(plane, api, count)
    seconds, client = time.perf_counter() - began, _client_cpu_seconds() - client
    _wait_until_idle(webhook)
    return Run(count / seconds, client / count * 1000, (apiserver_cpu_seconds() - apiserver) / count * 1000)


def measure(workshop, rounds, count):
    """By way, a Run of the medians."""
    runs = defaultdict(list)
    with site() as (plane, api), workshop.start("rules") as webhook:
        _store_at_v1(api)
        route(api, webhook, workshop.authority)
        every_way = ways(plane, api)
        for _ in range(rounds):
            for name, way in every_way.items():
                _unmigrate(plane, api, count)
                runs[name].append(_timed(way, plane, api, count, webhook))
                stored = plane.etcdctl("get", "--prefix", f"/registry/{NAME.partition('.')[2]}/")
                if stored.count('"cronSpec":"') != count:
                    raise RuntimeError(f"{name} did not store every object at v1")
    return {name: Run(*map(median, zip(*each, strict=True))) for name, each in runs.items()}
