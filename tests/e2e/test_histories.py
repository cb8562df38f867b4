"""Random histories on a real apiserver.

Those at two versions go against the same history on one version that has every field. Those across releases
go against a plain model.
"""

import os
import random
from contextlib import ExitStack
from functools import partial

import pytest

from crdbridge.cluster import urls
from crdbridge.cluster.api_errors import ApiError
from crdbridge.cluster.client import Cluster
from tests.support import release_histories
from tests.support.release_histories import SEQUENCES, History
from tests.support.schemas import INTEGER, STRING, crd, fields, keyed, widget
from tests.support.serving import Serve, established, uninstall, unique, until, write_app

HISTORIES = int(os.environ.get("HISTORIES", 20))
CONFLICT, INVALID = 409, 422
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
        # Every generated value is valid, so the only invalid one is a null that the apiserver made itself.
        assert error.code == CONFLICT or (error.code == INVALID and '"null"' in str(error)), error
        return error.code
    return 200


def views(subject):
    return [subject.read(version) for version in SCHEMAS]


def random_step(chance, turn, storage, deleted):
    """`deleted` has the jobs that writes at the storage version deleted, unseen by the webhook."""
    verb = chance.choice(["apply", "force", "force", "force", "patch", "update"]) if turn else "force"
    version = chance.choice(["v1", "v2"])
    drop = chance.choice(list(SCHEMAS[version]["properties"]))
    spec = make(SCHEMAS[version], chance)
    if version == storage and "jobs" in spec:
        # Making one of those again is a documented limit, which a test below pins.
        spec["jobs"] = [job for job in spec["jobs"] if job["name"] not in deleted] or [{"name": f"n{turn}"}]
    return verb, version, chance.choice("abc"), spec, drop


def applies_default_after_v1(step, earlier):
    """Does it apply `level`'s default, for a manager that has applied at v1?"""
    _, _, manager, spec, _ = step
    applies = [(version, by) for verb, version, by, _, _ in earlier if verb in ("apply", "force")]
    return spec.get("level") == 1 and ("v1", manager) in applies


@pytest.mark.parametrize("storage", ["v1", "v2"])
def test_history_ends_as_it_would_with_no_webhook(groups, storage):
    cluster, names = groups
    # These seeds reach rare cases: an emptied `spec` or `opts`, pruning across versions, an applied default.
    for seed in sorted({*range(HISTORIES), 18, 32, 8, 31, 148, 155}):
        chance = random.Random(seed)
        subject = Subject(cluster, names[storage], f"h{seed}")
        reference = Subject(cluster, names["union"], f"h{seed}-{storage}", union=True, single=True)
        steps, jobs, deleted = [], set(), set()
        for turn in range(8):
            step = random_step(chance, turn, storage, deleted)
            code = outcome(reference, step)
            if code == INVALID:
                continue  # The apiserver refuses this with one version, so no result is the right one.
            if code == CONFLICT and storage == "v2" and applies_default_after_v1(step, steps):
                continue  # A documented limit, which a test below pins.
            steps.append(step)
            assert outcome(subject, step) == code, (seed, steps)
            got = views(subject)
            if reference.single and got != views(reference):
                # The apiserver prunes differently across versions, even equal ones. Expect just that.
                reference = Subject(cluster, names["union"], f"equal{seed}-{storage}", union=True)
                for earlier in steps:
                    outcome(reference, earlier)
            assert got == views(reference), (seed, steps)
            before, jobs = jobs, set(got[0].get("jobs", ()))
            if step[1] == storage or code != 200:
                deleted |= before - jobs
            else:
                deleted = set()


@pytest.mark.parametrize("storage", ["v1", "v2"])
def test_apply_that_gives_up_every_field_of_the_other_version_succeeds(groups, storage):
    cluster, names = groups
    subject = Subject(cluster, names[storage], "emptied")
    subject.write("apply", "v1", "a", {"legacy": "x"}, "")
    subject.write("apply", "v2", "a", {"zone": "z"}, "")
    assert views(subject) == [{}, {"zone": "z", "level": 1}]


