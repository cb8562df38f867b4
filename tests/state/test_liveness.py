"""Which Leases are those of live replicas, on virtual time."""

from datetime import UTC, datetime

import pytest

from crdbridge.state.liveness import LiveLeases, Liveness
from tests.support.virtual_clock import VirtualClock


def lease(renewed, duration=15, uid="first"):
    stamp = None if renewed is None else datetime.fromtimestamp(renewed, UTC).isoformat()
    return {
        "metadata": {"name": "a", "uid": uid},
        "spec": {"renewTime": stamp, "leaseDurationSeconds": duration},
    }


def is_alive(liveness, observed):
    liveness.observe([observed])
    return liveness.is_alive(observed)


@pytest.mark.parametrize(("duration", "lasts"), [(15, 15), (40, 40), (None, 15)])
def test_a_replica_times_a_lease_from_first_sight_whatever_its_stamp(duration, lasts):
    clock, ancient = VirtualClock(), lease(0, duration)
    liveness = Liveness(clock, reads_stamps=False)
    assert is_alive(liveness, ancient)
    clock.sleep(lasts)
    assert is_alive(liveness, ancient)
    clock.sleep(1)
    assert not is_alive(liveness, ancient)


@pytest.mark.parametrize("later", [lease(1), lease(0, uid="second")], ids=["renewed", "created again"])
def test_an_expired_lease_lives_again_once_it_is_written(later):
    clock = VirtualClock()
    liveness = Liveness(clock, reads_stamps=False)
    liveness.observe([lease(0)])
    clock.sleep(16)
    assert not is_alive(liveness, lease(0))
    assert is_alive(liveness, later)


@pytest.mark.parametrize(("silence", "lasts"), [(4, 15), (14, 1)], ids=["being renewed", "about to expire"])
def test_a_lease_that_vanishes_counts_as_alive_for_a_while(silence, lasts):
    clock, only = VirtualClock(), lease(0)
    liveness = Liveness(clock, reads_stamps=False)
    liveness.observe([only])
    assert liveness.alive_without([]) == [only]
    clock.sleep(silence)
    for _ in range(lasts + 1):
        liveness.observe([])
        assert liveness.alive_without([]) == [only]
        clock.sleep(1)
    assert liveness.alive_without([]) == []


def test_a_lease_that_vanishes_after_a_drain_or_is_created_again_does_not_linger():
    liveness, draining = Liveness(VirtualClock(), reads_stamps=False), lease(1, uid="second")
    draining["metadata"]["annotations"] = {"crdbridge/replica": '{"state": "draining"}'}
    liveness.observe([lease(0)])
    liveness.observe([draining])
    assert liveness.alive_without([]) == []


FIRST_READS = {
    # The stamp's age, and whether the Lease is being renewed. Then whether it is alive, and the wait.
    "fresh": (14, False, True, 0),
    "just expired": (16, False, False, 7.5),
    "its clock is behind": (40, True, True, 7.5),
    "its clock is ahead": (-40, True, True, 7.5),
    "left by a clock that was ahead": (-40, False, False, 7.5),
    "long expired": (76, False, False, 0),
}


@pytest.mark.parametrize("case", FIRST_READS)
def test_a_command_waits_only_for_a_lease_that_differing_clocks_could_explain(case):
    age, is_renewed, expected, wait = FIRST_READS[case]
    clock = VirtualClock()
    began = clock.time()
    leases = LiveLeases(clock, lambda: [lease((clock.time() if is_renewed else began) - age)])
    assert ("a" in leases.replicas(), clock.monotonic()) == (expected, wait)


def test_a_command_sees_a_replica_die_and_does_not_wait_again():
    clock = VirtualClock()
    only = lease(clock.time())
    leases = LiveLeases(clock, lambda: [only])
    assert leases.read() == [only]
    clock.sleep(16)
    assert (leases.read(), clock.monotonic()) == ([], 16)


def test_a_command_takes_a_lease_that_was_never_renewed_for_dead():
    assert LiveLeases(VirtualClock(), lambda: [lease(None)]).read() == []
