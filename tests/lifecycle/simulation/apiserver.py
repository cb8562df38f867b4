"""One CRD and its objects, in memory."""

from functools import cache
from itertools import count

from crdbridge.cluster.api_errors import ConversionFailed
from crdbridge_converters.crd import Crd
from crdbridge_converters.pipeline import Pipeline
from crdbridge_converters.schema.pruning import prune
from crdbridge_converters.values import clone
from tests.lifecycle.simulation.releases import Image

_ENTRY = {"manager": "client", "operation": "Update", "fieldsV1": {"f:spec": {"f:size": {}}}}
ESTABLISHED = [{"type": "Established", "status": "True"}]


def version_of(obj):
    return obj["apiVersion"].rpartition("/")[2]


def managed_at(obj):
    return {version_of(entry) for entry in obj["metadata"].get("managedFields", ())}


def with_managers(obj, versions):
    entries = [_ENTRY | {"apiVersion": f"test.io/{name}"} for name in sorted(versions)]
    return obj | {"metadata": obj["metadata"] | {"managedFields": entries}}


@cache
def _pipeline(registry, live_versions, storage):
    return Pipeline(registry, Image(0, live_versions, storage).registry.crd)


class Apiserver:
    def __init__(self, endpoints):
        """`endpoints` gives the images of the replicas that take requests."""
        self._endpoints = endpoints
        self.crd = None
        self.etcd, self._revisions = {}, count()

    def write_crd(self, raw):
        before, written = self.crd, Crd(raw)
        stored = list(dict.fromkeys([*raw.get("status", {}).get("storedVersions", ()), written.storage]))
        revision = int(before.revision) + 1 if before else 1
        generation = before.raw["metadata"]["generation"] + (before.spec != raw["spec"]) if before else 1
        metadata = raw["metadata"] | {"uid": "1", "resourceVersion": str(revision), "generation": generation}
        status = {"conditions": ESTABLISHED, "storedVersions": stored}
        self.crd = Crd(raw | {"metadata": metadata, "status": status})

    def store(self, obj):
        metadata = obj["metadata"] | {"uid": "1", "resourceVersion": str(next(self._revisions))}
        self.etcd[metadata["name"]] = obj | {"metadata": metadata}

    def versions_named(self):
        """By what is really in etcd, whatever the CRD records."""
        return {name for obj in self.etcd.values() for name in (version_of(obj), *managed_at(obj))}

    def converted(self, obj, version):
        """Any replica may get the request, so it fails unless all of them can answer."""
        obj, crd = clone(obj), self.crd
        if version_of(obj) == version:
            return obj
        if not crd.has_webhook:
            obj["apiVersion"] = f"{crd.group}/{version}"
            list(prune(crd.versions[version].schema, obj))
            return obj
        images = self._endpoints()
        if not images or any({version_of(obj), version} - set(image.versions) for image in images):
            raise ConversionFailed(500, {"message": "conversion webhook failed"})
        return _pipeline(images[0].registry, tuple(crd.versions), crd.storage).convert(obj, version)

    def read(self, path, limit=None):
        version, _plural, *name = path.split("/")[3:]
        if version not in self.crd.served:
            return None
        if name:
            return self.converted(self.etcd[name[0]], version)
        return {"items": [self.converted(obj, version) for obj in self.etcd.values()][:limit]}
