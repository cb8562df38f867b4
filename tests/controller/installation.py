"""One installation of `widgets.<group>`, and what its operator can see of it."""

import json
import ssl
from base64 import b64decode, b64encode
from contextlib import closing

import httpx
from prometheus_client.parser import text_string_to_metric_families

from crdbridge.controlplane.processes import free_ports
from crdbridge_certs.inspecting import certificates
from tests.support.api import CRDS, HOOKS, connect
from tests.support.schemas import INTEGER, STRING, crd, fields, widget
from tests.support.serving import Serve, cli, established, review, unique, until, write_app

SPECS = {
    "v1": fields(a=STRING, timeout=STRING),
    "v2": fields(b=STRING, timeout=STRING),
    "v3": fields(b=STRING, seconds=INTEGER),
}
RULES = {
    ("v1", "v2"): [{"move": {"from": "spec.a", "to": "spec.b"}}],
    ("v2", "v3"): [{"duration": {"from": "spec.timeout", "to": "spec.seconds"}}],
}
CORE = "/api/v1/namespaces/default"


def encoded(data):
    return b64encode(data).decode()


def stanza(**client_config):
    webhook = {"clientConfig": client_config, "conversionReviewVersions": ["v1"]}
    return {"strategy": "Webhook", "webhook": webhook}


class Installation:
    """Leaving it also checks that no replica logged a key or a fault of its own."""

    def __init__(self, plane, folder):
        self.plane, self.folder, self.name = plane, folder, unique()
        self.group = f"{self.name}.io"
        self.crd_name = f"widgets.{self.group}"
        self.crd_path, self.secret_path = f"{CRDS}/{self.crd_name}", f"{CORE}/secrets/{self.name}-tls"
        self.hook_path = f"{HOOKS}/crdbridge.default.{self.name}"
        [self.port] = free_ports(1)
        self.url = f"https://127.0.0.1:{self.port}/convert"
        self.api, self._started, self._written = connect(plane), [], {}

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for replica in self._started:
            replica.kill()
        logs = "\n".join(replica.log() for replica in self._started)
        print(logs)
        with closing(self.api):
            self.api.delete(self.hook_path)
            if self.crd():
                # Deleting objects may need the webhook, which has gone.
                self.unhook()
                self.api.delete(self.crd_path)
        assert "PRIVATE KEY" not in logs and "Traceback" not in logs

    def manifest(self, *versions, conversion=None, **metadata):
        definition = crd(group=self.group, **{name: SPECS[name] for name in versions or ("v1", "v2")})
        definition["metadata"] |= metadata
        definition["spec"] |= {"conversion": conversion} if conversion else {}
        return definition

    def app(self, *versions):
        versions = versions or ("v1", "v2")
        steps = [{"between": pair, "rules": rules} for pair, rules in RULES.items() if {*pair} <= {*versions}]
        manifest = self.manifest(*versions)
        # The same files are not written again, since a replica that is starting may be reading them.
        content = json.dumps([manifest, steps])
        if self._written.get(versions, [None])[0] != content:
            self._written[versions] = content, write_app(self.folder / "-".join(versions), manifest, steps)
        return self._written[versions][1]

    def launch(self, *flags, versions=(), port=None, kubeconfig=None):
        address = [] if "--service" in flags else ["--url", self.url]
        cluster = ["--name", self.name, "--kubeconfig", kubeconfig or self.plane.kubeconfig]
        self._started.append(Serve(self.app(*versions), *address, *cluster, *flags, port=port or self.port))
        return self._started[-1]

    def start(self, *flags, **options):
        return self.launch(*flags, **options).wait_ready()

    def wait(self, *flags, versions=()):
        cluster = ["--name", self.name, "--kubeconfig", self.plane.kubeconfig]
        return cli("wait", self.app(*versions), *cluster, *flags)

    def kubectl(self, verb, manifest):
        self.plane.kubectl(verb, "-f", "-", input=json.dumps(manifest))
        established(self.plane, self.crd_name)

    def get(self, path):
        response = self.api.get(path)
        return None if response.status_code == 404 else response.raise_for_status().json()

    def patch(self, path, patch):
        headers = {"Content-Type": "application/merge-patch+json"}
        return self.api.patch(path, content=json.dumps(patch), headers=headers).raise_for_status().json()

    def crd(self):
        return self.get(self.crd_path)

    def annotations(self):
        return self.crd()["metadata"].get("annotations", {})

    def client_config(self):
        return self.crd()["spec"]["conversion"].get("webhook", {}).get("clientConfig", {})

    def bundle(self):
        return set(certificates(b64decode(self.client_config().get("caBundle", ""))))

    def set_bundle(self, pem):
        config = {"clientConfig": {"caBundle": pem and encoded(pem)}}
        return self.patch(self.crd_path, {"spec": {"conversion": {"webhook": config}}})

    def unhook(self):
        self.patch(self.crd_path, {"spec": {"conversion": {"strategy": "None", "webhook": None}}})

    def secret(self):
        data = (self.get(self.secret_path) or {}).get("data", {})
        return {key: b64decode(value) for key, value in data.items()}

    def leases(self):
        path = "/apis/coordination.k8s.io/v1/namespaces/default/leases"
        return self.get(f"{path}?labelSelector=crdbridge/name={self.name}")["items"]

    def events(self):
        return self.get(f"{CORE}/events?fieldSelector=involvedObject.name={self.crd_name}")["items"]

    def objects(self, version):
        return f"/apis/{self.group}/{version}/namespaces/default/widgets"

    def store(self, name="w", **spec):
        obj = widget("v2", spec or {"b": "x"}, self.group, name=name)
        until(lambda: self.api.post(self.objects("v2"), json=obj).status_code == 201)

    def converts(self):
        """Does the apiserver give what `store` stored at the other version?"""
        return self.api.get(f"{self.objects('v1')}/w").json().get("spec") == {"a": "x"}

    def call(self, replica, authorities, host="127.0.0.1"):
        """A review on a new connection, since the apiserver's pooled ones hide an untrusted certificate."""
        trust = ssl.create_default_context(cadata=b"".join(authorities).decode())
        body = review([widget("v2", {"b": "x"}, self.group)], f"{self.group}/v1")
        with httpx.Client(verify=trust, trust_env=False) as client:
            url = f"https://127.0.0.1:{replica.port}/convert"
            response = client.post(url, json=body, extensions={"sni_hostname": host})
        assert response.json()["response"]["convertedObjects"][0]["spec"] == {"a": "x"}
        return response

    def trusts(self, replica, authorities, host="127.0.0.1"):
        try:
            return bool(authorities and self.call(replica, authorities, host))
        except httpx.ConnectError:
            return False

    def expect_hold(self, replica, reason, words):
        """In the metric, the log and an Event."""
        until(lambda: reason in held(replica), explain=replica.log)
        logged = [each for each in replica.records() if each["message"] == "held back"]
        assert any(each["reason"] == reason and words in each["detail"] for each in logged)
        until(
            lambda: any(each["reason"] == "HeldBack" and words in each["message"] for each in self.events())
        )


def held(replica):
    """The reasons that the metric gives."""
    return {
        sample.labels["reason"]
        for family in text_string_to_metric_families(replica.admin("/metrics").text)
        for sample in family.samples
        if sample.name == "crdbridge_held" and sample.value
    }
