"""What a client of a real apiserver sees."""

import time
from collections import defaultdict
from statistics import median

from bench.objects import GROUP
from bench.servers import BASELINE
from bench.stored import objects_at, route, site, store
from tests.support.api import apply

NONE = "no conversion"
_CALLS = 50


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


def measure(workshop, rounds, count):
    """Milliseconds, by call and then by converter."""
    runs = defaultdict(lambda: defaultdict(list))
    with site() as (plane, api), workshop.start(BASELINE) as go, workshop.start("rules") as ours:
        route(api, ours, workshop.authority)
        store(plane, count)
        # Each has objects of its own, since one applied at v1 needs a webhook from then on.
        turns = list(enumerate(((BASELINE, go), ("crdbridge", ours), (NONE, None))))
        for _ in range(rounds):
            for index, (name, server) in turns:
                route(api, server, workshop.authority)
                runs[f"cold cache fill of {count:,} objects"][name].append(_cold_fill(api, count))
                for call, function in _calls(api, "v1" if server else "v2").items():
                    runs[call][name].append(_typical(function, index * _CALLS))
            turns.reverse()  # The apiserver and etcd change as they run, which must favour nobody.
    return {call: {name: median(times) for name, times in each.items()} for call, each in runs.items()}
