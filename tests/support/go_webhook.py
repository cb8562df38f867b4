"""A conversion webhook for Widgets that behaves as one built on Go's structs and Cluster API's helpers."""

import json
from contextlib import contextmanager

from tests.controller.installation import encoded, stanza
from tests.support.any_webhook import reviewing, serving
from tests.support.schemas import BOOLEAN, INTEGER, STRING, fields

DATA = "cluster.x-k8s.io/conversion-data"
V1 = fields(cron=STRING, retries=INTEGER, paused=BOOLEAN)
V2 = fields(schedule=STRING, retries=INTEGER, paused=BOOLEAN, tier=STRING)


def _spec(retries, **omitted_if_empty):
    """`retries` has no `omitempty`, so it is always written."""
    return {"retries": retries or 0} | {name: value for name, value in omitted_if_empty.items() if value}


def convert(obj, version):
    spec, annotations = obj.get("spec") or {}, obj.setdefault("metadata", {}).setdefault("annotations", {})
    shared = {"retries": spec.get("retries"), "paused": spec.get("paused")}
    if version == "v1":
        annotations[DATA] = json.dumps({"spec": spec})
        converted = _spec(**shared, cron=spec.get("schedule"))
    else:
        restored = json.loads(annotations.pop(DATA, "{}")).get("spec", {})
        converted = _spec(**shared, schedule=spec.get("cron"), tier=restored.get("tier"))
    if not annotations:
        del obj["metadata"]["annotations"]
    return obj | {"spec": converted}


@contextmanager
def go_webhook(folder):
    """Gives the `spec.conversion` that names it."""
    with serving(reviewing(convert), folder) as url:
        yield stanza(url=url, caBundle=encoded((folder / "ca.crt").read_bytes()))
