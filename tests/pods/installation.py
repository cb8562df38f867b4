"""One Helm release of the Widgets' converters, handled as a user would."""

import json
from base64 import b64decode

from tests.pods.programs import PATIENCE
from tests.pods.tutorial import REPOSITORY, TAG
from tests.support.serving import write_app

GROUP = "pods.test"
CRD = f"widgets.{GROUP}"
NAME = "widgets-crdbridge"
_NAMESPACE = "--namespace=operators"


class Installation:
    def __init__(self, node, installed, folder):
        self.node, self._crdbridge, self._folder = node, installed / "crdbridge", folder

    def deploy(self, release, definition, steps, *values, flags=(), **options):
        app, out = write_app(self._folder / release, definition, steps), self._folder / "deploy"
        self.node.run(self._crdbridge, "package", app, "--out", out)
        values = f"release={release}", f"image.repository={REPOSITORY}", f"image.tag={TAG}", *values
        flags = [*flags, *(f"--set={value}" for value in (*values, "migrate.settle=10s"))]
        return self.helm(
            "upgrade", "--install", "--create-namespace", "widgets", out / "chart", *flags, **options
        )

    def helm(self, *args, **options):
        return self.node.run("helm", *args, _NAMESPACE, f"--timeout={PATIENCE // 2}s", **options)

    def status(self):
        return json.loads(self.node.run("helm", "status", "widgets", _NAMESPACE, "--output=json"))

    def kubectl(self, *args, **options):
        return self.node.kubectl(*args, _NAMESPACE, **options)

    def pods(self):
        """The webhook's pods by name, including those that are starting or draining."""
        pods = self.node.get("pods", _NAMESPACE)["items"]
        return {pod["metadata"]["name"]: pod for pod in pods if "job-name" not in pod["metadata"]["labels"]}

    def wait_for_pods(self, release):
        """Until two of that release are ready, and all others are gone."""

        def settled():
            pods = self.pods()
            return len(pods) == 2 and all(_serves(pod, release) for pod in pods.values()) and pods

        return self.node.until(settled)

    def crd(self):
        return self.node.get("crd", CRD)

    def served(self):
        return {version["name"]: version["served"] for version in self.crd()["spec"]["versions"]}

    def ca_bundle(self):
        return b64decode(self.crd()["spec"]["conversion"]["webhook"]["clientConfig"]["caBundle"])

    def ca(self):
        return b64decode(self.node.get("secret", f"{NAME}-tls", _NAMESPACE)["data"]["ca.crt"])


def restarts(pod):
    return pod["status"]["containerStatuses"][0]["restartCount"]


def _serves(pod, release):
    conditions = {each["type"]: each["status"] for each in pod["status"].get("conditions", [])}
    return (
        conditions.get("Ready") == "True"
        and "deletionTimestamp" not in pod["metadata"]
        and f"--release={release}" in pod["spec"]["containers"][0]["args"]
    )
