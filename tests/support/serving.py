"""`crdbridge serve` as a real process."""

import json
import tempfile
import time
import uuid
from pathlib import Path

import httpx

from crdbridge.controlplane.processes import free_ports
from crdbridge_certs.issuing import new_authority, new_leaf
from tests.support import forked

EXAMPLE = Path(__file__).resolve().parents[2] / "examples" / "crontab"


def until(condition, seconds=30, explain=lambda: ""):
    """The condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still false after {seconds} s\n{explain()}"
        time.sleep(0.05)
    return value


def unique(prefix="t"):
    return f"{prefix}{uuid.uuid4().hex[:8]}"


def review(objects, desired, version="v1"):
    request = {"uid": "u-1", "desiredAPIVersion": desired, "objects": objects}
    return {"apiVersion": f"apiextensions.k8s.io/{version}", "kind": "ConversionReview", "request": request}


def write_certificate(folder, host="127.0.0.1"):
    """Writes ca.crt, tls.crt and tls.key, and gives the flags that serve them."""
    authority = new_authority("test", time.time(), 3600)
    leaf = new_leaf(authority, [host], time.time(), 3600)
    for name, pem in (
        ("ca.crt", authority.certificate),
        ("tls.crt", leaf.certificate),
        ("tls.key", leaf.key),
    ):
        (folder / name).write_bytes(pem)
    return ["--tls-cert", folder / "tls.crt", "--tls-key", folder / "tls.key"]


def cli(*args, **options):
    return forked.run(args, **options)


class Serve:
    """`{port}` in an argument stands for the replica's own port."""

    def __init__(self, *args, port=None, env=None):
        free, self.admin_port = free_ports(2)
        self.port = port or free
        self._log = tempfile.NamedTemporaryFile()  # noqa: SIM115
        flags = ["--port", self.port, "--admin-port", self.admin_port, "--drain", "0s", *args]
        flags = [str(flag).replace("{port}", str(self.port)) for flag in flags]
        self.process = forked.start(["serve", *flags], self._log.name, self._log.name, env=env)
        self._admin = httpx.Client(
            base_url=f"http://127.0.0.1:{self.admin_port}", verify=False, trust_env=False
        )

    @classmethod
    def at_url(cls, plane, *args, **options):
        """A lone replica that the apiserver calls directly."""
        return cls(
            "--url", "https://127.0.0.1:{port}/convert", "--kubeconfig", plane.kubeconfig, *args, **options
        )

    def __enter__(self):
        try:
            return self.wait_ready()
        except BaseException:
            self.kill()
            raise

    def __exit__(self, *_):
        self.stop()

    def admin(self, path):
        return self._admin.get(path)

    def ready(self):
        try:
            return self.admin("/readyz").status_code == 200
        except httpx.TransportError:
            return False

    def wait_ready(self):
        until(lambda: self.process.poll() is not None or self.ready(), 60, self.log)
        assert self.process.poll() is None, self.log()
        return self

    def log(self):
        return Path(self._log.name).read_text()

    def records(self):
        return [json.loads(line) for line in self.log().splitlines()]

    def logged(self, text, seconds=30):
        return until(lambda: text in self.log(), seconds, self.log)

    def stop(self):
        self.process.terminate()
        try:
            return self.process.wait(30)
        finally:
            self.kill()

    def kill(self):
        self.process.kill()
        self.process.wait()


def established(plane, name):
    until(lambda: "True" in plane.kubectl("get", "crd", name, "-o", _ESTABLISHED, check=False))


def uninstall(plane, name):
    """Once the replicas have stopped. The webhook goes first, since deleting objects would wait for it."""
    owner = plane.kubectl("get", "crd", name, "-o=jsonpath={.metadata.annotations.crdbridge/owner}")
    if owner:
        hook = f"crdbridge.{owner.replace('/', '.')}"
        plane.kubectl("delete", "mutatingwebhookconfiguration", hook, "--ignore-not-found")
    unhook = json.dumps({"spec": {"conversion": {"strategy": "None", "webhook": None}}})
    plane.kubectl("patch", "crd", name, "--type=merge", "-p", unhook)
    plane.kubectl("delete", "crd", name, "--timeout=60s")


_ESTABLISHED = 'jsonpath={.status.conditions[?(@.type=="Established")].status}'


def write_app(folder, definition, steps):
    """A rules file and its CRD."""
    folder.mkdir(parents=True, exist_ok=True)
    name = definition["metadata"]["name"]
    (folder / f"{name}.json").write_text(json.dumps(definition))
    (folder / f"{name}.yaml").write_text(json.dumps({"crd": f"{name}.json", "steps": steps}))
    return folder
