"""Where things are in the Kubernetes API. Names are quoted, so none can reach another path."""

from urllib.parse import quote

from crdbridge_converters.crd import V1, Crd
from crdbridge_converters.values import Object, dig

ADMISSION = "admissionregistration.k8s.io/v1"


def _join(*parts: str | None) -> str:
    return "".join(f"/{quote(part, safe='').replace('..', '%2E%2E')}" for part in parts if part)


def crds(name: str | None = None, api_version: str = V1) -> str:
    return f"/apis/{api_version}/customresourcedefinitions{_join(name)}"


def xrd(api_version: str, name: str) -> str:
    return f"/apis{_join(*api_version.split('/'), 'compositeresourcedefinitions', name)}"


def mutating_webhooks(name: str | None = None) -> str:
    return f"/apis/{ADMISSION}/mutatingwebhookconfigurations{_join(name)}"


def namespace(name: str) -> str:
    return f"/api/v1{_join('namespaces', name)}"


def core(plural: str, namespace: str, name: str | None = None) -> str:
    return f"/api/v1{_join('namespaces', namespace, plural, name)}"


def grouped(api_version: str, plural: str, namespace: str, name: str | None = None) -> str:
    return f"/apis/{api_version}{_join('namespaces', namespace, plural, name)}"


def leases(namespace: str, name: str | None = None) -> str:
    return grouped("coordination.k8s.io/v1", "leases", namespace, name)


def objects(crd: Crd, version: str, namespace: str | None = None) -> str:
    """Of every namespace, unless one is given."""
    return f"/apis{_join(crd.group, version, namespace and 'namespaces', namespace, crd.plural)}"


def one_object(crd: Crd, version: str, obj: Object) -> str:
    return member(objects(crd, version), obj)


def member(collection: str, obj: Object) -> str:
    """Of an object in the collection of every namespace."""
    root, _, plural = collection.rpartition("/")
    namespace = dig(obj, "metadata", "namespace")
    return root + _join(namespace and "namespaces", namespace, plural, obj["metadata"]["name"])
