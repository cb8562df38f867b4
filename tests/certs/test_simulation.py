"""Seeded schedules of faults. SCHEDULES sets how many; a failure names the seed for `simulate`."""

import dataclasses
import os
import random

import pytest

from crdbridge_certs.interfaces import Keys
from crdbridge_certs.rotator import Policy, Rotator
from tests.certs.trust import assert_always_trusted
from tests.certs.world import Weather, World

SCHEDULES = int(os.environ.get("SCHEDULES", "500"))
LIFETIMES = [(6, 2), (10, 3), (20, 5), (20, 60), (60, 30), (100, 50), (200, 100)] * 5 + [(6000, 600)]


def restart(world):
    world.random.choice(world.live()).crash()
    world.start()


def die_after_a_write(world):
    world.doomed += 1


def roll(world):
    world.random.choice(world.live()).drain(world.random.uniform(0, 4 * world.policy.bundle_wait))
    world.start()


def join(world):
    world.start()


def stall(world):
    world.random.choice(world.live()).stall = world.random.uniform(0, 2 * world.policy.short_wait)


def outage(world):
    world.down_until = world.now + world.random.uniform(0, 1.5 * world.policy.bundle_wait)


def lose_secret(world):
    left = world.random.choice([Keys(), Keys(), Keys(world.keys.current), Keys(None, world.keys.next)])
    world.set_keys(left, exists=left != Keys())


def wipe(world):
    world.wipe(world.random.choice(list(world.history)))


def touch(world):
    """Another writer changes the revision, so that a write under way conflicts."""
    bundle = world.random.choice(world.bundles() or [None])
    if bundle and bundle not in world.wiped:
        world.set_bundle(bundle.name, bundle.certificates)
    world.set_keys(world.keys, exists=world.revision is not None)


def add_crd(world):
    """With `wanted` from a recent step, as the rotator requires."""
    replica = world.random.choice(world.live())
    if replica.rotator.leaf and world.now - replica.informed < world.policy.short_wait / 2:
        world.set_bundle(f"crd{len(world.history)}", replica.rotator.wanted)


DELAYING = [restart, die_after_a_write, roll, stall, outage, lose_secret, wipe]
"""A few at most, since the rotation must fit in the last third of the CA's life."""
HARMLESS = [join, join, touch, add_crd]


def simulate(seed, rotator=Rotator):
    draw = random.Random(seed)
    policy = Policy("sim", *draw.choice(LIFETIMES))
    lifetime, short_wait = policy.ca_lifetime, policy.short_wait
    world = World(policy, seed, crds=draw.randint(1, 3), rotator=rotator)
    faults = draw.choices(DELAYING, k=draw.randint(0, 3)) + draw.choices(HARMLESS, k=draw.randint(0, 3))
    installed = draw.random() < 0.85
    slowest = policy.bundle_wait if installed and lose_secret not in faults else short_wait
    world.weather = Weather(
        latency=short_wait * draw.choice([0.001, 0.02, 0.05]),
        errors=draw.choice([0, 0.005, 0.02]),
        lag=short_wait * draw.choice([0, 0.1, 0.25]),
        skew=min(lifetime / 100, policy.cert_lifetime / 10) * draw.randint(0, 1),
        delays=[slowest * 0.999, slowest * draw.random()],
        reaping=min(15, lifetime / 4),
    )
    if installed:
        world.install(age=0.6)
    for _ in range(draw.randint(1, 3)):
        world.start()
    for fault in faults:
        world.after(draw.uniform(0, lifetime / 4), lambda fault=fault: fault(world))
    world.run(lifetime * (0.3 if draw.random() < 0.9 else 1.5))
    world.weather = dataclasses.replace(world.weather, errors=0)

    def finished():
        return world.settled() and not (installed and world.keys.current == world.authorities[0])

    world.run_until(finished, within=lifetime)
    assert_always_trusted(world)


@pytest.mark.slow
def test_every_serving_certificate_is_always_trusted_and_the_rotation_ends():
    for seed in range(SCHEDULES):
        try:
            simulate(seed)
        except AssertionError as error:
            raise AssertionError(f"seed {seed}: {error}") from error


class NeverWaits(Rotator):
    def _waited(self, since, *_):
        return since is not None


class NeverReadsBack(Rotator):
    def _observe(self, stored, bundles):
        super()._observe(stored, [])


class IgnoresClaims(Rotator):
    async def _claim(self, certificates):
        self._claimed = certificates


class ForgetsHandshakes(Rotator):
    async def _release_old_claims(self):
        self._switched_at = float("-inf")
        await super()._release_old_claims()


class NeverReleases(Rotator):
    async def _release_old_claims(self):
        pass


class NeverRenews(Rotator):
    def renew(self, hosts):
        pass


@pytest.mark.parametrize(
    ("mutant", "symptom"),
    [
        (NeverWaits, "untrusted"),
        (NeverReadsBack, "untrusted"),
        (IgnoresClaims, "untrusted"),
        (ForgetsHandshakes, "untrusted"),
        (NeverReleases, "no progress"),
        (NeverRenews, "expired"),
    ],
)
def test_the_simulation_catches_a_rotator_that_skips_a_precaution(mutant, symptom):
    with pytest.raises(AssertionError, match=symptom):
        for seed in range(2000):
            simulate(seed, mutant)
