"""`migrate`, on a real apiserver."""

import json
import time

import pytest

from crdbridge.cluster.client import Cluster
from crdbridge.controlplane.plane import LocalPlane
from crdbridge.lifecycle.goals.migration import Migration
from crdbridge.lifecycle.rewriting.all_objects import RewriteOptions
from crdbridge.lifecycle.runner import Runner
from crdbridge.loader.apps import load_app
from crdbridge.loader.resource import registry_of
from crdbridge_converters.errors import CrdbridgeError
from tests.support.arranged import NEW, OLD, SPECS, Widgets, owners, stored_as
from tests.support.schemas import STRING
from tests.support.serving import cli, until

pytestmark = pytest.mark.apiserver


@pytest.fixture(scope="module")
def newest():
    with LocalPlane() as plane:
        yield plane


@pytest.fixture(scope="module")
def old():
    with LocalPlane("1.21") as plane:
        yield plane


@pytest.fixture
def widgets(newest, tmp_path):
    with Widgets(newest, tmp_path) as widgets:
        yield widgets


class After:
    """Does something once that many objects are done."""

    def __init__(self, count, action):
        self._count, self._action, self.said = count, action, []
        self.say, self.show, self.wait = self.said.append, self.said.extend, time.sleep

    def advance(self, done, total):
        if done == self._count and self._action:
            action, self._action = self._action, None
            action()


def migrate_with(widgets, observer, converters=True):
    registry = registry_of(load_app(str(widgets.app))[0]) if converters else None
    cluster = Cluster(str(widgets.plane.kubeconfig))
    runner = Runner(cluster, widgets.name, observer, RewriteOptions(1000, registry), ())
    runner.run(Migration(settle=0))
    return runner.outcome


def stored_versions(widgets):
    return widgets.crd()["status"]["storedVersions"]


def remove_as_knative_did(widgets):
    widgets.apply(OLD, "w", {"size": 1, "jobs": [{"name": "a", "timeout": "1m"}]}, "alice").raise_for_status()
    widgets.apply(
        OLD, "w", {"colour": "red", "jobs": [{"name": "b", "image": "i"}]}, "bob"
    ).raise_for_status()
    widgets.arrange(NEW)
    widgets.update(NEW, "w", {}, "migrator").raise_for_status()
    widgets.patch_crd({"status": {"storedVersions": [NEW]}}, "/status")
    widgets.arrange(NEW, without=[OLD])
    refused = widgets.apply(NEW, "w", {"colour": "red"}, "bob")
    assert refused.status_code == 500 and OLD in refused.text


@pytest.mark.parametrize("plane", ["newest", pytest.param("old", marks=pytest.mark.soak)])
def test_apply_works_again_after_a_version_has_gone_and_managers_keep_their_fields(plane, request, tmp_path):
    with Widgets(request.getfixturevalue(plane), tmp_path) as widgets:
        remove_as_knative_did(widgets)
        done = widgets.run("migrate", "--app", widgets.app)
        assert done.returncode == 0 and "1 with managedFields repaired" in done.stdout, done.stderr
        assert owners(widgets.get(NEW, "w")) == {"alice": NEW, "bob": NEW}

        assert widgets.apply(NEW, "w", {"limits": {"size": 2}}, "bob").status_code == 409
        left = widgets.apply(NEW, "w", {"tasks": [{"name": "a"}]}, "alice").raise_for_status().json()["spec"]
        assert not left.pop("limits", None)
        assert left == {"colour": "red", "tasks": [{"name": "a"}, {"name": "b", "image": "i"}]}
        left = widgets.apply(NEW, "w", {}, "bob").raise_for_status().json()["spec"]
        assert "colour" not in left and left["tasks"] == [{"name": "a"}]


def test_without_converters_unchanged_paths_stay_owned_and_the_rest_are_reported(widgets):
    remove_as_knative_did(widgets)
    done = widgets.run("migrate")
    assert done.returncode == 0, done.stderr
    assert "spec.size" in done.stdout and "spec.jobs[].timeout" in done.stdout and "alice" in done.stdout
    assert "spec.colour" not in done.stdout
    left = widgets.apply(NEW, "w", {}, "bob").raise_for_status().json()["spec"]
    assert "colour" not in left and left["limits"] == {"size": 1}


