from datetime import UTC, datetime
from unittest.mock import Mock

import pytest
from cryptography import x509
from cryptography.x509.verification import PolicyBuilder, Store, VerificationError

from crdbridge_certs.inspecting import expires
from crdbridge_certs.interfaces import Keys
from crdbridge_certs.issuing import new_authority
from crdbridge_certs.rotator import Policy
from tests.certs.trust import assert_always_trusted
from tests.certs.world import HOSTS, World, pause

HOUR, DAY = 3600, 86400
DEFAULT = Policy("crdbridge", 1825 * DAY, 30 * DAY)
SHORT = Policy("crdbridge", 20, 5)


def running(policy=DEFAULT, replicas=3, **options):
    world = World(policy, **options)
    if policy == DEFAULT:
        world.renewing = 60
    for _ in range(replicas):
        world.start()
    world.run_until(world.settled, within=15)
    world.run(policy.short_wait)
    world.writes.clear()
    return world


def slow_down(world):
    """Idle steps change nothing, and years of them would take minutes."""
    world.idle = world.renewing = DAY


def verify(world, host="crdbridge.default.svc"):
    for bundle in world.bundles():
        roots = Store([x509.load_pem_x509_certificate(root) for root in bundle.certificates])
        policy = PolicyBuilder().store(roots).time(datetime.fromtimestamp(world.now, UTC))
        for replica in world.live():
            leaf = x509.load_pem_x509_certificate(replica.served[-1][1].certificate)
            policy.build_server_verifier(x509.DNSName(host)).verify(leaf, [])


def test_five_years_take_one_new_ca_and_two_writes_to_each_crd():
    world = running()
    world.weather.delays = [0.05, 4.9]
    slow_down(world)
    world.run(5 * 365 * DAY + DAY)
    assert len(world.authorities) == 2
    assert world.settled()
    assert world.writes["bundle"] == 2 * len(world.history)
    assert_always_trusted(world)
    verify(world)


@pytest.mark.parametrize("lifetimes", [(6, 2), (6, 5), (10, 2), (20, 5), (5, 60)])
def test_lifetimes_of_seconds_never_leave_a_certificate_expired(lifetimes):
    for seed in range(5):
        world = running(Policy("crdbridge", *lifetimes), seed=seed)
        world.run(5 * world.policy.ca_lifetime)
        assert len(world.authorities) >= 6
        assert_always_trusted(world)


@pytest.mark.parametrize("crds", [0, 2])
def test_replicas_that_start_together_end_with_one_ca(crds):
    for seed in range(20):
        world = running(replicas=5, seed=seed, crds=crds)
        assert {replica.rotator.authority for replica in world.live()} == set(world.authorities)
        assert len(world.authorities) == 1
        assert_always_trusted(world)


def test_a_first_start_with_no_crd_and_a_later_join_serve_at_once():
    world = World(DEFAULT, crds=0)
    first = world.start()
    world.run(0.1)
    world.set_bundle("crd", first.rotator.wanted)
    second = world.start()
    world.run(0.1)
    assert first.served
    assert second.served
    verify(world)


def test_nothing_is_written_at_rest():
    world = running()
    world.run(HOUR)
    assert not world.writes
    assert [len(replica.served) for replica in world.replicas] == [1, 1, 1]


@pytest.mark.parametrize("outage", [0, 100 * DAY])
def test_serving_certificates_renew_with_no_write_even_in_an_outage(outage):
    world = running(Policy("crdbridge", 10_000, 20) if outage else DEFAULT)
    if not outage:
        slow_down(world)
    world.down_until = world.now + outage
    world.run(3 * world.policy.cert_lifetime)
    assert all(len(replica.served) >= 5 for replica in world.replicas)
    assert not world.writes
    assert_always_trusted(world)


@pytest.mark.parametrize("exists", [False, True], ids=["deleted", "corrupt"])
def test_a_lost_secret_is_replaced_while_live_replicas_stay_trusted(exists):
    world = running()
    world.weather.delays = [0.05, 4.9]
    world.set_keys(Keys(), exists)
    world.start()
    world.run_until(world.settled, within=30)
    assert world.keys.current == world.authorities[1]
    assert_always_trusted(world)
    verify(world)


def test_a_ca_that_expired_while_everything_was_off_is_replaced():
    world = World(DEFAULT)
    world.install(age=1.5)
    world.start()
    world.run_until(world.settled, within=15)
    assert_always_trusted(world)
    verify(world)


