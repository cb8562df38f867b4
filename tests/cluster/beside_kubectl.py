"""Using one kubeconfig three ways: with kubectl, for a request, and for a watch."""

import asyncio
import json
import os
import subprocess
from base64 import b64encode
from contextlib import aclosing

import pytest

from crdbridge.cluster.client import Cluster
from crdbridge.cluster.mirror import Collection
from crdbridge.controlplane.tools import kubernetes
from crdbridge_converters.errors import CrdbridgeError
from tests.cluster.stand_ins import ROOT

PATH = "/api/v1/things"


def encoded(data):
    return b64encode(data).decode()


def request(cluster=None):
    (cluster or Cluster()).request("GET", PATH, retries=0)


def watch(cluster=None):
    async def follow():
        async with aclosing(Collection(cluster or Cluster(), PATH, {})) as collection:
            assert [event async for event, _ in collection.watch("1")] == ["ADDED"]

    asyncio.run(follow())


class Clients:
    """KUBECONFIG names `file`, which is not in the working directory."""

    def __init__(self, apiserver, folder):
        self.apiserver, self.folder, self.file = apiserver, folder, folder / "config"

    def config(self, cluster=None, user=None):
        """A cluster's field that is None is left out."""
        usual = {
            "server": f"https://127.0.0.1:{self.apiserver.port}",
            "certificate-authority-data": encoded(ROOT.certificate),
        }
        cluster = {name: value for name, value in (usual | (cluster or {})).items() if value is not None}
        return {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "here",
            "contexts": [{"name": "here", "context": {"cluster": "there", "user": "me"}}],
            "clusters": [{"name": "there", "cluster": cluster}],
            "users": [{"name": "me", "user": user or {"token": "secret"}}],
        }

    def write(self, cluster=None, user=None):
        self.file.write_text(json.dumps(self.config(cluster, user)))

    def kubectl(self, *args):
        return subprocess.run(
            [kubernetes() / "kubectl", *(args or ("get", "--raw", PATH))],
            env=os.environ | {"KUBERC": "off"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=60,
        )

    def visit(self):
        """How the apiserver saw all three, which must be alike."""
        self.apiserver.seen.clear()
        result = self.kubectl()
        assert result.returncode == 0, result.stderr
        request()
        watch()
        by_kubectl, by_request, by_watch = self.apiserver.seen
        assert by_kubectl == by_request == by_watch
        return by_kubectl

    def refusal(self, match):
        """All three must fail. Gives what kubectl said, and what we said."""
        result, ours = self.kubectl(), ""
        assert result.returncode != 0
        for call in (request, watch):
            with pytest.raises(CrdbridgeError, match=match) as caught:
                call()
            ours += f"{caught.value}\n"
        return result.stderr, ours
