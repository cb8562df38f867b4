"""The objects that are converted, as an apiserver would send them."""

import json
import uuid

GROUP = "bench.example.com"
_TIME = "2026-01-02T03:04:05Z"


def backup(number, carried=False, variables=4):
    """At v2, and about 3 KB. Values differ from object to object, so that a cache of them helps little."""
    spec = {
        "schedule": f"{number % 60} {number // 60 % 24} {1 + number // 1440} * *",
        "policy": {"retries": 1 + number % 5},
        "nodeSelector": {"kubernetes.io/os": "linux", "pool": f"storage-{number % 7}"},
        "env": [
            {"name": f"SETTING_{n}", "value": f"value-{number}-{n}-of-the-backup"} for n in range(variables)
        ],
        "jobs": [
            {
                "name": name,
                "image": f"registry.example.com/backup/{name}:1.{number}.0",
                "args": [f"--database=orders-{number}", "--compress=zstd", "--verbose"],
                "timeoutSeconds": 90 + 3 * number + index,
            }
            for index, name in enumerate(("dump", "upload", "verify"))
        ],
    }
    if carried:
        spec |= {"timeZone": f"Zone/{number}", "priority": number, "suspend": bool(number % 2)}
    conditions = [
        {"type": kind, "status": "True", "reason": f"Is{kind}", "lastTransitionTime": _TIME}
        | {"message": f"the last run of backup-{number} went as planned"}
        for kind in ("Ready", "Scheduled")
    ]
    status = {"observedGeneration": 3, "conditions": conditions}
    labels = {f"app.kubernetes.io/{key}": f"{key}-{number}" for key in ("name", "instance", "managed-by")}
    written = {"labels": labels, "annotations": {"example.com/owner": f"team-{number % 9}"}}
    finalizers = {"finalizers": [f"{GROUP}/cleanup"]}
    metadata = {
        "name": f"backup-{number}",
        "namespace": "default",
        "uid": str(uuid.UUID(int=number)),
        "resourceVersion": str(1000 + number),
        "generation": 3,
        "creationTimestamp": _TIME,
        "managedFields": [
            _entry("deployer", "Apply", {"metadata": written, "spec": spec}),
            _entry("backup-operator", "Update", {"metadata": finalizers}),
            _entry("backup-operator", "Update", {"status": status}) | {"subresource": "status"},
            _entry("kubectl-label", "Update", {"metadata": {"labels": labels}}),
        ],
    }
    metadata |= written | finalizers
    return {
        "apiVersion": f"{GROUP}/v2",
        "kind": "Backup",
        "metadata": metadata,
        "spec": spec,
        "status": status,
    }


def _entry(manager, operation, fields):
    entry = {"manager": manager, "operation": operation, "apiVersion": f"{GROUP}/v2", "time": _TIME}
    return entry | {"fieldsType": "FieldsV1", "fieldsV1": _owned(fields)}


def _owned(value):
    return {f"f:{key}": _owned(item) for key, item in value.items()} if isinstance(value, dict) else {}


def review(objects, version):
    request = {"uid": str(uuid.uuid4()), "desiredAPIVersion": f"{GROUP}/{version}", "objects": objects}
    body = {"kind": "ConversionReview", "apiVersion": "apiextensions.k8s.io/v1", "request": request}
    return json.dumps(body, separators=(",", ":"), sort_keys=True).encode()
