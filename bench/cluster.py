"""What a client of a real apiserver sees."""

import time
from base64 import b64encode
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from statistics import median

from bench.objects import GROUP, backup
from bench.servers import BASELINE, HERE
from crdbridge.testing import ControlPlane
from tests.support.api import CRDS, apply, connect

NONE = "no conversion"
_NAME = f"backups.{GROUP}"
_CALLS = 50


def objects_at(version):
    return f"/apis/{GROUP}/{version}/namespaces/default/backups"


def create(api, number):
    obj = backup(number)
    obj["metadata"] = {key: obj["metadata"][key] for key in ("name", "labels", "annotations")}
    apply(api, f"{objects_at('v2')}/backup-{number}", obj, "deployer").raise_for_status()


def _route(api, server, authority):
    """Any change of the stanza also empties the kind's cache."""
    conversion = {"strategy": "None", "webhook": None}
    if server:
        config = {
            "url": f"https://127.0.0.1:{server.port}/convert",
            "caBundle": b64encode(authority).decode(),
        }
        webhook = {"clientConfig": config, "conversionReviewVersions": ["v1"]}
        conversion = {"strategy": "Webhook", "webhook": webhook}
    headers = {"Content-Type": "application/merge-patch+json"}
    api.patch(
        f"{CRDS}/{_NAME}", json={"spec": {"conversion": conversion}}, headers=headers
    ).raise_for_status()
    time.sleep(6)  # The apiserver keeps the old storage running for 5 s.


def _cold_list(api, version, count):
    began = time.perf_counter()
    while (reply := api.get(objects_at(version), timeout=300)).status_code == 429:
        time.sleep(0.05)
    elapsed = time.perf_counter() - began
    if len(reply.raise_for_status().json()["items"]) != count:
        raise RuntimeError("the list is not whole")
    return elapsed * 1000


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
    with (
        ControlPlane() as plane,
        connect(plane) as api,
        workshop.start(BASELINE) as go,
        workshop.start("rules") as ours,
    ):
        plane.kubectl("create", "-f", HERE / "apps" / "crd.yaml")
        plane.kubectl("wait", "--for=condition=Established", f"crd/{_NAME}")
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda number: create(api, number), range(count)))
        for _ in range(rounds):
            # Each has objects of its own, since one applied at v1 needs a webhook from then on.
            for index, (name, server) in enumerate(((BASELINE, go), ("crdbridge", ours), (NONE, None))):
                _route(api, server, workshop.authority)
                version = "v1" if server else "v2"
                runs[f"cold list of {count:,} objects"][name].append(_cold_list(api, version, count))
                for call, function in _calls(api, version).items():
                    runs[call][name].append(_typical(function, index * _CALLS))
    return {call: {name: median(times) for name, times in each.items()} for call, each in runs.items()}
