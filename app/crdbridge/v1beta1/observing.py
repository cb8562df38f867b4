"""Gathering what real objects hold, from files and from a cluster."""

from crdbridge.cluster.client import Cluster
from crdbridge.documents.crd_objects import objects_by_crd
from crdbridge.documents.reading import read_objects
from crdbridge.state.live_crds import read_crd, stored_objects
from crdbridge.v1beta1.observed_fields import ObservedField
from crdbridge_converters.crd import Crd


def observe(crds: list[Crd], files: list[str], cluster: Cluster | None) -> dict[str, ObservedField]:
    """By the name of each CRD."""
    observed = {crd.name: ObservedField() for crd in crds}
    given = objects_by_crd(files, read_objects(files), ((crd, crd.versions) for crd in crds))
    for name, objects in given.items():
        for obj in objects:
            observed[name].add(obj)
    if cluster:
        for name in observed:
            for obj in stored_objects(cluster, read_crd(cluster, name)):
                observed[name].add(obj)
    return observed
