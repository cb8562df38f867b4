"""A cheap conversion whose result is as much larger as the object asks, for measuring memory."""

from crdbridge import Resource

_SCHEMA = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
_VERSIONS = [
    {"name": name, "served": True, "storage": name == "v1", "schema": _SCHEMA} for name in ("v1", "v2")
]
blobs = Resource.from_crd(
    {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": "blobs.bench.example.com"},
        "spec": {
            "group": "bench.example.com",
            "scope": "Namespaced",
            "names": {"kind": "Blob", "plural": "blobs"},
            "versions": _VERSIONS,
        },
    }
)


@blobs.converter("v2", "v1")
def down(obj):
    obj["spec"]["padding"] = "x" * obj["spec"]["paddingBytes"]


@blobs.converter("v1", "v2")
def up(obj):
    obj["spec"].pop("padding", None)
