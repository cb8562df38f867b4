"""Carrying out the actions that write a CRD."""

from crdbridge.cluster import urls
from crdbridge.cluster.client import Cluster
from crdbridge.lifecycle.actions import Patch, Replace
from crdbridge_converters.values import Object


def write(cluster: Cluster, action: Replace | Patch, **query: str) -> Object:
    """Raises Conflict if the CRD is no longer the one that was planned on."""
    if isinstance(action, Patch):
        metadata = action.patch.get("metadata", {}) | {"resourceVersion": action.crd.revision}
        return cluster.merge(urls.crds(action.crd.name), action.patch | {"metadata": metadata}, **query)
    body = action.body
    path = urls.crds(body["metadata"]["name"], body["apiVersion"])
    if "resourceVersion" in body["metadata"]:
        return cluster.replace(path, body, **query)
    if action.creates_by_name:
        return cluster.create_named(path, body, **query)
    return cluster.create(urls.crds(None, body["apiVersion"]), body, **query)
