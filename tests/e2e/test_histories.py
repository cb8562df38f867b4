"""Random histories at two versions, against the same history on one version that has every field."""

import os
import random

import pytest

from crdbridge.cluster import urls
from crdbridge.cluster.api_errors import ApiError
from crdbridge.cluster.client import Cluster
from tests.support.schemas import INTEGER, STRING, crd, fields, keyed, widget
from tests.support.serving import Serve, established, uninstall, unique, write_app

HISTORIES = int(os.environ.get("HISTORIES", 20))
SHARED = {"size": INTEGER}
OWN = {
    "v1": {"legacy": STRING},
    "v2": {
        "zone": STRING,
        "level": INTEGER | {"default": 1},
        "opts": fields(a=INTEGER, b=INTEGER),
        "tags": keyed(n=INTEGER),
    },
}
ITEM = {"v1": ["image", "old"], "v2": ["image", "new"]}
SCHEMAS = {
    version: fields(
        **SHARED, **OWN[version], **{name: STRING}, jobs=keyed(**dict.fromkeys(ITEM[version], INTEGER))
    )
    for version, name in (("v1", "cron"), ("v2", "schedule"))
}
UNION = fields(
    **SHARED, **OWN["v1"], **OWN["v2"], schedule=STRING, jobs=keyed(image=INTEGER, old=INTEGER, new=INTEGER)
)
STEPS = [{"between": ["v1", "v2"], "rules": [{"move": {"from": "spec.cron", "to": "spec.schedule"}}]}]


def make(schema, chance):
    if schema["type"] == "object":
        return {
            k: make(s, chance)
            for k, s in schema["properties"].items()
            if k != "name" and chance.random() < 0.55
        }
    if schema["type"] == "array":
        return [
            {"name": n, **make(schema["items"], chance)} for n in chance.sample("abc", chance.randint(1, 3))
        ]
    return chance.randint(0, 2) if schema["type"] == "integer" else chance.choice("xyz")


def seen_at(schema, value):
    """The part of a value that a schema has, with lists as maps, since server-side apply owns no order."""
    if isinstance(value, list):
        return {item["name"]: seen_at(schema["items"], item) for item in value}
    if isinstance(value, dict):
        return {k: seen_at(schema["properties"][k], v) for k, v in value.items() if k in schema["properties"]}
    return value


def renamed(spec, old, new):
    return {new if key == old else key: value for key, value in spec.items()}


class Subject:
    """With `union`, an object of the CRD that has every field, and with `single` only at its one version."""

    def __init__(self, cluster, group, name, union=False, single=False):
        self.cluster, self.group, self.name = cluster, group, name
        self.union, self.single = union, single

    def path(self, version):
        return f"/apis/{self.group}/{'v2' if self.single else version}/namespaces/default/widgets/{self.name}"

    def read(self, version):
        spec = self.cluster.get(self.path(version)).get("spec") or {}
        spec.setdefault("level", 1)  # A read applies only the storage version's defaults.
        return seen_at(SCHEMAS[version], renamed(spec, "schedule", "cron") if version == "v1" else spec)

    def write(self, verb, version, manager, spec, drop):
        path = self.path(version)
        version = "v2" if self.single else version
        if self.union:
            spec, drop = renamed(spec, "cron", "schedule"), drop.replace("cron", "schedule")
        if verb in ("apply", "force"):
            body = widget(version, spec, self.group, name=self.name)
            force = str(verb == "force").lower()
            self.cluster.request(
                "PATCH", path, body, "application/apply-patch+yaml", fieldManager=manager, force=force
            )
            return
        scalars = {key: value for key, value in spec.items() if not isinstance(value, list | dict)}
        if verb == "patch":
            body = {"spec": scalars | {drop: None}}
            self.cluster.request("PATCH", path, body, "application/merge-patch+json", fieldManager=manager)
            return
        obj = self.cluster.get(path)
        obj["spec"] = (obj.get("spec") or {}) | scalars
        jobs = {job["name"]: job for job in obj["spec"].get("jobs", ())}
        # Reorders, inserts and deletes, and keeps whatever else this version shows of an item.
        if "jobs" in spec:
            obj["spec"]["jobs"] = [jobs.get(job["name"], {}) | job for job in spec["jobs"]]
        self.cluster.request("PUT", path, obj, fieldManager=manager)


