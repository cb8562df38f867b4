"""Rolling upgrades, rollbacks and an outage, under load. A fleet is slow to start, so scenarios chain."""

import re
import shlex
import time
from itertools import groupby

import pytest
from prometheus_client.parser import text_string_to_metric_families

from crdbridge.controlplane.plane import LocalPlane
from tests.support.fleet import LEASE_SECONDS, Fleet
from tests.support.schemas import STRING, crd, fields
from tests.support.serving import cli, until, write_app

SPECS = {
    "first": {"v1": ["a", "old"], "v2": ["b"]},
    "more-versions": {"v1": ["a", "old"], "v2": ["b"], "v3": ["c", "new"]},
    "more-fields": {"v1": ["a", "old", "extra"], "v2": ["b"], "v3": ["c", "new", "more"]},
}
"""Each release's fields by version. The last version is stored, and only a, b and c have counterparts."""
NUMBERS = {"first": "1.9.0", "more-versions": "1.10.0", "more-fields": "2.0.0"}
STEPS = [
    {"between": ["v1", "v2"], "rules": [{"move": {"from": "spec.a", "to": "spec.b"}}]},
    {"between": ["v2", "v3"], "rules": [{"move": {"from": "spec.b", "to": "spec.c"}}]},
]


def write_releases(folder, fleet, numbered=True):
    """The arguments that start each release."""
    releases = {}
    for name, versions in SPECS.items():
        specs = {version: fields(**dict.fromkeys(names, STRING)) for version, names in versions.items()}
        app = write_app(folder / name, crd(group=fleet.group, **specs), STEPS[: len(versions) - 1])
        releases[name] = [app, "--release", NUMBERS[name]] if numbered else [app]
    return releases


def add_clients(load, release, *versions):
    for version in versions:
        load.add(version, lambda n, names=SPECS[release][version]: {name: f"{name}{n}" for name in names})


def shape(state):
    """The release whose schemas a CRD has, and its storage version."""
    versions = state["spec"]["versions"]
    found = {
        version["name"]: set(version["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"])
        for version in versions
    }
    [release] = [name for name, specs in SPECS.items() if found == {v: set(specs[v]) for v in specs}]
    [storage] = [version["name"] for version in versions if version["storage"]]
    return release, storage


def changes(values):
    return [value for value, _ in groupby(values)]


def written(state):
    """What a release writes of a CRD."""
    return state["spec"], state["metadata"]["annotations"]


def renewals(fleet):
    query = {"labelSelector": f"crdbridge/name={fleet.name}"}
    found = fleet.api.get("/apis/coordination.k8s.io/v1/namespaces/default/leases", params=query).json()
    return {lease["metadata"]["name"]: lease["spec"]["renewTime"] for lease in found["items"]}


def let_replicas_act(fleet, times=4):
    """Four renewals by every replica take longer than a Lease lasts."""
    for _ in range(times):
        before = renewals(fleet).items()
        until(lambda before=before: not before & renewals(fleet).items())


def held(replica, fleet):
    """The reasons that the metric gives."""
    return {
        sample.labels["reason"]
        for family in text_string_to_metric_families(replica.admin("/metrics").text)
        for sample in family.samples
        if sample.name == "crdbridge_held" and sample.labels["crd"] == fleet.crd_name and sample.value
    }


def events(fleet):
    found = fleet.api.get("/api/v1/namespaces/default/events").json()["items"]
    return [event["message"] for event in found if fleet.name in str(event)]


def add_a_version(fleet, load, releases):
    fleet.roll(*releases["more-versions"])
    add_clients(load, "more-versions", "v3")
    until(lambda: shape(fleet.crd()) == ("more-versions", "v3"))
    load.run_for(5)
    load.check()


def add_fields(fleet, load, releases):
    fleet.roll(*releases["more-fields"])
    add_clients(load, "more-fields", "v1", "v3")
    load.run_for(len(load.written))
    load.check()


def restart_an_old_replica(fleet, load, releases):
    before = written(fleet.crd())
    [old] = fleet.start(1, *releases["more-versions"])
    old.logged("the CRD is from a later release")
    let_replicas_act(fleet)
    until(lambda: fleet.proxy.handshakes[old.port])
    fleet.stop(old)
    assert written(fleet.crd()) == before
    load.check()


def roll_back_to_the_same_versions(fleet, load, releases):
    before = written(fleet.crd())
    fleet.roll(*releases["more-versions"])
    let_replicas_act(fleet)
    load.run_for(len(load.written))
    assert written(fleet.crd()) == before
    load.check()


def stall_rolling_back_past_a_version(fleet, load, releases):
    before = written(fleet.crd())
    stalled = fleet.launch(*releases["first"])
    way_out = f"retire {fleet.crd_name} v3"
    stalled.logged(way_out, 60)
    until(lambda: way_out in stalled.admin("/readyz").text)
    until(lambda: any(way_out in message for message in events(fleet)), explain=lambda: events(fleet))
    until(lambda: held(stalled, fleet))
    let_replicas_act(fleet)
    assert stalled.admin("/readyz").status_code == 503
    assert not fleet.proxy.handshakes[stalled.port]
    assert written(fleet.crd()) == before
    load.check()
    return stalled


