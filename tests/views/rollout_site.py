"""A running release with 30 stored Widgets, and later releases to launch beside it.

Each field that a release may get wrong is in one object only: see `SPECIAL`.
"""

import itertools
import json
from contextlib import contextmanager

import httpx

from tests.support.api import CRDS, apply
from tests.support.fleet import Fleet
from tests.support.schemas import INTEGER, STRING, crd, fields, widget
from tests.support.serving import cli, established, until

V1 = {"size": INTEGER, "minutes": INTEGER, "owner": STRING, "port": STRING, "legacy": STRING}
V2 = {
    "count": INTEGER,
    "seconds": INTEGER,
    "team": STRING,
    "port": INTEGER,
    "legacy": STRING,
    "tier": STRING | {"enum": ["gold", "silver"]},
}
CONVERTERS = """\
from crdbridge import Resource

widget = Resource.from_crd("crd.json")


@widget.converter("v1", "v2")
def up(obj):
    spec = obj.get("spec") or {}
    if "size" in spec:
        spec["count"] = spec.pop("size")
    if "minutes" in spec:
        spec["seconds"] = spec.pop("minutes") * 60
    if "owner" in spec:
        spec["team"] = spec.pop("owner")
    if "port" in spec:
        spec["port"] = int(spec["port"], 0)


@widget.converter("v2", "v1")
def down(obj):
    spec = obj.get("spec") or {}
    if "count" in spec:
        spec["size"] = spec.pop("count")
    if "seconds" in spec:
        spec["minutes"] = spec.pop("seconds") // 60
    if "team" in spec:
        spec["owner"] = spec.pop("team")
    if "port" in spec:
        spec["port"] = str(spec["port"])
"""
SPECIAL = {
    "timed": ("v1", {"minutes": 2}),
    "owned": ("v1", {"owner": "ops"}),
    "hex": ("v1", {"port": "0x50"}),
    "old": ("v1", {"legacy": "kept"}),
    "silver": ("v2", {"tier": "silver"}),
}
OBJECTS = SPECIAL | {f"plain-{n}": ("v1", {"size": n}) for n in range(30 - len(SPECIAL))}

WRONG_FACTOR = {"* 60": "* 6", "// 60": "// 6"}
RAISING = {'int(spec["port"], 0)': 'int(spec["port"])'}
REWRITTEN = {'spec.pop("minutes") * 60': '6 * spec.pop("minutes") * 10'}


class Site:
    """`first` is the running release, and `running` its replica."""

    def __init__(self, plane, fleet, folder, env):
        self.plane, self.fleet, self._folder = plane, fleet, folder
        self._serial = itertools.count(1)
        self.first = self.release()
        [self.running] = fleet.start(1, *self.first, env=env)
        established(plane, fleet.crd_name)
        for name, (version, spec) in OBJECTS.items():
            self.store(name, version, spec)

    def release(self, edits=None, number=None, v1=V1, v2=V2):
        """Its APP and flags. `edits` replaces text in the converters. By default it is the highest so far."""
        serial = next(self._serial)
        folder, source = self._folder / str(serial), CONVERTERS
        for old, new in (edits or {}).items():
            assert source.count(old) == 1, old
            source = source.replace(old, new)
        folder.mkdir()
        (folder / "converters.py").write_text(source)
        definition = crd("v1", self.fleet.group, v1=fields(**v1), v2=fields(**v2))
        (folder / "crd.json").write_text(json.dumps(definition))
        return [folder / "converters.py", "--release", number or f"{serial}.0.0"]

    @contextmanager
    def candidate(self, *args, **options):
        replica = self.fleet.launch(*args, **options)
        try:
            yield replica
        finally:
            self.fleet.stop(replica)

    @contextmanager
    def under_load(self):
        """On leaving, no request has failed."""
        with self.fleet.load() as load:
            load.add("v1", lambda n: {"size": n})
            load.add("v2", lambda n: {"count": n})
            yield load
            load.check()

    def path(self, version, name=""):
        return f"/apis/{self.fleet.group}/{version}/namespaces/default/widgets/{name}".rstrip("/")

    def store(self, name, version, spec):
        obj = widget(version, spec, self.fleet.group, name=name)
        apply(self.fleet.api, self.path(version, name), obj, "test").raise_for_status()

    def read(self, name, version):
        return self.fleet.api.get(self.path(version, name)).raise_for_status().json()["spec"]

    def views(self):
        return {(name, version): self.read(name, version) for name in SPECIAL for version in ("v1", "v2")}

    def annotate(self, waivers):
        patch = json.dumps({"metadata": {"annotations": {"crdbridge/allow": waivers}}})
        headers = {"Content-Type": "application/merge-patch+json"}
        self.fleet.api.patch(
            f"{CRDS}/{self.fleet.crd_name}", content=patch, headers=headers
        ).raise_for_status()

    def cli(self, *args):
        return cli(*args, "--kubeconfig", self.plane.kubeconfig)


@contextmanager
def running_site(plane, folder, env=None):
    with Fleet(plane) as fleet:
        yield Site(plane, fleet, folder, env)


def hold_of(replica, words="this release would change what stored objects"):
    """What /readyz says, once the replica is held by its views."""

    def held():
        try:
            reply = replica.admin("/readyz")
        except httpx.TransportError:
            return None
        assert reply.status_code == 503, f"it got ready:\n{replica.log()}"
        return reply.text.strip() if words in reply.text else None

    return until(held, 60, replica.log)


def comparisons(replica):
    """How many objects each finished comparison had."""
    return [record["objects"] for record in replica.records() if "compared views" in record.values()]