@pytest.fixture(scope="module")
def groups(control_plane, tmp_path_factory):
    folder = tmp_path_factory.mktemp("histories")
    groups = {name: f"{unique()}.io" for name in ("v1", "v2", "union")}
    for storage in ("v1", "v2"):
        write_app(folder, crd(storage, groups[storage], **SCHEMAS), STEPS)
    cluster = Cluster(str(control_plane.kubeconfig))
    cluster.create(urls.crds(), crd(group=groups["union"], v1=UNION, v2=UNION))
    with Serve.at_url(control_plane, folder, "--name", unique()):
        for group in groups.values():
            established(control_plane, f"widgets.{group}")
        yield cluster, groups
    for group in groups.values():
        uninstall(control_plane, f"widgets.{group}")


def outcome(subject, step):
    try:
        subject.write(*step)
    except ApiError as error:
        # With one version too, an apply that empties an object leaves a null, and gets 422.
        assert error.code in (409, 422), error
        return error.code
    return 200


@pytest.mark.parametrize("storage", ["v1", "v2"])
def test_no_field_is_silently_lost_or_brought_back(groups, storage):
    cluster, names = groups
    visible, native, silent = [], [], []
    for seed in range(HISTORIES):
        chance = random.Random(seed)
        subject = Subject(cluster, names[storage], f"h{seed}")
        reference = Subject(cluster, names["union"], f"h{seed}-{storage}", union=True, single=True)
        steps, jobs, buried = [], set(), set()
        for turn in range(8):
            verb = chance.choice(["apply", "force", "force", "force", "patch", "update"]) if turn else "force"
            version = chance.choice(["v1", "v2"])
            drop = chance.choice(list(SCHEMAS[version]["properties"]))
            spec = make(SCHEMAS[version], chance)
            if version == storage and "jobs" in spec:
                # The one known limit, which the next test pins.
                spec["jobs"] = [job for job in spec["jobs"] if job["name"] not in buried] or [
                    {"name": f"n{turn}"}
                ]
            steps.append((verb, version, chance.choice("abc"), spec, drop))
            if (code := outcome(subject, steps[-1])) != outcome(reference, steps[-1]):
                visible.append(seed)
                break
            got, wanted = ([side.read(at) for at in SCHEMAS] for side in (subject, reference))
            if got != wanted:
                # The apiserver's own pruning differs across versions, even equal ones with no webhook.
                twin = Subject(cluster, names["union"], f"twin{seed}-{storage}", union=True)
                for step in steps:
                    outcome(twin, step)
                (native if got == [twin.read(at) for at in SCHEMAS] else silent).append(
                    (seed, steps, got, wanted)
                )
                break
            before, jobs = jobs, set(got[0].get("jobs", ()))
            buried = buried | (before - jobs) if version == storage or code != 200 else set()
    print(f"stored at {storage}: {len(silent)} silent, {len(native)} native, {len(visible)} visible")
    assert not silent
    assert len(visible) <= HISTORIES // 5


def test_item_deleted_and_made_again_at_the_storage_version_gets_its_carried_value_back(groups):
    """Neither write reaches the webhook, so nothing can take the annotation off in between."""
    cluster, names = groups
    subject = Subject(cluster, names["v1"], "again")
    subject.write("force", "v2", "a", {"jobs": [{"name": "j", "new": 1}]}, "")
    subject.write("patch", "v1", "b", {}, "jobs")
    assert "jobs" not in subject.read("v2")
    subject.write("update", "v1", "b", {"jobs": [{"name": "j"}]}, "")
    assert subject.read("v2")["jobs"] == {"j": {"name": "j", "new": 1}}


@pytest.mark.parametrize("storage", ["v1", "v2"])
def test_object_past_the_annotation_limit_is_never_cut_silently(groups, storage):
    cluster, names = groups
    subject = Subject(cluster, names[storage], "large")
    large = {"zone": "z" * 300_000}
    if storage == "v1":
        with pytest.raises(ApiError, match="256 KiB"):
            subject.write("force", "v2", "a", large, "")
        assert cluster.get(subject.path("v1")) is None
        return
    subject.write("force", "v2", "a", large, "")
    listed = cluster.items(subject.path("v1").removesuffix("/large"), fieldSelector="metadata.name=large")
    assert [obj["metadata"]["labels"] for obj in listed] == [{"carry.crdbridge/incomplete": "v2"}]
    with pytest.raises(ApiError, match='write it at "v2"'):
        subject.write("update", "v1", "b", {"size": 1}, "")
    assert subject.read("v2")["zone"] == large["zone"]
