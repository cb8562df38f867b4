"""`retire` and `detach`, on a real apiserver."""

import json

from tests.support.arranged import NEW, OLD, owners, stored_as
from tests.support.schemas import STRING, crd, fields
from tests.support.serving import until


def versions(widgets):
    return [version["name"] for version in widgets.crd()["spec"]["versions"]]


def test_the_storage_version_goes_only_with_a_successor_and_can_then_be_detached(widgets):
    widgets.apply(OLD, "w", {"size": 1, "colour": "red"}, "alice").raise_for_status()
    widgets.arrange(OLD, unserved=[NEW])
    before = widgets.crd()
    for args, message in (
        ([OLD], f"--storage {NEW}"),
        ([OLD, "--storage", OLD], "is one of"),
        (["v9"], "v9"),
    ):
        refused = widgets.run("retire", *args)
        assert refused.returncode == 1 and message in refused.stderr
    plan = widgets.run("retire", OLD, "--storage", NEW, "--dry-run")
    assert [
        line.split()[1] for line in plan.stdout.splitlines()
    ] == "serve make rewrite stop move remove".split()  # noqa: SIM905
    assert widgets.crd() == before

    done = widgets.run("retire", OLD, "--storage", NEW, "--app", widgets.app)
    assert done.returncode == 0 and "manifest" in done.stdout, done.stderr
    assert versions(widgets) == [NEW] and stored_as(widgets.plane, widgets.group) == [NEW]
    assert owners(widgets.get(NEW, "w")) == {"alice": NEW}
    assert "already" in widgets.run("retire", OLD, "--storage", NEW).stdout
    assert "only version" in widgets.run("retire", NEW).stderr

    assert widgets.run("detach").returncode == 0
    widgets.webhook.kill()
    assert widgets.crd()["spec"]["conversion"] == {"strategy": "None"}
    left = widgets.apply(NEW, "w", {"colour": "red"}, "alice").raise_for_status().json()["spec"]
    assert not left.get("limits")


def test_a_field_that_only_carry_holds_stops_it_until_waived(widgets):
    widgets.apply(OLD, "w", {"legacy": "precious"}, "alice").raise_for_status()
    before = widgets.crd()
    refused = widgets.run("retire", OLD, "--storage", NEW)
    assert refused.returncode == 1 and "carried-only" in refused.stdout and "default/w" in refused.stdout
    assert widgets.crd() == before
    done = widgets.run("retire", OLD, "--storage", NEW, "--allow", "carried-only:spec.legacy")
    assert done.returncode == 0 and done.stdout.count("carried-only: ") == 1, done.stdout + done.stderr
    assert versions(widgets) == [NEW]


def test_owner_references_that_name_the_version_are_a_warning(widgets):
    uid = widgets.apply(OLD, "w", {"colour": "red"}, "alice").json()["metadata"]["uid"]
    for name, version in (("stale", OLD), ("sound", NEW)):
        owner = {"apiVersion": f"{widgets.group}/{version}", "kind": "Widget", "name": "w", "uid": uid}
        child = {"metadata": {"name": name, "ownerReferences": [owner]}}
        widgets.api.post("/api/v1/namespaces/default/configmaps", json=child).raise_for_status()
    done = widgets.run("retire", OLD, "--storage", NEW, "--dry-run")
    assert done.returncode == 0
    assert "default/stale" in done.stdout and "configmaps" in done.stdout and "(objects: 1)" in done.stdout


def test_detach_refuses_each_use_of_a_differing_version(widgets):
    def refusal():
        done = widgets.run("detach")
        assert done.returncode == 1 and f"crdbridge retire {widgets.name} {OLD}" in done.stderr
        assert widgets.crd()["spec"]["conversion"]["strategy"] == "Webhook"
        return done.stderr

    widgets.apply(OLD, "w", {"size": 1}, "alice").raise_for_status()
    widgets.arrange(NEW)
    assert f"{OLD} is served" in refusal()
    widgets.arrange(NEW, unserved=[OLD])
    assert f"{OLD} is stored" in refusal()
    widgets.update(NEW, "w", {}, "migrator").raise_for_status()
    widgets.patch_crd({"status": {"storedVersions": [NEW]}}, "/status")
    assert f"{OLD} is named in managedFields" in refusal()
    assert widgets.run("migrate", "--app", widgets.app).returncode == 0
    assert widgets.run("detach").returncode == 0


def test_versions_that_differ_only_in_descriptions_need_no_webhook(widgets):
    def detach(**specs):
        versions = crd(OLD, **{OLD: fields(a=STRING), NEW: fields(**specs)})["spec"]["versions"]
        widgets.patch_crd({"spec": {"versions": versions}})
        until(lambda: widgets.api.get(widgets.path(NEW)).is_success)
        return widgets.run("detach").returncode

    assert detach(a=STRING, description=STRING) == 1
    assert detach(a=STRING | {"description": "new words"}) == 0
    assert "crdbridge/detached" in json.dumps(widgets.crd()["metadata"]["annotations"])
