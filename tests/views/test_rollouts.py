"""Releases that are launched beside one running replica, while clients read and write."""

import json
import shlex

import pytest

from tests.support.schemas import STRING
from tests.views.rollout_site import (
    OBJECTS,
    RAISING,
    REWRITTEN,
    V2,
    WRONG_FACTOR,
    comparisons,
    hold_of,
    running_site,
)

FAULTS = {
    "raises": (
        {"edits": RAISING},
        "object-unconvertible",
        ["object-unconvertible: default/hex, v2", "converts today, and would fail", "converters.py:16"],
    ),
    "wrong factor": (
        {"edits": WRONG_FACTOR},
        "value-changes:spec.seconds",
        ["value-changes: default/timed, v2, spec.seconds: would have another value (objects: 1)"],
    ),
    "unmapped field": (
        {"edits": {'spec["team"] = spec.pop("owner")': 'del spec["owner"]'}},
        "value-disappears:spec.team",
        ["value-disappears: default/owned, v2, spec.team: would lose what it has today (objects: 1)"],
    ),
    "wrong way back": (
        {"edits": {"// 60": "// 6"}},
        "write-changes:spec.minutes",
        ["write-changes: default/timed, v2, spec.minutes", "change this field of v1 (objects: 1)"],
    ),
    "narrowed enum of a carried value": (
        {"v2": V2 | {"tier": STRING | {"enum": ["gold"]}}},
        "value-disappears:spec.tier",
        ["value-disappears: default/silver, v2, spec.tier: would lose what it has today"],
    ),
}


@pytest.fixture(scope="module")
def site(control_plane, tmp_path_factory):
    with running_site(control_plane, tmp_path_factory.mktemp("releases")) as site:
        yield site


@pytest.fixture(scope="module")
def load(site):
    with site.under_load() as load:
        yield load


@pytest.fixture(autouse=True)
def clients_notice_nothing(site, load):
    with load.lock:
        views, spec = site.views(), site.fleet.crd()["spec"]
    yield
    load.check()
    with load.lock:
        assert site.views() == views
    assert site.fleet.crd()["spec"] == spec


@pytest.mark.parametrize("fault", FAULTS)
def test_release_that_harms_one_object_is_held(site, load, fault):
    release, waiver, phrases = FAULTS[fault]
    with site.candidate(*site.release(**release)) as replica:
        hold = hold_of(replica)
        for phrase in (*phrases, "Mend the release or the objects", f"--allow {waiver}"):
            assert phrase in hold
        assert f"kubectl annotate crd {site.fleet.crd_name}" in hold
        assert "plain-" not in hold
        assert comparisons(replica)[0] == len(OBJECTS) + len(load.written)
        load.run_for(2)
        assert replica.admin("/healthz").is_success and not replica.ready()
        assert not site.fleet.proxy.handshakes[replica.port]


def test_wait_fails_and_doctor_reports_an_error_with_the_hold(site):
    release = site.release(WRONG_FACTOR)
    with site.candidate(*release) as replica:
        hold = hold_of(replica)
        waited = site.cli("wait", *release, "--name", site.fleet.name, "--timeout", "1s")
        examined = site.cli("doctor", site.fleet.crd_name, "-o", "json")
    assert waited.returncode == 1
    assert hold.split() == waited.stderr.split()[-len(hold.split()) :]
    assert examined.returncode == 1, examined.stderr
    [error] = [each for each in json.loads(examined.stdout)["findings"] if each["severity"] == "error"]
    assert error["id"] == "held-back" and hold in error["message"]


def test_hold_names_three_objects_and_gives_a_waiver_for_all_four(site):
    edits = RAISING | WRONG_FACTOR | FAULTS["unmapped field"][0]["edits"]
    release = site.release(edits, **FAULTS["narrowed enum of a carried value"][0])
    with site.candidate(*release) as replica:
        hold = hold_of(replica)
    assert hold.count("default/") == 3 and hold.endswith("and 1 more")
    flags = shlex.split(hold.split("`")[1])
    assert flags.count("--allow") == 4


def test_lower_release_is_held_by_an_object_that_it_cannot_convert(site):
    with site.candidate(*site.release(RAISING | WRONG_FACTOR, "0.9.0")) as replica:
        hold = hold_of(replica)
    assert "object-unconvertible: default/hex" in hold and "value-changes" not in hold


def test_rollback_may_change_values(site):
    with site.candidate(*site.release(WRONG_FACTOR, "0.9.0")) as replica:
        replica.wait_ready()
        assert "would have another value" in replica.log()


def test_scale_up_compares_nothing(site):
    with site.candidate(*site.first) as replica:
        replica.wait_ready()
        assert not comparisons(replica)


def test_flag_waives_a_change_of_values(site):
    with site.candidate(*site.release(WRONG_FACTOR), "--allow", "value-changes:spec.seconds") as replica:
        replica.wait_ready()
        assert len(comparisons(replica)) == 1


def test_waiver_of_another_path_does_not(site):
    with site.candidate(*site.release(WRONG_FACTOR), "--allow", "value-changes:spec.team") as replica:
        assert "--allow value-changes:spec.seconds" in hold_of(replica)


def test_annotation_lets_a_held_replica_get_ready(site):
    with site.candidate(*site.release(WRONG_FACTOR)) as replica:
        command = shlex.split(hold_of(replica).splitlines()[0].partition(" or: kubectl ")[2])
        try:
            site.plane.kubectl(*command)
            replica.wait_ready()
        finally:
            site.annotate(None)


def test_held_replica_gets_ready_when_the_object_is_mended(site, load):
    try:
        with site.candidate(*site.release(RAISING)) as replica:
            hold_of(replica)
            with load.lock:
                site.store("hex", "v1", {"port": "80"})
            replica.wait_ready()
    finally:
        with load.lock:
            site.store("hex", *OBJECTS["hex"])


def test_rewrite_with_equal_results_is_not_held_by_objects_being_written(site, load):
    with site.candidate(*site.release(REWRITTEN)) as replica:
        minutes = 0
        while not replica.ready():
            minutes += 1
            assert minutes < 5000 and len(comparisons(replica)) <= 1, replica.log()
            with load.lock:
                site.store("plain-0", "v2", {"seconds": 60 * minutes})
        assert len(comparisons(replica)) == 1
    with load.lock:
        site.store("plain-0", *OBJECTS["plain-0"])
