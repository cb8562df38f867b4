"""Random histories on a real apiserver.

Those at two versions go against the same history on one version that has every field. Those across releases
go against a plain model.
"""

import os
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import partial

import pytest

from crdbridge.cluster import urls
from crdbridge.cluster.api_errors import ApiError
from crdbridge.cluster.client import Cluster
from tests.e2e import histories
from tests.e2e.histories import CONFLICT, DIFFERENT, SCHEMAS, Subject, Write
from tests.e2e.light_client import LightClient
from tests.support import release_histories
from tests.support.api import CRDS, apply, connect
from tests.support.release_histories import SEQUENCES, History
from tests.support.serving import Serve, established, uninstall, unique, until, write_app

HISTORIES = int(os.environ.get("HISTORIES", 40))
"""Half of them at each storage version."""
FIRST_SEED = int(os.environ.get("FIRST_SEED", 0))
SEEDS = range(FIRST_SEED, FIRST_SEED + HISTORIES)
AT_A_TIME = 4
"""A history waits for the apiserver and the webhook in turn, so one alone leaves a core idle."""


def make(subject, *write):
    subject.write(Write(*write)).raise_for_status()


def keeps_carried_values(api, group):
    """The apiserver takes a moment to hear of the admission hook."""
    subject = Subject(api, group, unique())
    make(subject, "apply", "v2", "a", {"size": 1, "zone": "z"})
    return subject.write(Write("overwrite", "v1", "b", {})).is_success and "zone" in subject.get("v2")["spec"]


@pytest.fixture(scope="module")
def groups(control_plane, tmp_path_factory):
    folder = tmp_path_factory.mktemp("histories")
    groups = {name: f"{unique()}.io" for name in (*SCHEMAS, "union-v1", "union-v2")}
    for storage in SCHEMAS:
        write_app(folder, histories.definition(groups[storage], storage), histories.RULES)
    with closing(connect(control_plane)) as api, Serve.at_url(control_plane, folder, "--name", unique()):
        for storage in SCHEMAS:
            union = histories.definition(groups[f"union-{storage}"], storage, union=True)
            api.post(CRDS, json=union).raise_for_status()
        for group in groups.values():
            established(control_plane, f"widgets.{group}")
            until(partial(keeps_carried_values, api, group))
        yield api, groups
    for group in groups.values():
        uninstall(control_plane, f"widgets.{group}")


@pytest.mark.parametrize("storage", SCHEMAS)
def test_history_ends_as_it_would_with_no_webhook_or_is_refused_with_the_cause(
    control_plane, groups, storage
):
    def run(seed):
        with closing(LightClient(control_plane)) as api:
            return histories.History(api, groups[1], seed).run()

    seeds = [seed for seed in SEEDS if histories.storage_of(seed) == storage]
    with ThreadPoolExecutor(AT_A_TIME) as pool:
        endings = list(pool.map(run, seeds))
    counts = Counter(ending.kind for ending in endings)
    print(f"\n{storage} stored, seeds {SEEDS.start} to {SEEDS.stop - 1}, {len(seeds)} histories:")
    for kind, number in counts.most_common():
        print(f"{number:6} {kind}")
    assert not counts[DIFFERENT], "\n\n".join([each.story for each in endings if each.story][:5])
    refused = sum(counts[f"refused: {cause}"] for cause in histories.CAUSES)
    assert refused <= 1 + HISTORIES // 100


def test_apply_with_labels_that_shrinks_a_large_object_is_refused_and_loses_nothing(groups):
    api, names = groups
    subject = Subject(api, names["v1"], unique())
    bulk = [{"name": f"item-{n}", "n": n, "text": f"{n:480}"} for n in range(500)]
    make(subject, "apply", "v2", "a", {"bulk": bulk}, "", "spec", {"app": "x"})
    make(subject, "apply", "v1", "b", {"size": 1})
    response = subject.write(Write("apply", "v2", "a", {"bulk": bulk[:3]}, "", "spec", {"app": "x"}))
    assert "with a patch or an update" in response.text
    assert subject.get("v2")["spec"]["bulk"] == bulk


@pytest.mark.parametrize("storage", SCHEMAS)
def test_apply_that_gives_up_every_field_of_the_other_version_succeeds(groups, storage):
    api, names = groups
    subject = Subject(api, names[storage], "emptied")
    make(subject, "apply", "v1", "a", {"legacy": "x"})
    make(subject, "apply", "v2", "a", {"zone": "z"})
    default = {"level": 1} if storage == "v2" else {}
    assert [view["spec"] for view in subject.views()] == [{}, {"zone": "z"} | default]


@pytest.mark.parametrize(("single", "job"), [(True, {"name": "j", "image": 2}), (False, {"name": "j"})])
def test_apiserver_prunes_a_field_whose_item_is_owned_at_another_version(groups, single, job):
    """With no webhook. This is why a history may follow two equal versions, and not one."""
    api, names = groups
    subject = Subject(api, names["union-v2"], f"pruned-{single}".lower(), union=True, single=single)
    make(subject, "apply", "v2", "first", {"size": 1})
    make(subject, "update", "v1", "item-owner", {"jobs": [{"name": "j"}]})
    make(subject, "update", "v2", "field-owner", {"jobs": [{"name": "j", "image": 2}]})
    make(subject, "apply", "v2", "sharer", {"jobs": [{"name": "j", "image": 2}]})
    make(subject, "apply", "v2", "sharer", {"zone": "z"})
    assert subject.get("v2")["spec"]["jobs"] == [job]


