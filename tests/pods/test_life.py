"""One installation's life, under load. Each test starts where the one before it ended."""

import json
import time
from collections import Counter

import pytest

from crdbridge_certs.issuing import new_authority
from tests.pods.installation import CRD, GROUP, NAME, Installation, restarts
from tests.support.arranged import NEW, OLD, stored_as
from tests.support.load import Load
from tests.support.schemas import BOOLEAN, INTEGER, STRING, crd, fields, widget

SPECS = {
    OLD: fields(size=INTEGER, minutes=INTEGER, colour=STRING),
    NEW: fields(limits=fields(size=INTEGER), seconds=INTEGER, colour=STRING, paused=BOOLEAN),
}


def steps(seconds_in_a_minute=60):
    rules = [
        {"move": {"from": "spec.size", "to": "spec.limits.size"}},
        {"scale": {"from": "spec.minutes", "to": "spec.seconds", "factor": seconds_in_a_minute}},
        {"only": {"path": "spec.paused", "in": NEW}},
    ]
    return [{"between": [OLD, NEW], "rules": rules}]


FIRST = "0.1.0", crd(group=GROUP, **{OLD: SPECS[OLD]}), []
ADD = "1.0.0", crd(OLD, GROUP, **SPECS), steps()
HARMFUL = "1.1.0", crd(OLD, GROUP, **SPECS), steps(seconds_in_a_minute=6)
SWITCH = "2.0.0", crd(NEW, GROUP, unserved=[OLD], **SPECS), steps()
REMOVE = "3.0.0", crd(group=GROUP, **{NEW: SPECS[NEW]}), []


def old_spec(number):
    return {"size": number, "minutes": 2, "colour": "red"}


def new_spec(number):
    """The old version can hold neither `paused` nor 90 seconds, so both are carried while it is stored."""
    return {"limits": {"size": number}, "seconds": 90, "paused": True}


@pytest.fixture(scope="module")
def site(node, installed, folder, tutorial_output):
    return Installation(node, installed, folder / "widgets")


@pytest.fixture(scope="module")
def running_load(site):
    with site.node.namespaces.network(), Load(site.node, GROUP) as load:
        yield load


@pytest.fixture
def load(running_load):
    """Prints what the clients saw during the test."""
    before, started = Counter(running_load.counts), time.monotonic()
    yield running_load
    counts = running_load.counts - before
    failed = counts["failed"] + len(running_load.failures)
    print(
        f"\n    {time.monotonic() - started:.0f} s, {counts['requests']} requests, "
        f"{failed} failed, {counts['throttled']} told to retry"
    )


def check(load, except_at=()):
    """Long enough for each client to write to every object. No request has failed, and no value is lost."""
    load.run_for(len(load.written))
    load.check(except_at)


def test_install(site, load):
    site.deploy(*FIRST)
    load.add(OLD, old_spec)
    site.wait_for_pods("0.1.0")
    check(load)


def test_release_that_adds_a_version(site, load):
    site.deploy(*ADD)
    assert site.served() == {OLD: True, NEW: True}
    load.add(NEW, new_spec)
    site.wait_for_pods("1.0.0")
    check(load)
    assert set(stored_as(site.node, GROUP)) == {OLD}


def test_harmful_release_fails_in_helm_and_never_answers(site, load):
    serving = site.pods()
    printed = site.deploy(*HARMFUL, flags=["--wait"], fails=True)
    assert site.status()["info"]["status"] == "failed"
    assert "--allow value-changes:spec.seconds" in printed
    assert site.pods().keys() == serving.keys()
    check(load)


def test_rollback_of_the_harmful_release(site, load):
    site.helm("rollback", "widgets")
    assert site.status()["info"]["status"] == "deployed"
    site.wait_for_pods("1.0.0")
    check(load)


def test_deleted_pod(site, load):
    name = min(site.pods())
    site.kubectl("delete", "pod", name)
    assert name not in site.wait_for_pods("1.0.0")
    check(load)


