"""A release that takes a field from one version, while a replica is slow to hear of its CRD."""

import itertools
import json
import time
from unittest.mock import Mock

import pytest

from crdbridge.cluster.client import Cluster
from crdbridge.lifecycle import pruning_notice
from crdbridge.lifecycle.actions import ApplyCrd
from crdbridge.lifecycle.checking import apply
from crdbridge.safety.proposal import Proposal
from crdbridge_converters.crd import Crd
from crdbridge_converters.errors import CrdbridgeError
from tests.controller.test_admission import join
from tests.support.flaky import Flaky
from tests.support.operated import site_fixture  # noqa: F401
from tests.support.schemas import FREE, STRING, array, crd, fields, mapping, widget
from tests.support.serving import until, write_app

BOTH = fields(
    x=STRING, jobs=array(fields(run=STRING, x=STRING)), by=mapping(fields(a=STRING, x=STRING)), free=FREE
)
LESS = fields(jobs=array(fields(run=STRING)), by=mapping(fields(a=STRING)), free=fields(a=STRING))
SPEC = {"x": "1", "jobs": [{"run": "r", "x": "2"}], "by": {"k": {"x": "3"}}, "free": {"a": "4", "x": "5"}}
ALLOWED = ["field-removed", "pruning-enabled", "object-pruned"]


def definition(site, v2):
    return crd(group=site.group, v1=BOTH, v2=v2)


def release(site, name, v2):
    return write_app(site.folder / name, definition(site, v2), [{"between": ["v1", "v2"]}])


def stored_now(site, name):
    """What a write at v1 leaves, as v1 and v2 have it."""
    obj = widget("v1", SPEC, site.group, name=name)
    reply = site.api.post(site.objects("v1"), json=obj).raise_for_status().json()
    return reply["spec"], site.get(f"{site.objects('v2')}/{name}")["spec"]


def expect_whole_once_pruned(site):
    until(lambda: site.crd()["spec"]["versions"][1]["schema"]["openAPIV3Schema"] == fields(spec=LESS))
    assert "crdbridge/pruning" not in site.annotations()
    for serial in range(10):
        at_v1, at_v2 = stored_now(site, f"w{serial}")
        assert at_v1 == SPEC and "x" not in at_v2


def test_serve_loses_no_field_that_its_crd_takes_from_the_storage_version(site):
    site.roll_out("1.0.0", release(site, "first", BOTH))
    other = join(site, admits=True, state="draining")
    with Flaky(site.plane) as route:
        replica = site.roll_out("2.0.0", release(site, "second", LESS), "--kubeconfig", route.kubeconfig)
        site.hold(replica, "rollout")
        route.delay = 0.6
        site.api.delete(other)
        expect_whole_once_pruned(site)
        route.delay = 0
        replica.stop()


def test_apply_loses_no_field_that_it_takes_from_the_storage_version(site):
    site.kubectl("create", definition(site, BOTH))
    with Flaky(site.plane) as route:
        flags = ["--crds=attach", "--kubeconfig", route.kubeconfig]
        replica = site.roll_out("1.0.0", release(site, "first", BOTH), *flags)
        until(site.bundle)
        route.delay = 1
        done = apply(Cluster(str(site.plane.kubeconfig)), Crd(definition(site, LESS)), ALLOWED, dry_run=False)
        assert not [each for each in done.findings if each.severity == "error"]
        expect_whole_once_pruned(site)
        route.delay = 0
        replica.stop()


def test_apply_is_refused_while_a_replica_does_not_confirm(site, monkeypatch):
    monkeypatch.setattr(pruning_notice, "_PATIENCE_SECONDS", 0.5)
    site.roll_out("1.0.0", release(site, "first", BOTH))
    other, before = join(site), site.crd()
    with pytest.raises(CrdbridgeError, match=r"release 0\.9\.0.* have not confirmed"):
        apply(Cluster(str(site.plane.kubeconfig)), Crd(definition(site, LESS)), ALLOWED, dry_run=False)
    site.api.delete(other)
    assert site.crd()["spec"] == before["spec"] and "crdbridge/pruning" not in site.annotations()


def test_the_notice_of_a_writer_that_was_killed_runs_out(site):
    site.roll_out("1.0.0", release(site, "first", BOTH))
    patch = {"properties": {"spec": {"properties": {"x": None}}}}
    notice = json.dumps({"until": time.time() + 1.5, "patches": {"v2": patch}})
    site.patch(site.crd_path, {"metadata": {"annotations": {"crdbridge/pruning": notice}}})
    names = (f"w{serial}" for serial in itertools.count())
    until(lambda: "x" not in stored_now(site, next(names))[1])
    until(lambda: stored_now(site, next(names)) == (SPEC, SPEC))


def test_fields_of_an_object_that_comes_to_keep_any_are_not_announced():
    closed = crd(v1=fields(x=STRING), v2=fields(x=STRING))
    closed["spec"]["conversion"] = {"strategy": "Webhook"}
    opened = crd(v1=FREE, v2=mapping(STRING))
    action = ApplyCrd("write", Proposal(Crd(closed), Crd(opened)), opened)
    assert pruning_notice.after_notice(Mock(), action, dict) is action
