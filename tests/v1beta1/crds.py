"""Legacy CRDs, and installing them beside what they become."""

import json

from tests.support.api import connect
from tests.support.serving import unique, until

V1BETA1 = "apiextensions.k8s.io/v1beta1"


def legacy(schema=None, group=None, **spec):
    group = group or f"{unique()}.io"
    spec = {"group": group, "names": {"kind": "Widget", "plural": "widgets"}, "version": "v1"} | spec
    spec |= {"validation": {"openAPIV3Schema": schema}} if schema is not None else {}
    metadata = {"name": f"widgets.{group}"}
    return {"apiVersion": V1BETA1, "kind": "CustomResourceDefinition", "metadata": metadata, "spec": spec}


def saved(path, *documents):
    path.write_text("\n---\n".join(map(json.dumps, documents)))
    return path


class Installed:
    def __init__(self, plane, definition):
        self.api, self.spec = connect(plane), definition["spec"]
        crds = f"/apis/{definition['apiVersion']}/customresourcedefinitions"
        reply = self.api.post(crds, json=definition, params={"fieldValidation": "Strict"})
        assert reply.is_success, reply.json()["message"]
        self._path, live = f"{crds}/{definition['metadata']['name']}", reply.json()["spec"]
        self._scope = "/namespaces/default" * (live["scope"] == "Namespaced")
        self.version = next(each["name"] for each in live["versions"] if each["served"])

    def __enter__(self):
        until(lambda: self.api.get(self.objects(self.version)).is_success)
        return self

    def __exit__(self, *_):
        self.api.delete(self._path)
        until(lambda: self.api.get(self._path).status_code == 404)
        self.api.close()

    def objects(self, version):
        return f"/apis/{self.spec['group']}/{version}{self._scope}/{self.spec['names']['plural']}"

    def admitted(self, obj):
        """What would be stored, or None if it is refused."""
        reply = self.api.post(
            self.objects(obj["apiVersion"].split("/")[1]), json=obj, params={"dryRun": "All"}
        )
        assert reply.status_code in (201, 400, 422), reply.text
        return (
            {key: value for key, value in reply.json().items() if key != "metadata"}
            if reply.is_success
            else None
        )