def test_repaired_entries_are_what_the_apiserver_records_at_the_new_version(widgets):
    def history(version, name, first, second):
        widgets.apply(version, name, first, "alice", labels={"a.b/c": "d"}).raise_for_status()
        widgets.apply(version, name, second, "bob", finalizers=["x.io/y"]).raise_for_status()
        widgets.update(version, name, {"spec": {"colour": "red"}}, "carol").raise_for_status()
        widgets.update(NEW, name, {"metadata": {"labels": {"d": "e"}}}, "carol").raise_for_status()

    def sets(name):
        entries = widgets.get(NEW, name)["metadata"]["managedFields"]
        return sorted(
            (e["manager"], e["operation"], e["apiVersion"], json.dumps(e["fieldsV1"])) for e in entries
        )

    widgets.arrange(NEW)
    old = {"size": 1, "jobs": [{"name": "<é>", "timeout": "1m0s"}]}, {"jobs": [{"name": "<é>", "image": "i"}]}
    new = {"limits": {"size": 1}, "tasks": [{"name": "<é>", "timeoutSeconds": 60}]}
    history(OLD, "moved", *old)
    history(NEW, "native", new, {"tasks": [{"name": "<é>", "image": "i"}]})
    widgets.arrange(NEW, unserved=[OLD])
    assert widgets.run("migrate", "--app", widgets.app).returncode == 0
    assert sets("moved") == sets("native")
    assert widgets.crd()["metadata"]["annotations"]["crdbridge/cleaned"] == OLD
    for name in ("moved", "native"):
        widgets.update(NEW, name, {"metadata": {"finalizers": None}}, "test")


def test_dry_run_counts_new_generations_and_changes_nothing(newest, tmp_path):
    specs = json.loads(json.dumps(SPECS))
    specs[NEW]["properties"]["colour"] = STRING | {"default": "grey"}
    with Widgets(newest, tmp_path, specs) as widgets:
        widgets.fill(3, OLD, {"size": 1})
        widgets.apply(OLD, "coloured", {"colour": "red"}, "alice").raise_for_status()
        widgets.arrange(NEW)
        dry = widgets.run("migrate", "--dry-run", "--app", widgets.app)
        assert "4 objects" in dry.stdout and "0 with a new generation" in dry.stdout, dry.stdout + dry.stderr
        assert set(stored_as(newest, widgets.group)) == {OLD} and stored_versions(widgets) == [OLD, NEW]

        assert "4 of 4 objects" in widgets.run("migrate", "--app", widgets.app).stderr
        assert sorted(obj["metadata"]["generation"] for obj in widgets.all(NEW)) == [1, 1, 1, 1]
        assert set(stored_as(newest, widgets.group)) == {NEW} and stored_versions(widgets) == [NEW]