def test_apiserver_gives_a_default_that_is_not_stored_only_to_writes_at_its_version(groups):
    """With no webhook."""
    api, names = groups
    subject = Subject(api, names["union-v1"], "unstored-default", union=True)
    make(subject, "apply", "v1", "a", {"probe": {"port": 1}})
    assert "period" not in subject.get("v2")["spec"]["probe"]
    make(subject, "patch", "v2", "b", {"size": 1}, "zone")
    assert subject.get("v2")["spec"]["probe"]["period"] == 1


def test_apiserver_finds_no_conflict_with_an_owner_whose_version_shows_no_change(groups):
    """With no webhook. An autoscaler's `metrics` is a keyless list, of which v1 shows only the CPU target."""
    api, _ = groups
    name = unique()

    def applied(version, manager, **spec):
        spec |= {
            "maxReplicas": 2,
            "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "d"},
        }
        obj = {"apiVersion": f"autoscaling/{version}", "kind": "HorizontalPodAutoscaler", "spec": spec}
        path = f"/apis/autoscaling/{version}/namespaces/default/horizontalpodautoscalers/{name}"
        return apply(api, path, obj | {"metadata": {"name": name}}, manager)

    def metric(resource, percent):
        target = {"type": "Utilization", "averageUtilization": percent}
        return {"type": "Resource", "resource": {"name": resource, "target": target}}

    applied("v1", "a", targetCPUUtilizationPercentage=50).raise_for_status()
    assert applied("v2", "b", metrics=[metric("cpu", 60)]).status_code == CONFLICT
    assert applied("v2", "b", metrics=[metric("memory", 70), metric("cpu", 50)]).is_success


def test_default_applied_by_a_manager_that_last_applied_at_another_version_meets_a_conflict(groups):
    """The apiserver passes the object through v1."""
    api, names = groups
    subject = Subject(api, names["v2"], "default")
    make(subject, "apply", "v2", "owner", {"level": 2, "zone": "z"})
    make(subject, "apply", "v1", "other", {"size": 1})
    assert subject.write(Write("apply", "v2", "other", {"level": 1})).status_code == CONFLICT
    assert subject.get("v2")["spec"] == {"level": 2, "zone": "z", "size": 1}


def test_apply_that_replaces_an_objects_fields_with_a_default_of_another_version_succeeds(groups):
    api, names = groups
    subject = Subject(api, names["v2"], "only-a-default")
    make(subject, "apply", "v1", "a", {"size": 1, "probe": {"port": 1}})
    make(subject, "apply", "v2", "a", {"size": 1, "probe": {"period": 1}})
    assert subject.get("v2")["spec"]["probe"] == {"period": 1}


def test_annotations_that_a_write_to_the_status_sends_are_in_no_conflict_with_carry(groups):
    api, names = groups
    subject = Subject(api, names["v1"], "never-stored")
    make(subject, "apply", "v1", "a", {"size": 1})
    make(subject, "overwrite", "v1", "b", {"phase": "y"}, "", "status")
    make(subject, "apply", "v2", "a", {"zone": "z"})
    assert subject.get("v2")["spec"] == {"zone": "z"}


def test_item_deleted_and_made_again_at_the_storage_version_is_a_new_one(groups):
    api, names = groups
    subject = Subject(api, names["v1"], "again")
    make(subject, "force", "v2", "a", {"jobs": [{"name": "j", "new": 1}]})
    make(subject, "patch", "v1", "b", {}, "jobs")
    make(subject, "update", "v1", "b", {"jobs": [{"name": "j"}]})
    assert subject.get("v2")["spec"]["jobs"] == [{"name": "j"}]


@pytest.mark.parametrize("storage", SCHEMAS)
def test_object_past_the_annotation_limit_is_never_cut_silently(groups, storage):
    api, names = groups
    subject, large = Subject(api, names[storage], "large"), {"zone": "z" * 300_000}
    response = subject.write(Write("force", "v2", "a", large))
    if storage == "v1":
        assert response.is_error and "256 KiB" in response.text
        assert api.get(subject.path("v1")).status_code == 404
        return
    listed = api.get(
        subject.path("v1").removesuffix("/large"), params={"fieldSelector": "metadata.name=large"}
    )
    assert [obj["metadata"]["labels"] for obj in listed.json()["items"]] == [
        {"carry.crdbridge/incomplete": "v2"}
    ]
    refused = subject.write(Write("update", "v1", "b", {"size": 1}))
    assert 'write it at "v2"' in refused.json()["message"]
    assert subject.get("v2")["spec"]["zone"] == large["zone"]


TIER_FINDINGS = ("enum-tightened", "value-disappears")


class Store:
    def __init__(self, cluster, group):
        self._cluster, self._group = cluster, group

    def create(self, obj):
        self._cluster.request("POST", self._objects(obj["apiVersion"]), obj, fieldManager="user")

    def read(self, name, version):
        return self._cluster.get(f"{self._objects(f'{self._group}/{version}')}/{name}")

    def replace(self, obj):
        path = f"{self._objects(obj['apiVersion'])}/{obj['metadata']['name']}"
        self._cluster.request("PUT", path, obj, fieldManager="user")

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


def test_apply_that_empties_an_object_with_a_stored_default_succeeds(groups):
    api, names = groups
    subject = Subject(api, names["v2"], "emptied-default")
    make(subject, "apply", "v1", "a", {"probe": {"port": 1, "delay": 2}})
    make(subject, "apply", "v1", "a", {"probe": {}})
    assert subject.get("v2")["spec"]["probe"] == {"period": 1}