def test_killed_pods_lose_no_value(site, load):
    """Both in turn, since the apiserver may be calling only one. Requests fail until Kubernetes notices."""
    for name, pod in site.pods().items():
        site.node.kill_container(pod)
        site.node.until(lambda name=name: restarts(site.pods()[name]) == 1)
        site.wait_for_pods("1.0.0")
    load.run_for(2)
    with load.lock:
        for failure in load.failures[:3]:
            print(f"\n    {failure.strip()}")
        load.counts["failed"] += len(load.failures)
        load.failures.clear()
    check(load)


def test_ca_is_replaced_and_then_rotated_when_due(site, load):
    pods, first = site.pods(), site.ca()
    # Three quarters of its life have passed, so the pods move to it and then rotate it as usual.
    aged = new_authority("aged", time.time() - 450, 600)
    patch = {"stringData": {"ca.crt": aged.certificate.decode(), "ca.key": aged.key.decode()}}
    site.kubectl("patch", "secret", f"{NAME}-tls", "--patch-file=/dev/stdin", input=json.dumps(patch))
    site.node.until(lambda: first not in site.ca_bundle())
    site.node.until(lambda: site.ca_bundle() == site.ca() != aged.certificate)
    check(load)
    assert {name: restarts(pod) for name, pod in site.pods().items()} == dict.fromkeys(pods, 1)


def test_uninstall_leaves_objects_usable_at_the_storage_version(site, load):
    def apply(version, spec, name):
        obj = json.dumps(widget(version, spec, GROUP, name=name, namespace="spare"))
        kubectl("apply", "--server-side", "--filename=-", input=obj)

    kubectl = site.node.kubectl
    kubectl("create", "namespace", "spare")
    for name in ("a", "b"):
        apply(NEW, new_spec(1), name)
    load.remove(NEW)

    site.helm("uninstall", "widgets")
    site.node.until(lambda: not site.pods())
    assert site.served() == {OLD: True, NEW: False}
    check(load, except_at=[NEW])
    apply(OLD, {"colour": "blue"}, "a")
    kubectl("delete", CRD, "b", "--namespace=spare")
    (left,) = site.node.get(CRD, "--namespace=spare")["items"]
    assert (left["metadata"]["name"], left["spec"]["colour"]) == ("a", "blue")
    kubectl("delete", "namespace", "spare")


def test_reinstall_brings_back_every_version_with_its_carried_values(site, load):
    site.deploy(*ADD)
    assert site.served() == {OLD: True, NEW: True}
    load.add(NEW, new_spec)
    site.wait_for_pods("1.0.0")
    check(load)
    assert site.node.get(f"widgets.{NEW}.{GROUP}", f"{NEW}-1-still")["spec"] == new_spec(0)


def test_release_that_switches_the_storage_version(site, load):
    load.remove(OLD)
    site.deploy(*SWITCH)
    site.node.until(lambda: site.crd()["metadata"]["annotations"].get("crdbridge/cleaned") == OLD)
    site.wait_for_pods("2.0.0")
    check(load, except_at=[OLD])
    assert site.served() == {OLD: False, NEW: True}
    assert stored_as(site.node, GROUP) == [NEW] * len(load.written)


def test_release_that_removes_the_old_version(site, load):
    site.deploy(*REMOVE)
    site.wait_for_pods("3.0.0")
    check(load, except_at=[OLD])
    assert site.served() == {NEW: True}
    first = site.node.get(CRD, f"{OLD}-0-still")
    assert first["spec"] == {"limits": {"size": 0}, "seconds": 120, "colour": "red"}


def test_rollback_replaces_the_pods_and_leaves_the_crd(site, load):
    site.helm("rollback", "widgets")
    site.wait_for_pods("2.0.0")
    check(load, except_at=[OLD])
    assert site.served() == {NEW: True}