def test_every_refused_object_is_listed_and_stored_versions_stay(widgets):
    names = widgets.fill(4, OLD, {"size": 1})
    widgets.arrange(NEW)
    rule = {"apiGroups": [widgets.group], "apiVersions": ["*"], "operations": ["UPDATE"], "resources": ["*"]}
    test = {"expression": f"!(object.metadata.name in {names[::2]})", "message": "frozen"}
    for kind, spec in (
        ("ValidatingAdmissionPolicy", {"matchConstraints": {"resourceRules": [rule]}, "validations": [test]}),
        ("ValidatingAdmissionPolicyBinding", {"policyName": widgets.group, "validationActions": ["Deny"]}),
    ):
        head = {"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind}
        manifest = head | {"metadata": {"name": widgets.group}, "spec": spec}
        widgets.plane.kubectl("create", "-f", "-", input=json.dumps(manifest))
    until(lambda: "frozen" in widgets.update(NEW, names[0], {}, "test").text)

    done = widgets.run("migrate")
    assert done.returncode == 1
    assert [name for name in names if f"default/{name}: " in done.stdout] == names[::2]
    assert stored_versions(widgets) == [OLD, NEW]


def test_a_webhook_that_is_down_stops_it_before_any_write(widgets):
    widgets.fill(2, OLD, {"size": 1})
    widgets.arrange(NEW)
    widgets.webhook.kill()
    done = widgets.run("migrate")
    assert done.returncode == 1 and "crdbridge doctor" in done.stderr and "Traceback" not in done.stderr
    assert set(stored_as(widgets.plane, widgets.group)) == {OLD} and stored_versions(widgets) == [OLD, NEW]


@pytest.mark.parametrize("converters", [True, False], ids=["with converters", "without"])
def test_no_write_in_an_outage_erases_managed_fields_even_for_a_moment(widgets, converters):
    """So a kill at any moment loses none."""
    for name in "abc":
        widgets.apply(NEW, name, {"limits": {"size": 1}, "colour": "red"}, "alice").raise_for_status()
    before = widgets.all(OLD)
    with pytest.raises(CrdbridgeError, match="conversion fails"):
        migrate_with(widgets, After(1, widgets.webhook.kill), converters)
    assert widgets.all(OLD) == before
    widgets.start_webhook()
    for name in "abc":
        left = widgets.apply(NEW, name, {"colour": "red"}, "alice").raise_for_status().json()["spec"]
        assert not left.get("limits"), name


def test_a_repair_in_an_outage_needs_no_webhook_and_erases_nothing(widgets):
    for name in "abc":
        widgets.apply(OLD, name, {"size": 1}, "alice").raise_for_status()
    widgets.arrange(NEW)
    for name in "abc":
        widgets.apply(NEW, name, {"colour": "red"}, "bob").raise_for_status()
    widgets.arrange(NEW, unserved=[OLD])
    assert migrate_with(widgets, After(1, widgets.webhook.kill)).repaired == 3
    assert [owners(each) for each in widgets.all(NEW)] == [{"alice": NEW, "bob": NEW}] * 3


def test_writes_and_deletions_after_the_list_win(widgets):
    names = widgets.fill(3, OLD, {"size": 1})
    widgets.arrange(NEW, unserved=[OLD])

    def meddle():
        widgets.apply(NEW, names[1], {"colour": "red"}, "bob").raise_for_status()
        widgets.api.delete(widgets.path(NEW, names[2])).raise_for_status()

    assert not migrate_with(widgets, After(1, meddle)).findings
    first, second = widgets.all(NEW)
    assert second["spec"] == first["spec"] | {"colour": "red"}
    assert owners(second) == {"alice": NEW, "bob": NEW}


def test_storage_moving_back_halfway_starts_it_again(widgets):
    widgets.fill(3, OLD, {"size": 1})
    widgets.arrange(NEW)
    observer = After(2, lambda: widgets.arrange(OLD))
    migrate_with(widgets, observer)
    assert "starts again" in str(observer.said)
    assert set(stored_as(widgets.plane, widgets.group)) == {OLD} and stored_versions(widgets) == [OLD]


@pytest.mark.soak
def test_an_expired_continue_token_skips_nothing(old, tmp_path):
    def compact():
        status = json.loads(old.etcdctl("endpoint", "status", "-w", "json"))
        old.etcdctl("compact", str(status[0]["Status"]["header"]["revision"]))
        assert widgets.api.get(widgets.path(NEW), params={"continue": token}).status_code == 410

    with Widgets(old, tmp_path) as widgets:
        widgets.fill(120, OLD, {"size": 1})
        widgets.arrange(NEW)
        token = widgets.api.get(widgets.path(NEW), params={"limit": 1}).json()["metadata"]["continue"]
        assert migrate_with(widgets, After(50, compact)).objects == 120
        assert stored_as(old, widgets.group) == [NEW] * 120


def test_with_no_webhook_a_rewrite_that_would_prune_is_refused(widgets):
    widgets.fill(1, OLD, {"size": 1, "colour": "red"})
    widgets.arrange(NEW)
    widgets.patch_crd({"spec": {"conversion": {"strategy": "None", "webhook": None}}})
    done = widgets.run("migrate")
    assert done.returncode == 1 and "spec.size" in done.stdout and "spec.jobs" not in done.stdout
    assert widgets.get(OLD, "w00000")["spec"]["size"] == 1
    assert widgets.run("migrate", "--allow", "rewrite-prunes:spec.size").returncode == 0
    assert widgets.get(OLD, "w00000")["spec"] == {"colour": "red"}


def test_another_crds_converters_are_refused(widgets):
    done = cli(
        "migrate", "gadgets.example.com", "--app", widgets.app, "--kubeconfig", widgets.plane.kubeconfig
    )
    assert done.returncode == 2 and widgets.name in done.stderr
