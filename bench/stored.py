"""A real apiserver with the benchmark's CRD, and many stored objects."""

import json
import time
from base64 import b64encode
from contextlib import contextmanager

import httpx

from bench.objects import GROUP, backup
from bench.servers import HERE
from crdbridge.controlplane.plane import LocalPlane
from tests.support.api import CRDS, connect

NAME = f"backups.{GROUP}"
MERGE = {"Content-Type": "application/merge-patch+json"}
_PUTS_AT_ONCE = 100


def objects_at(version):
    return f"/apis/{GROUP}/{version}/namespaces/default/backups"


@contextmanager
def site():
    with LocalPlane() as plane, connect(plane) as api:
        plane.kubectl("create", "-f", HERE / "apps" / "crd.yaml")
        plane.kubectl("wait", "--for=condition=Established", f"crd/{NAME}")
        yield plane, api


def store(plane, count):
    """At v2, and straight into etcd, since creating 50,000 through the apiserver takes many minutes."""

    def put(number):
        obj = backup(number)
        del obj["metadata"]["resourceVersion"]
        key = f"/registry/{GROUP}/backups/default/backup-{number}"
        texts = {"key": key, "value": json.dumps(obj, separators=(",", ":"))}
        return {"requestPut": {name: b64encode(text.encode()).decode() for name, text in texts.items()}}

    with httpx.Client(base_url=plane.etcd_url, trust_env=False, timeout=60) as etcd:
        for first in range(0, count, _PUTS_AT_ONCE):
            puts = [put(number) for number in range(first, min(count, first + _PUTS_AT_ONCE))]
            etcd.post("/v3/kv/txn", json={"success": puts}).raise_for_status()


def route(api, server, authority):
    """To a webhook, or to none. Any change of `spec.conversion` also empties the kind's cache."""
    conversion = {"strategy": "None", "webhook": None}
    if server:
        config = {
            "url": f"https://127.0.0.1:{server.port}/convert",
            "caBundle": b64encode(authority).decode(),
        }
        webhook = {"clientConfig": config, "conversionReviewVersions": ["v1"]}
        conversion = {"strategy": "Webhook", "webhook": webhook}
    api.patch(f"{CRDS}/{NAME}", json={"spec": {"conversion": conversion}}, headers=MERGE).raise_for_status()
    time.sleep(6)  # The apiserver keeps the old storage running for 5 s.
