"""Reading the samples, and the calls that both their writer and the tests make."""

import json
import ssl
from pathlib import Path

import httpx
import yaml

from tests.support.api import CRDS
from tests.support.serving import cli, review

SAMPLES = Path(__file__).with_name("samples")
APPS = SAMPLES / "apps"

NAME = "released"
CRD_NAME = "sprockets.released.test"
CRD = f"{CRDS}/{CRD_NAME}"
SECRETS = "/api/v1/namespaces/default/secrets"
SECRET = f"{SECRETS}/{NAME}-tls"
LEASES = "/apis/coordination.k8s.io/v1/namespaces/default/leases"
SPROCKETS = "/apis/released.test/{version}/namespaces/default/sprockets"
SPROCKET_AT_V2 = {"timeout": "90s", "note": "only v2 has this"}

# The CA is first due for rotation after 133 years, and a Lease outlasts a test with no renewal.
LIFETIMES = ["--ca-lifetime", "73000d", "--lease-duration", "10m"]


def sample(name):
    return json.loads((SAMPLES / f"{name}.json").read_text())


def run_convert(app, objects, version, **options):
    listed = json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})
    return cli("convert", APPS / app, "-", "--to", version, "-o", "json", input=listed, **options)


def convert(app, objects, version, **options):
    done = run_convert(app, objects, version, **options)
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


def last_build_inputs():
    """The app, the object and the version that it went to, by its name in last-conversions.json."""

    def with_jobs(count, note):
        jobs = [{"name": f"job-{n}", "timeout": "90s", "note": note} for n in range(count)]
        return lists | {"spec": {"jobs": jobs}}

    rules, lists, newer, functions, _ = yaml.safe_load((APPS / "objects.yaml").read_text())
    crowded = {"name": "crowded", "annotations": {"example.com/notes": "x" * 240_000}}
    return {
        "rules up": ("widgets.yaml", rules, "v2"),
        "lists": ("widgets.yaml", lists, "v2"),
        "rules down": ("widgets.yaml", newer, "v1"),
        "functions, two steps": ("gadgets.py", functions, "v3"),
        "table with markers": ("widgets.yaml", with_jobs(100, "n" * 2400), "v2"),
        "table without markers": ("widgets.yaml", with_jobs(100, "n" * 2400) | {"metadata": crowded}, "v2"),
    }


def installation(plane, app, release, name=NAME):
    """The arguments that `serve` and `wait` share."""
    app = APPS / f"sprockets-{app}.yaml"
    return [app, "--release", release, "--name", name, "--kubeconfig", plane.kubeconfig]


def use_every_metric(replica, ca):
    """Sends a review and a body that is none, so that each series of the webhook exists."""
    obj = {"apiVersion": "released.test/v2", "kind": "Sprocket", "metadata": {"name": "s"}}
    with httpx.Client(verify=ssl.create_default_context(cadata=ca), trust_env=False) as client:
        url = f"https://127.0.0.1:{replica.port}/convert"
        client.post(url, json=review([obj], "released.test/v3")).raise_for_status()
        assert client.post(url, json={}).status_code == 400
