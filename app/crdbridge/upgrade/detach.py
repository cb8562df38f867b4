"""Taking the webhook out of a CRD."""

from typing import Any

from crdbridge.cluster import urls
from crdbridge.cluster.api_errors import ApiError
from crdbridge.cluster.client import Cluster
from crdbridge.upgrade import records
from crdbridge.upgrade.live import read_crd, stored_objects
from crdbridge.upgrade.migration.repair import entries_of, version_in
from crdbridge.upgrade.stanza import INJECTORS
from crdbridge_converters.crd import Crd
from crdbridge_converters.errors import CrdbridgeError
from crdbridge_converters.values import canonical

_PROSE = ("description", "title", "example", "externalDocs")


def detach(cluster: Cluster, name: str) -> None:
    while True:
        live = read_crd(cluster, name)
        if live.has_webhook:
            _refuse_if_needed(cluster, live)
        annotations = dict.fromkeys((records.OWNER, *INJECTORS)) | {records.DETACHED: "true"}
        patch = {
            "metadata": {"resourceVersion": live.revision, "annotations": annotations},
            "spec": {"conversion": {"strategy": "None", "webhook": None}},
        }
        try:
            cluster.merge(urls.crds(name), patch)
        except ApiError as error:
            if error.code != 409:
                raise
        else:
            return


def _refuse_if_needed(cluster: Cluster, live: Crd) -> None:
    shapes = {name: canonical(_shape(version.schema.raw)) for name, version in live.versions.items()}
    differing = [name for name, shape in shapes.items() if shape != shapes[live.storage]]
    uses = dict.fromkeys(live.stored_versions, "stored") | dict.fromkeys(live.served, "served")
    if set(differing) - uses.keys():
        named = {version_in(entry) for obj in stored_objects(cluster, live) for entry in entries_of(obj)}
        uses = dict.fromkeys(named, "named in managedFields") | uses
    if needed := [name for name in differing if name in uses]:
        reasons = ", and ".join(f"{name} is {uses[name]}" for name in needed)
        commands = " && ".join(f"crdbridge retire {live.name} {name}" for name in needed)
        raise CrdbridgeError(
            f"{live.name} still needs its webhook: {reasons}, with another schema than the storage version "
            f"{live.storage}. First run: {commands}"
        )


def _shape(schema: Any) -> Any:
    if not isinstance(schema, dict):
        return schema
    shape = {key: value for key, value in schema.items() if key not in _PROSE}
    for key in shape.keys() & {"items", "additionalProperties"}:
        shape[key] = _shape(shape[key])
    return shape | {
        "properties": {name: _shape(child) for name, child in shape.get("properties", {}).items()}
    }
