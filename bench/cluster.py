"""What a client of a real apiserver sees."""

import time
from collections import defaultdict
from statistics import median

from bench.objects import GROUP
from bench.servers import BASELINE
from bench.stored import objects_at, route, site, store
from tests.support.api import apply

NONE = "no conversion"
CONVERTERS = (NONE, BASELINE, "crdbridge")
_CALLS = 100


def _cold_fill(api, count):
    """The apiserver answers a list with a selector by 429 until its cache has every object."""
    query = {"resourceVersion": "0", "labelSelector": f"app.kubernetes.io/name=name-{count - 1}"}
    began = time.perf_counter()
    for version in ("v1", "v2"):
        while (reply := api.get(objects_at(version), params=query, timeout=900)).status_code == 429:
            time.sleep(0.2)
        if len(reply.raise_for_status().json()["items"]) != 1:
            raise RuntimeError("the cache lacks the last object")
    return (time.perf_counter() - began) * 1000


def _typical(call, first):
    times = []
    for number in range(first, first + _CALLS):
        began = time.perf_counter()
        call(f"backup-{number}").raise_for_status()
        times.append(time.perf_counter() - began)
    return median(times) * 1000


def _calls(api, version):
    def change(name):
        spec = {"nodeSelector": {"turn": str(time.time_ns())}}
        obj = {"apiVersion": f"{GROUP}/{version}", "kind": "Backup", "metadata": {"name": name}, "spec": spec}
        return apply(api, f"{objects_at(version)}/{name}", obj, "bench")

    return {"get": lambda name: api.get(f"{objects_at(version)}/{name}"), "server-side apply": change}


def _turns(workshop, rounds, count):
    """A client and the name of its converter, for each turn. The caches are being filled anew."""
    with site() as (plane, api), workshop.start(BASELINE) as go, workshop.start("rules") as ours:
        route(api, ours, workshop.authority)
        store(plane, count)
        turns = list(zip(CONVERTERS, (None, go, ours), strict=True))
        for _ in range(rounds):
            turns.reverse()  # The apiserver and etcd change as they run, which must favour nobody.
            for name, server in turns:
                route(api, server, workshop.authority)
                yield api, name


def measure_calls(workshop, rounds):
    """Milliseconds, by call and then by converter.

    Few objects are stored, since times vary widely just after a large fill.
    """
    runs, count = defaultdict(lambda: defaultdict(list)), len(CONVERTERS) * _CALLS
    for api, name in _turns(workshop, rounds, count):
        _cold_fill(api, count)
        for call, function in _calls(api, "v2" if name == NONE else "v1").items():
            # Each has objects of its own, since one applied at v1 needs a webhook from then on.
            runs[call][name].append(_typical(function, CONVERTERS.index(name) * _CALLS))
    return {call: _medians(each) for call, each in runs.items()}


def measure_cold_fill(workshop, rounds, count):
    """Milliseconds, by converter."""
    runs = defaultdict(list)
    for api, name in _turns(workshop, rounds, count):
        runs[name].append(_cold_fill(api, count))
    return _medians(runs)


def _medians(runs):
    return {name: median(times) for name, times in runs.items()}
