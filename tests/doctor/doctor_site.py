"""A CRD to break, and what doctor says of it."""

import json
import os
import subprocess
import sys
import time
from base64 import b64encode
from contextlib import contextmanager

import pytest

from crdbridge.cluster.client import Cluster
from crdbridge.controlplane import tools
from crdbridge.controlplane.processes import free_ports
from crdbridge.doctor.all_checks import examine
from crdbridge.doctor.checked_crd import Shell
from crdbridge_certs.issuing import new_authority
from tests.support.api import CRDS, HOOKS, connect
from tests.support.schemas import INTEGER, STRING, crd, fields, widget
from tests.support.serving import Serve, unique, until, write_app

DAY = 24 * 3600
OLD, NEW = fields(timeout=STRING), fields(seconds=INTEGER)
STEPS = {
    "v2": {"between": ["v1", "v2"], "rules": [{"duration": {"from": "spec.timeout", "to": "spec.seconds"}}]},
    "v3": {"between": ["v2", "v3"], "rules": []},
}


def bundle(days_left=365):
    return b64encode(
        new_authority("test", time.time() - 400 * DAY, (400 + days_left) * DAY).certificate
    ).decode()


def webhook(**config):
    return {"strategy": "Webhook", "webhook": {"clientConfig": config, "conversionReviewVersions": ["v1"]}}


def closed_url():
    return f"https://127.0.0.1:{free_ports(1)[0]}/convert"


class DoctorSite:
    def __init__(self, plane, folder, version=None):
        self.plane, self.folder, self.name, self._version = plane, folder, unique(), version
        self.group = f"{self.name}.io"
        self.crd_name = f"widgets.{self.group}"
        self.path, self.api = f"{CRDS}/{self.crd_name}", connect(plane)
        self.hook_path = f"{HOOKS}/crdbridge.default.{self.name}"
        self.scope, self.replicas = "Namespaced", []
        [self.port] = free_ports(1)
        self.url = f"https://127.0.0.1:{self.port}/convert"

    def close(self):
        for replica in self.replicas:
            replica.kill()
        self.api.delete(self.hook_path)
        if self.api.get(self.path).is_success:
            self.patch({"spec": {"conversion": {"strategy": "None", "webhook": None}}})
            self.api.delete(self.path)
        self.api.close()

    def manifest(self, conversion=None, annotations=None, **versions):
        definition = crd(group=self.group, **versions or {"v1": OLD, "v2": OLD})
        definition["metadata"] |= {"annotations": annotations} if annotations else {}
        definition["spec"] |= {"scope": self.scope} | ({"conversion": conversion} if conversion else {})
        return definition

    def install(self, *args, **options):
        self.api.post(CRDS, json=self.manifest(*args, **options)).raise_for_status()
        self.settled()

    def settled(self):
        until(lambda: len(self.crd().get("status", {}).get("conditions") or ()) > 1 and self._decided())

    def _decided(self):
        return all(each["reason"] != "Installing" for each in self.crd()["status"]["conditions"])

    def crd(self):
        return self.api.get(self.path).json()

    def patch(self, patch, path=None, **query):
        headers = {"Content-Type": "application/merge-patch+json"}
        self.api.patch(path or self.path, json=patch, headers=headers, params=query).raise_for_status()

    def reshape(self, **versions):
        """Returns once the apiserver stores and serves accordingly."""
        definition = self.manifest(**versions)
        self.patch({"spec": {"versions": definition["spec"]["versions"]}})
        # The apiserver rebuilds a kind's storage a moment after the write. Discovery follows the same event.
        wanted = {each["name"] for each in definition["spec"]["versions"] if each["served"]}
        until(
            lambda: {e["version"] for e in self.api.get(f"/apis/{self.group}").json()["versions"]} == wanted
        )

    def objects(self, version, namespace="default"):
        scope = f"/namespaces/{namespace}" if namespace and self.scope == "Namespaced" else ""
        return f"/apis/{self.group}/{version}{scope}/widgets"

    def store(self, version, name, namespace="default", **spec):
        obj = widget(version, spec, self.group, name=name)
        until(lambda: self.api.post(self.objects(version, namespace), json=obj).status_code == 201)

    def launch(self, *flags, port=None, storage=None, versions=("v1", "v2")):
        definition = self.manifest(
            storage=storage, **{name: OLD if name == "v1" else NEW for name in versions}
        )
        steps = [STEPS[name] for name in versions[1:]]
        app = write_app(self.folder / unique(), definition, steps)
        address = [] if "--service" in flags else ["--url", self.url]
        cluster = ["--name", self.name, "--kubeconfig", self.plane.kubeconfig, "--no-migrate"]
        self.replicas.append(Serve(app, *address, *cluster, *flags, port=port or self.port))
        return self.replicas[-1]

    def serve(self, *flags, **options):
        replica = self.launch(*flags, **options).wait_ready()
        until(lambda: "crdbridge/owner" in self.crd()["metadata"].get("annotations", {}))
        return replica

    def wait_for_hook(self):
        until(lambda: self.api.get(self.hook_path).json().get("webhooks"))

    def findings(self, seconds=60, kubeconfig=None, names=None):
        cluster = Cluster(str(kubeconfig or self.plane.kubeconfig))
        found = examine(cluster, names or [self.crd_name], Shell(str(self.plane.kubeconfig)), seconds)
        assert all(each.fix for each in found)
        return found

    def expect(self, *wanted, **options):
        """The warnings and errors by id, once they are exactly these, each given as `severity id`."""
        found = []

        def matches():
            found[:] = [each for each in self.findings(**options) if each.severity != "info"]
            return sorted(f"{each.severity} {each.id}" for each in found) == sorted(wanted)

        until(matches, 15, lambda: "\n".join(map(str, found)))
        self.found = found
        return {each.id: each for each in found}

    def run(self, fix, **env):
        """As a user would: in a shell, with no cluster chosen but by the command itself."""
        path = os.pathsep.join(
            [str(tools.kubernetes(self._version)), os.path.dirname(sys.executable), os.defpath]
        )
        env = os.environ | {"PATH": path, "HOME": str(self.folder)} | env
        done = subprocess.run(["sh", "-c", fix], cwd=self.folder, env=env, capture_output=True, text=True)
        assert done.returncode == 0, f"{fix}\n{done.stdout}{done.stderr}"
        return done.stdout

    def kubectl(self, manifest, *words):
        return self.plane.kubectl(*words, "-f", "-", input=json.dumps(manifest))


@contextmanager
def opened(plane, folder, version=None):
    site = DoctorSite(plane, folder, version)
    try:
        yield site
    finally:
        site.close()


@pytest.fixture(name="site")
def site_fixture(control_plane, tmp_path):
    with opened(control_plane, tmp_path) as site:
        yield site
