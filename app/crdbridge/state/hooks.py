"""An installation's MutatingWebhookConfiguration, which has the entries of its admission hook."""

from crdbridge.cluster import urls
from crdbridge.cluster.client import Cluster
from crdbridge.state.records import OWNER
from crdbridge.state.replicas import LABEL
from crdbridge_converters.values import Object, dig

KIND = "MutatingWebhookConfiguration"
_MANAGED_BY = "app.kubernetes.io/managed-by"

Entries = dict[str, list[Object]]
"""A configuration's `webhooks`, by the name of the CRD that each is for."""


def name_for(namespace: str, name: str) -> str:
    return f"crdbridge.{namespace}.{name}"


def installation_of(configuration: Object) -> tuple[str, str] | None:
    """Its namespace and name."""
    match (
        configuration["metadata"]["name"].split("."),
        str(dig(configuration, "metadata", "annotations", OWNER)).split("/"),
    ):
        case (_, [namespace, name]) | (["crdbridge", namespace, name], _):
            return namespace, name
    return None


def entries_in(configuration: Object | None) -> Entries:
    found: Entries = {}
    for entry in dig(configuration, "webhooks") or ():
        found.setdefault(_crd_of(entry), []).append(entry)
    return found


def _crd_of(entry: Object) -> str:
    for rule in entry.get("rules") or ():
        return f"{rule['resources'][0].partition('/')[0]}.{rule['apiGroups'][0]}"
    return ""


def create(cluster: Cluster, name: str, installation_name: str, metadata: Object) -> None:
    own = {"name": name, "labels": {LABEL: installation_name, _MANAGED_BY: "crdbridge"}}
    body = {"apiVersion": urls.ADMISSION, "kind": KIND, "metadata": own | metadata, "webhooks": []}
    cluster.create_named(urls.mutating_webhooks(name), body)


def write(
    cluster: Cluster, live: Object, entries: Entries, metadata: Object | None = None, **query: str
) -> Object | None:
    """Raises Conflict unless the cluster still has `live`. Returns what it has afterwards.

    With no entry left, it deletes a configuration that it created. The chart's stays, for Helm to delete.
    """
    path = urls.mutating_webhooks(live["metadata"]["name"])
    webhooks = [each for crd in sorted(entries) for each in entries[crd]]
    revision = live["metadata"]["resourceVersion"]
    if not webhooks and dig(live, "metadata", "labels", _MANAGED_BY) == "crdbridge":
        cluster.delete(path, revision)
        return None
    patch = {"metadata": {"resourceVersion": revision} | (metadata or {}), "webhooks": webhooks}
    return cluster.merge(path, patch, **query)
