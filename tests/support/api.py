"""A client of a local control plane that retries nothing and shares no code with crdbridge's."""

import json
import ssl
from base64 import b64decode

import httpx

CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
HOOKS = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations"


def connect(plane):
    config = json.loads(plane.kubeconfig.read_text())
    cluster, user = config["clusters"][0]["cluster"], config["users"][0]["user"]
    return httpx.Client(
        base_url=cluster["server"],
        verify=ssl.create_default_context(cadata=b64decode(cluster["certificate-authority-data"]).decode()),
        headers={"Authorization": f"Bearer {user['token']}"},
        timeout=40,
        trust_env=False,
    )


def apply(api, path, obj, manager, **query):
    headers = {"Content-Type": "application/apply-patch+yaml"}
    return api.patch(
        path, content=json.dumps(obj), headers=headers, params={"fieldManager": manager, **query}
    )