@pytest.mark.parametrize(("single", "job"), [(True, {"name": "j", "image": 2}), (False, {"name": "j"})])
def test_apiserver_prunes_a_field_whose_item_is_owned_at_another_version(groups, single, job):
    """With no webhook. This is why a history may follow two equal versions, and not one."""
    cluster, names = groups
    subject = Subject(cluster, names["union"], f"pruned-{single}".lower(), union=True, single=single)
    subject.write("apply", "v2", "first", {"size": 1}, "")
    subject.write("update", "v1", "item-owner", {"jobs": [{"name": "j"}]}, "")
    subject.write("update", "v2", "field-owner", {"jobs": [{"name": "j", "image": 2}]}, "")
    subject.write("apply", "v2", "sharer", {"jobs": [{"name": "j", "image": 2}]}, "")
    subject.write("apply", "v2", "sharer", {"zone": "z"}, "")
    assert subject.read("v2")["jobs"] == {"j": job}


def test_default_applied_by_a_manager_that_last_applied_at_another_version_meets_no_conflict(groups):
    """The apiserver passes the object through v1, where the storage version's default is not carried."""
    cluster, names = groups
    subject = Subject(cluster, names["v2"], "default")
    subject.write("apply", "v2", "owner", {"level": 2, "zone": "z"}, "")
    subject.write("apply", "v1", "other", {"size": 1}, "")
    assert outcome(subject, ("apply", "v2", "other", {"level": 0}, "")) == CONFLICT
    assert outcome(subject, ("apply", "v2", "other", {"level": 1}, "")) == 200
    assert subject.read("v2") == {"level": 1, "zone": "z"}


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


TIER_FINDINGS = ("enum-tightened", "value-disappears")


class Store:
    def __init__(self, cluster, group):
        self._cluster, self._group = cluster, group

    def create(self, obj):
        self._cluster.create(self._objects(obj["apiVersion"]), obj)

    def read(self, name, version):
        return self._cluster.get(f"{self._objects(f'{self._group}/{version}')}/{name}")

    def replace(self, obj):
        self._cluster.replace(f"{self._objects(obj['apiVersion'])}/{obj['metadata']['name']}", obj)

    def _objects(self, api_version):
        return f"/apis/{api_version}/namespaces/default/widgets"


def is_installed(cluster, release, group, replica):
    live = cluster.get(f"{urls.crds()}/widgets.{group}")["spec"]
    return (
        live["versions"] == release_histories.definition(release, group)["spec"]["versions"]
        and f":{replica.port}/" in live["conversion"]["webhook"]["clientConfig"]["url"]
    )


def agrees(history, release):
    """The apiserver and the replica each take a moment to hear of a new CRD."""
    try:
        history.check(release)
    except (ApiError, AssertionError):
        return False
    return True


def test_history_across_releases_ends_as_the_model_does(control_plane, tmp_path):
    """Each change has a CRD of its own. Only hiding `tier` is waived, so the others must not be held."""
    cluster, name = Cluster(str(control_plane.kubeconfig)), unique()
    groups = {change: f"{unique()}.io" for change in SEQUENCES}
    histories, running = {}, None

    def roll_out(turn):
        folder = tmp_path / str(turn)
        for change, group in groups.items():
            release = SEQUENCES[change][turn]
            write_app(folder, release_histories.definition(release, group), release_histories.steps(release))
        waivers = [f"{finding}:spec.tier" for finding in TIER_FINDINGS]
        return Serve.at_url(
            control_plane, folder, "--name", name, "--release", f"{turn + 1}.0.0", "--allow", *waivers
        )

    with ExitStack() as stack:
        for group in groups.values():
            stack.callback(uninstall, control_plane, f"widgets.{group}")
        for turn in range(3):
            earlier, running = running, stack.enter_context(roll_out(turn))
            if earlier:
                earlier.stop()
            for seed, (change, group) in enumerate(groups.items()):
                release = SEQUENCES[change][turn]
                until(partial(is_installed, cluster, release, group, running), 30, running.log)
                if not earlier:
                    established(control_plane, f"widgets.{group}")
                    store = Store(cluster, group)
                    histories[change] = History(store, seed, hooks=200, group=group)
                history = histories[change]
                until(partial(agrees, history, release), 10, partial(history.check, release))
                history.live_through(release, writes=2)
