"""Releases that replace the running replica, or outlive it. Each has an installation of its own."""

import time

import pytest

from tests.support.fleet import LEASE_SECONDS
from tests.support.released import Released
from tests.support.schemas import STRING
from tests.support.serving import until
from tests.views.rollout_site import (
    OBJECTS,
    REWRITTEN,
    V1,
    V2,
    WRONG_FACTOR,
    comparisons,
    hold_of,
    running_site,
)


@pytest.fixture
def site(control_plane, tmp_path):
    with running_site(control_plane, tmp_path) as site:
        yield site


def arrives(site, release):
    done = site.cli("wait", *release, "--name", site.fleet.name, "--timeout", "30s")
    assert done.returncode == 0, done.stderr


def without_legacy(schema):
    return {name: field for name, field in schema.items() if name != "legacy"}


def test_new_field_needs_no_waiver_and_a_schema_waiver_covers_its_values(site):
    adding = {'spec["team"] = spec.pop("owner")': 'spec["team"] = spec["contact"] = spec.pop("owner")'}
    release = site.release(adding, v1=without_legacy(V1), v2=without_legacy(V2) | {"contact": STRING})
    with site.under_load():
        with site.candidate(*release) as replica:
            hold = hold_of(replica)
        assert "value-disappears: default/old" in hold and "contact" not in hold
        site.fleet.roll(*release, "--allow", "object-pruned:spec.legacy")
        arrives(site, release)
    until(lambda: site.read("owned", "v2") == {"team": "ops", "contact": "ops"})
    assert site.read("old", "v1") == {}


def test_object_that_the_running_webhook_cannot_convert_is_skipped_and_the_rest_compared(site):
    # Its name comes first, so that no list at v2 gets as far as the object that shows the fault.
    site.store("a-named-port", "v1", {"port": "http"})
    assert site.fleet.api.get(site.path("v2", "a-named-port")).status_code == 500
    mending = {'int(spec["port"], 0)': '80 if spec["port"] == "http" else int(spec["port"], 0)'}
    with site.candidate(*site.release(mending | WRONG_FACTOR)) as replica:
        hold = hold_of(replica)
    assert "default/timed" in hold and "a-named-port" not in hold
    site.fleet.roll(*site.release(mending))
    assert comparisons(site.fleet.replicas[0]) == [len(OBJECTS) + 1]
    assert site.read("a-named-port", "v2") == {"port": 80}


def test_held_replica_stays_held_when_the_old_one_dies_but_a_cold_start_is_not_held(site):
    release = site.release(WRONG_FACTOR)
    with site.candidate(*release) as replica:
        hold = hold_of(replica)
        site.running.kill()
        # It first finds a webhook that does not answer, and then none: a dead replica's Lease counts twice.
        lease_is_gone = time.monotonic() + 3 * LEASE_SECONDS
        until(lambda: hold_of(replica) != hold or time.monotonic() > lease_is_gone)
        assert hold_of(replica) == hold
    [cold] = site.fleet.start(1, *release)
    assert not comparisons(cold)
    assert site.read("timed", "v2") == {"seconds": 12}


@pytest.mark.soak
def test_running_replicas_may_be_those_of_the_released_commit(control_plane, tmp_path):
    released = Released(tmp_path / "released")
    with running_site(control_plane, tmp_path, released.env) as site:
        views = site.views()
        with site.under_load():
            with site.candidate(*site.release(WRONG_FACTOR)) as replica:
                assert "default/timed, v2, spec.seconds: would have another value" in hold_of(replica)
            # Only crdbridge's own code differs, and that is enough to be compared.
            with site.candidate(*site.first) as replica:
                assert len(comparisons(replica.wait_ready())) == 1
            rewritten = site.release(REWRITTEN)
            site.fleet.roll(*rewritten)
            arrives(site, rewritten)
        assert site.views() == views
