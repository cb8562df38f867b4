"""How samples/*.json were written: `python -m tests.released.write_samples`, which runs the released code.

Its inputs are samples/apps and samples/values. Never run it to make a test pass: users have what it wrote.
The keys in cluster.json belong to CAs that were made for it, and that nothing trusts.
"""

import json
import re
import tempfile
from base64 import b64decode
from copy import deepcopy
from pathlib import Path

import yaml

from crdbridge.controlplane.processes import free_ports
from crdbridge.testing import ControlPlane
from tests.chart.helm import Helm, objects
from tests.released import frozen, surface
from tests.released.frozen import APPS, CRD, CRD_NAME, LEASES, SAMPLES, SECRET, SPROCKETS
from tests.support.api import connect
from tests.support.released import FIRST_COMMIT, Released
from tests.support.serving import cli, until

DESCRIBE = """
import json, runpy
from crdbridge import create_app
from tests.released import frozen, surface
app = create_app(runpy.run_path(frozen.APPS / "gadgets.py")["gadget"])
routes = [route.path for route in app.routes]
print(json.dumps({"python": surface.python_names(), "commands": surface.commands(), "routes": routes}))
"""


def conversions(released):
    def record(app, given, version):
        converted = frozen.convert(app, given, version, env=released.env)
        return {"app": app, "given": given, "to": version, "converted": converted}

    whole = yaml.safe_load((APPS / "objects.yaml").read_text())
    rules, lists, newer, functions, homeless = whole
    incomplete, *uncarried = yaml.safe_load((APPS / "lossy-objects.yaml").read_text())
    round_trips = {
        "rules up": record("widgets.yaml", [rules, lists], "v2"),
        "rules down": record("widgets.yaml", [newer], "v1"),
        "functions, two steps": record("gadgets.py", [functions], "v3"),
        "homeless": record("plains.yaml", [homeless], "v2"),
    }
    edited = deepcopy(round_trips["rules up"]["converted"])
    edited[0]["spec"]["graceMinutes"] = 5
    for name in ("jobs", "mounts", "args"):
        edited[1]["spec"][name].reverse()
    del edited[1]["spec"]["mounts"][0]
    one_way = {
        "edited since": record("widgets.yaml", edited, "v1"),
        "field gained since": record("plains-grown.yaml", round_trips["homeless"]["converted"], "v1"),
        "incomplete": record("widgets.yaml", [incomplete], "v1"),
        "carry off": record("widgets.yaml", uncarried, "v2"),
    }
    return {"round trips": round_trips, "one way": one_way}


def last_conversions(released):
    """What the last build of 0.1.0 wrote."""
    cases = {}
    for name, (app, given, version) in frozen.last_build_inputs().items():
        [cases[name]] = frozen.convert(app, [given], version, env=released.env)
    return cases


def cluster(released, plane, api):
    """What an installation stores as it goes through its life, and what its admin port says."""
    [port] = free_ports(1)
    url = f"https://127.0.0.1:{port}/convert"

    def serve(app, release, **options):
        flags = ["--url", url, "--settle", "1s", *frozen.LIFETIMES]
        return released.serve(*frozen.installation(plane, app, release), *flags, **options)

    def run(*args):
        done = cli(*args, "--kubeconfig", plane.kubeconfig, env=released.env)
        assert done.returncode == 0, done.stdout + done.stderr

    def get(path):
        return api.get(path).json()

    def recorded(name):
        return f"crdbridge/{name}" in get(CRD).get("metadata", {}).get("annotations", {})

    def lease_with(text):
        for lease in get(LEASES)["items"]:
            if text in lease["metadata"]["annotations"]["crdbridge/replica"]:
                return lease
        return None

    stored = {"url": url}
    with serve("first", "1.0.0", port=port):
        obj = {"apiVersion": "released.test/v2", "kind": "Sprocket", "metadata": {"name": "s"}}
        obj["spec"] = frozen.SPROCKET_AT_V2
        until(lambda: api.post(SPROCKETS.format(version="v2"), json=obj).is_success)
        until(lambda: recorded("cleaned"))
    with serve("second", "1.0.0", port=port):
        until(lambda: recorded("superseded"))
        run("retire", CRD_NAME, "v4", "--settle", "1s")
        stored["lease"] = until(lambda: lease_with('"needs":["v2","v3"]'))
        stored["crd"], stored["secret"] = get(CRD), get(SECRET)
        stored["object"] = get(SPROCKETS.format(version="v3") + "/s")
        with serve("third", "2.0.0") as held:
            stored["held lease"] = until(lambda: lease_with('"rollout"'))
            frozen.use_every_metric(held, b64decode(stored["secret"]["data"]["ca.crt"]).decode())
            admin = {"metrics": surface.metrics(held.admin("/metrics").text)}
            admin["version keys"] = list(held.admin("/version").json())
        api.delete(SECRET)
        until(lambda: "next.crt" in get(SECRET).get("data", {}))
        stored["secret in rotation"] = get(SECRET)
        run("retire", CRD_NAME, "v2", "--settle", "1s", "--allow", "carried-only")
        run("detach", CRD_NAME)
        stored["detached crd"] = get(CRD)
    return stored, admin


def chart(released, helm):
    folder = released.folder / "charts" / "crdbridge"
    return {
        values.name: objects(helm.run("template", "r", folder, "-n", "ops", "-f", values))
        for values in sorted(SAMPLES.glob("values/*-values.yaml"))
    }


def listed_names(released):
    manual = "".join(page.read_text() for page in released.folder.glob("docs/*.md"))
    findings = re.findall(r"^\| `([a-z-]+)` \| (?:error|warning|info)", manual, re.MULTILINE)
    schema = json.loads((released.folder / "charts" / "crdbridge" / "values.schema.json").read_text())
    return {
        "findings": sorted(set(findings)),
        "holds": surface.hold_reasons(released.folder),
        "chart values": surface.chart_values(schema),
    }


def write(name, value):
    (SAMPLES / f"{name}.json").write_text(json.dumps(value, indent=1) + "\n")


def main(folder):
    released = Released(folder / "tree", FIRST_COMMIT)
    write("conversions", conversions(released))
    write("last-conversions", last_conversions(Released(folder / "last")))
    write("chart", chart(released, Helm(folder)))
    described = json.loads(released.python("-c", DESCRIBE))
    with ControlPlane() as plane, connect(plane) as api:
        stored, admin = cluster(released, plane, api)
    write("cluster", stored)
    write("surface", described | admin | listed_names(released))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