def test_a_ca_that_expired_during_an_outage_is_replaced():
    world = running(SHORT)
    world.down_until = world.now + 30
    world.run(30)
    with pytest.raises(VerificationError):
        verify(world)
    world.run(4)
    verify(world)


def test_a_short_ca_is_replaced_in_time_under_a_policy_of_years():
    world = running(SHORT, replicas=1)
    world.live()[0].drain(0)
    world.policy = DEFAULT
    world.start()
    world.run(60)
    assert expires(world.keys.current.certificate) > world.now + 1800 * DAY
    assert_always_trusted(world)


def test_a_changed_host_needs_only_new_serving_certificates():
    world = running()
    world.hosts = frozenset(["renamed.default.svc"])
    world.run(60)
    verify(world, "renamed.default.svc")
    assert not world.writes


def test_a_step_under_way_does_not_bring_back_the_old_host():
    world = running(replicas=1)
    replica = world.replicas[0]
    replica.wake()
    world.hosts = frozenset(["renamed.default.svc"])
    replica.rotator.renew(world.hosts)
    world.run(0.1)
    verify(world, "renamed.default.svc")


@pytest.mark.parametrize("damage", ["wiped", "stanza", "foreign"])
def test_a_damaged_bundle_is_repaired_with_one_write(damage):
    world = running()
    foreign = [new_authority("other", world.now, DAY).certificate]
    certificates = {"wiped": [], "stanza": world.bundles()[0].certificates, "foreign": foreign}[damage]
    world.set_bundle("crd0", certificates, intact=damage != "stanza")
    world.run(0.1)
    assert world.settled()
    assert world.writes == {"bundle": 1}


def test_a_bundle_is_repaired_while_the_secret_cannot_be_written():
    world = running()
    world.unwritable.add("secret")
    world.set_keys(Keys(), exists=False)
    world.wipe("crd0")
    world.run(1)
    assert world.bundles()[0].certificates == {world.authorities[0].certificate}


def test_a_crd_that_cannot_be_written_does_not_take_the_others_down():
    world = running(SHORT)
    world.unwritable.add("crd0")
    world.run(60)
    assert len(world.authorities) >= 3
    assert_always_trusted(world, but=["crd0"])


def test_a_draining_replica_changes_nothing_shared_and_keeps_its_ca_trusted():
    world = running(replicas=1)
    world.replicas[0].drain(60)
    world.set_keys(Keys(), exists=False)
    world.run(30)
    assert not world.writes
    world.start()
    world.run_until(world.settled, within=60)
    assert_always_trusted(world)


def test_a_claim_whose_reply_was_lost_is_withdrawn():
    world = running(replicas=1)
    replica, first = world.replicas[0], world.keys
    world.set_keys(Keys(new_authority("other", world.now, DAY)))

    async def claim(certificates):
        del replica.claim
        await replica.claim(certificates)
        world.set_keys(first)
        world.down_until = world.now + 1
        await replica.claims()

    replica.claim = claim
    world.run(60)
    assert world.writes["claim"]
    assert world.settled()


def test_a_ca_that_stopped_being_current_during_a_slow_claim_is_never_served():
    world = running(replicas=1)
    joiner = world.start()

    async def claim(certificates):
        del joiner.claim
        world.set_keys(Keys(), exists=False)
        await pause(60)
        await joiner.claim(certificates)

    joiner.claim = claim
    world.run(120)
    assert joiner.served
    assert_always_trusted(world)


def test_a_certificate_that_could_not_be_served_is_issued_again():
    world = running(SHORT, replicas=1)
    replica = world.replicas[0]
    renamed = HOSTS | {"renamed.default.svc"}
    replica.serve = Mock(side_effect=OSError("No space left on device"))
    with pytest.raises(OSError):
        replica.rotator.renew(renamed)
    del replica.serve
    replica.rotator.renew(renamed)
    verify(world, "renamed.default.svc")


def test_a_clock_that_is_set_back_brings_a_new_serving_certificate():
    world = running(replicas=1)
    replica = world.replicas[0]
    replica.skew = 20 * DAY
    world.run(60)
    replica.skew = 0
    world.run(60)
    verify(world)


def test_no_repr_shows_a_key():
    world = running()
    rotator = world.replicas[0].rotator
    shown = repr([world.keys, rotator.leaf, vars(rotator)])
    assert "CERTIFICATE" in shown
    for pair in rotator.authority, rotator.leaf:
        assert pair.key.splitlines()[2].decode() not in shown