def finish_the_rollback_as_printed(plane, fleet, load, stalled):
    load.remove("v3")
    printed = re.search(r"crdbridge (retire .*)", stalled.admin("/readyz").text)[1]
    command = [*shlex.split(printed), "--settle", "1s", "--kubeconfig", plane.kubeconfig]
    with fleet.proxy.keeping_connections():
        refused = cli(*command)
        done = cli(*command, "--allow", "carried-only")
    assert (
        refused.returncode == 1 and "spec.new" in refused.stdout and "--allow carried-only" in refused.stdout
    )
    assert done.returncode == 0 and "ownership-dropped" not in done.stdout, done.stdout + done.stderr
    fleet.in_service(stalled)
    for replica in fleet.replicas[:-1]:
        fleet.stop(replica)
    load.run_for(len(load.written))
    load.check(except_at=["v3"])
    name = next(name for name, (version, _) in load.written.items() if version == "v3" and "still" in name)
    with load.lock:
        assert fleet.api.get(load.path("v2", name)).json()["spec"] == {"b": "c0"}
        obj = load.apply("v2", name, {"b": "mine"}, name.removesuffix("-still")).raise_for_status().json()
    assert obj["spec"] == {"b": "mine"}
    assert f"{fleet.group}/v3" not in {entry["apiVersion"] for entry in obj["metadata"]["managedFields"]}


@pytest.mark.parametrize(
    "numbered",
    [True, pytest.param(False, marks=pytest.mark.soak)],
    ids=["with releases", "with no release set"],
)
def test_rollouts_fail_no_request_lose_nothing_and_never_take_the_crd_back(control_plane, tmp_path, numbered):
    with Fleet(control_plane, "--settle", "1s") as fleet:
        releases = write_releases(tmp_path, fleet, numbered)
        fleet.start(2, *releases["first"])
        with fleet.load() as load:
            add_clients(load, "first", "v1", "v2")
            add_a_version(fleet, load, releases)
            add_fields(fleet, load, releases)
            restart_an_old_replica(fleet, load, releases)
            roll_back_to_the_same_versions(fleet, load, releases)
            if numbered:
                stalled = stall_rolling_back_past_a_version(fleet, load, releases)
            history = fleet.recorded()
            if numbered:
                finish_the_rollback_as_printed(control_plane, fleet, load, stalled)
    assert changes(map(shape, history)) == [
        ("first", "v2"),
        ("more-versions", "v2"),
        ("more-versions", "v3"),
        ("more-fields", "v3"),
    ]
    numbers = changes(state["metadata"]["annotations"]["crdbridge/release"] for state in history)
    assert numbers == (list(NUMBERS.values()) if numbered else ["0.0.0"])
    print(f"\n{len(load.failures)} failed, {fleet.proxy.handshakes.total()} handshakes, {dict(load.counts)}")


def test_a_rollback_between_equal_release_numbers_does_not_take_the_crd_back(control_plane, tmp_path):
    with Fleet(control_plane, "--settle", "1s") as fleet:
        releases = write_releases(tmp_path, fleet, numbered=False)
        fleet.start(1, *releases["more-versions"])
        fleet.roll(*releases["more-fields"])
        until(lambda: shape(fleet.crd()) == ("more-fields", "v3"))
        with fleet.load() as load:
            add_clients(load, "more-fields", "v1", "v3")
            roll_back_to_the_same_versions(fleet, load, releases)
        fleet.replicas[0].logged("the CRD is from a later release")
        assert changes(map(shape, fleet.recorded())) == [("more-versions", "v3"), ("more-fields", "v3")]


@pytest.mark.soak
def test_an_outage_longer_than_the_leases_changes_nothing(tmp_path):
    def state():
        secret = fleet.api.get(f"/api/v1/namespaces/default/secrets/{fleet.name}-tls").json()
        return written(fleet.crd()), secret["metadata"]["resourceVersion"], set(renewals(fleet))

    with LocalPlane() as plane, Fleet(plane, "--settle", "1s") as fleet:
        releases = write_releases(tmp_path, fleet)
        # Halfway through a rollout: a new replica that took the old one for dead would add v3.
        [old] = fleet.start(1, *releases["first"])
        [new] = fleet.start(1, *releases["more-versions"])
        with fleet.load() as load:
            add_clients(load, "first", "v1", "v2")
            load.run_for(5)
            load.check()
            load.remove("v1", "v2")
            before, writes = state(), len(changes(map(written, fleet.recorded())))

            plane.stop_apiserver()
            back = time.monotonic() + 2 * LEASE_SECONDS
            until(lambda: not (old.ready() and new.ready()) or time.monotonic() > back)
            assert old.ready() and new.ready()
            plane.start_apiserver()

            add_clients(load, "first", "v1", "v2")
            let_replicas_act(fleet, 5)
            assert state() == before
            assert len(changes(map(written, fleet.recorded()))) == writes
            assert old.ready() and new.ready()
            load.check()

            fleet.stop(old)
            until(lambda: shape(fleet.crd()) == ("more-versions", "v3"))
            load.check()
