"""Objects that carry too much for one annotation a leaf. `jobs[].a` and `.b` are only in v2."""

import json
from contextlib import closing

import pytest

from crdbridge_converters.carry.entry import INCOMPLETE, TABLE
from tests.support.api import apply, connect
from tests.support.schemas import INTEGER, STRING, crd, fields, keyed, widget
from tests.support.serving import Serve, established, uninstall, unique, until, write_app

pytestmark = pytest.mark.apiserver

SHARED = {"size": INTEGER, "count": INTEGER}
SPECS = {"v1": fields(**SHARED, jobs=keyed()), "v2": fields(**SHARED, jobs=keyed(a=INTEGER, b=STRING))}
LEASES = "/apis/coordination.k8s.io/v1/namespaces/default/leases"


def jobs(count):
    return [{"name": f"job-{n}", "a": n, "b": f"b{n}"} for n in range(count)]


def wide_jobs(count):
    return [job | {"b": job["b"].ljust(480, "x")} for job in jobs(count)]


class Widget:
    def __init__(self, api, installation, storage):
        self.api, self.installation, self.name = api, installation, unique()
        self.group = f"{storage}.{installation}.io"

    def path(self, version):
        return f"/apis/{self.group}/{version}/namespaces/default/widgets/{self.name}"

    def try_apply(self, version, manager, **spec):
        return apply(self.api, self.path(version), widget(version, spec, self.group, name=self.name), manager)

    def apply(self, version, manager, **spec):
        response = self.try_apply(version, manager, **spec)
        assert response.is_success, response.text[:1000]

    def patch(self, version, patch):
        headers = {"Content-Type": "application/merge-patch+json"}
        self.api.patch(self.path(version), content=json.dumps(patch), headers=headers).raise_for_status()

    def read(self, version):
        return self.api.get(self.path(version)).raise_for_status().json()

    def is_compact(self):
        return TABLE in self.read("v1")["metadata"].get("annotations", {})


@pytest.fixture(scope="module")
def stored_at(control_plane, tmp_path_factory):
    folder, name = tmp_path_factory.mktemp("large"), unique()
    for storage in SPECS:
        steps = [{"between": ["v1", "v2"], "rules": []}]
        write_app(folder, crd(storage, f"{storage}.{name}.io", **SPECS), steps)
    with closing(connect(control_plane)) as api, Serve.at_url(control_plane, folder, "--name", name):
        for storage in SPECS:
            established(control_plane, f"widgets.{storage}.{name}.io")
        yield lambda storage: Widget(api, name, storage)
    for storage in SPECS:
        uninstall(control_plane, f"widgets.{storage}.{name}.io")


@pytest.mark.parametrize("storage", SPECS)
def test_three_thousand_leaves_take_applies_at_both_versions(stored_at, storage):
    obj, wanted = stored_at(storage), jobs(1500)
    obj.apply("v2", "new", jobs=wanted)
    obj.apply("v1", "old", size=1, count=1)
    obj.apply("v1", "old", size=2)
    assert obj.is_compact()
    assert obj.read("v2")["spec"] == {"size": 2, "jobs": wanted}
    wanted[0]["a"] = -1
    del wanted[1]["b"], wanted[2]
    obj.apply("v2", "new", jobs=wanted)
    assert obj.read("v2")["spec"] == {"size": 2, "jobs": wanted}
    assert obj.try_apply("v2", "third", jobs=[{"name": "job-0", "a": 5}]).status_code == 409


@pytest.mark.parametrize("storage", SPECS)
def test_apply_that_leaves_the_compact_form_removes_just_what_it_should(stored_at, storage):
    obj = stored_at(storage)
    obj.apply("v1", "old", size=1)
    obj.apply("v2", "new", jobs=jobs(10))
    obj.apply("v2", "new", jobs=jobs(900))
    obj.apply("v2", "new", jobs=jobs(10))
    assert not obj.is_compact()
    assert obj.read("v2")["spec"] == {"size": 1, "jobs": jobs(10)}


@pytest.mark.parametrize(
    "large",
    [wide_jobs(500), [*jobs(2), {"name": "huge", "b": "x" * 300_000}]],
    ids=["no markers", "no table"],
)
def test_apply_that_keeps_a_few_unmarked_values_is_refused_and_a_patch_works(stored_at, large):
    obj = stored_at("v2")
    obj.apply("v1", "old", size=1)
    obj.apply("v2", "new", jobs=large)
    refused = obj.try_apply("v2", "new", jobs=large[1:2])
    assert refused.is_error and "with a patch or an update" in refused.text
    assert obj.read("v2")["spec"] == {"size": 1, "jobs": large}
    obj.patch("v2", {"spec": {"jobs": large[1:2]}})
    obj.apply("v2", "new", jobs=large[1:2])
    assert obj.read("v2")["spec"] == {"size": 1, "jobs": large[1:2]}


@pytest.mark.parametrize("storage", SPECS)
def test_without_room_for_markers_an_apply_removes_a_whole_field_or_is_refused(stored_at, storage):
    obj, wanted = stored_at(storage), wide_jobs(500)
    obj.apply("v1", "old", size=1)
    obj.apply("v2", "new", jobs=wanted)
    refused = obj.try_apply("v2", "new", jobs=[{"name": "job-0"}, *wanted[1:]])
    assert refused.is_error and "with a patch or an update" in refused.text
    assert obj.read("v2")["spec"]["jobs"] == wanted
    wanted = [{"name": job["name"], "b": job["b"]} for job in wanted]
    obj.apply("v2", "new", jobs=wanted, count=1)
    assert obj.read("v2")["spec"] == {"size": 1, "count": 1, "jobs": wanted}


def test_past_the_limit_only_a_first_apply_works_until_the_other_versions_manager_goes(stored_at):
    """For a later apply, the apiserver takes the object to v1 and back, whatever the apply touches."""
    obj, large = stored_at("v2"), [{"name": "job", "b": "x" * 300_000}]
    obj.apply("v1", "old", size=1)
    obj.apply("v2", "new", jobs=large)
    obj.apply("v2", "third", count=1)
    refused = obj.try_apply("v2", "third", count=2)
    assert refused.is_error and INCOMPLETE in refused.text
    managers = obj.read("v2")["metadata"]["managedFields"]
    obj.patch("v2", {"metadata": {"managedFields": [each for each in managers if each["manager"] != "old"]}})
    obj.apply("v2", "third", count=2)
    assert obj.read("v2")["spec"] == {"size": 1, "count": 2, "jobs": large}


def test_format_2_is_not_written_while_an_old_replica_lives(stored_at):
    obj, stored = stored_at("v2"), stored_at("v1")
    for each in (obj, stored):
        each.apply("v2", "new", jobs=jobs(900))
    metadata = {
        "name": unique(),
        "labels": {"crdbridge/name": obj.installation},
        "annotations": {"crdbridge/replica": '{"format":1,"state":"draining"}'},
    }
    obj.api.post(
        LEASES, json={"metadata": metadata, "spec": {"leaseDurationSeconds": 600}}
    ).raise_for_status()
    until(lambda: not obj.is_compact())
    assert obj.read("v1")["metadata"]["labels"] == {INCOMPLETE: "v2"}
    assert stored.read("v2")["spec"] == {"jobs": jobs(900)}
    obj.api.delete(f"{LEASES}/{metadata['name']}").raise_for_status()
    until(obj.is_compact)
