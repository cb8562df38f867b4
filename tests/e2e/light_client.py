"""One connection to a local control plane, for tests in which httpx would take a good share of the CPU."""

import json
import ssl
from base64 import b64decode
from http.client import HTTPSConnection
from urllib.parse import urlencode, urlsplit

import httpx


class LightClient:
    """The part of `httpx.Client` that a history needs. It is for one thread."""

    def __init__(self, plane):
        config = json.loads(plane.kubeconfig.read_text())
        cluster, user = config["clusters"][0]["cluster"], config["users"][0]["user"]
        context = ssl.create_default_context(cadata=b64decode(cluster["certificate-authority-data"]).decode())
        self._connection = HTTPSConnection(urlsplit(cluster["server"]).netloc, timeout=40, context=context)
        self._headers = {"Authorization": f"Bearer {user['token']}"}

    def request(self, method, path, content="", headers=None, params=None):
        target = f"{path}?{urlencode(params or {})}"
        self._connection.request(method, target, content.encode(), self._headers | (headers or {}))
        response = self._connection.getresponse()
        return httpx.Response(response.status, content=response.read())

    def close(self):
        self._connection.close()
