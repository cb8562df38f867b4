"""Replicas, a Secret, Leases, CRDs and apiservers on a virtual clock."""

import heapq
import itertools
import math
import random
import types
from collections import Counter
from dataclasses import dataclass, field

from crdbridge_certs.interfaces import Bundle, Conflict, Keys
from crdbridge_certs.issuing import new_authority
from crdbridge_certs.rotator import Rotator

EPOCH = 1_800_000_000
HOSTS = frozenset(["crdbridge.default.svc"])


class Outage(Exception):
    pass


@dataclass
class Weather:
    """Times are upper bounds in seconds, and `errors` is a chance for each call."""

    latency: float = 0.001
    errors: float = 0
    lag: float = 0
    skew: float = 0
    delays: list = field(default_factory=lambda: [0.05])
    """For each apiserver, to load a caBundle."""
    reaping: float = 15


@types.coroutine
def pause(seconds):
    yield seconds


class World:
    def __init__(self, policy, seed=0, crds=2, rotator=Rotator):
        self.policy, self.rotator, self.random, self.weather = policy, rotator, random.Random(seed), Weather()
        self.now = EPOCH + self.random.random()
        self._events, self._order = [], itertools.count()
        self.keys, self.revision, self.claims, self.hosts = Keys(), None, {}, HOSTS
        self.replicas, self.authorities, self.writes = [], [], Counter()
        self.down_until, self.unwritable, self.wiped = 0, set(), set()
        self.doomed = 0
        """How many of the next writes are their writer's last act."""
        self.idle, self.renewing = min(30, policy.ca_lifetime / 50), 1
        self.history = {}
        """Each CRD's bundles, with the time that each was written."""
        for number in range(crds):
            self.wipe(f"crd{number}")

    def after(self, seconds, action):
        heapq.heappush(self._events, (self.now + seconds, next(self._order), action))

    def run(self, seconds):
        end = self.now + seconds
        while self._events and self._events[0][0] <= end:
            self.now, _, action = heapq.heappop(self._events)
            action()
        self.now = end

    def run_until(self, condition, within):
        for _ in range(100):
            if condition():
                return
            self.run(within / 100)
        assert condition(), f"no progress in {within:g} s"

    def start(self):
        self.replicas.append(Replica(self))
        return self.replicas[-1]

    def install(self, age):
        """As an earlier replica would have left it."""
        lifetime = self.policy.ca_lifetime
        self.set_keys(Keys(new_authority("earlier", self.now - age * lifetime, lifetime)))
        for name in self.history:
            bundle = Bundle(name, "installed", frozenset([self.keys.current.certificate]))
            self.history[name] = [(0, bundle)]

    def set_keys(self, keys, exists=True):
        self.keys, self.revision = keys, str(next(self._order)) if exists else None
        self.authorities += [ca for ca in (keys.current, keys.next) if ca and ca not in self.authorities]
        self._notify()

    def set_bundle(self, name, certificates, intact=True):
        bundle = Bundle(name, str(next(self._order)), frozenset(certificates), intact)
        self.history.setdefault(name, []).append((self.now, bundle))
        self._notify()
        return bundle

    def wipe(self, name):
        self.wiped.add(self.set_bundle(name, [], intact=False))

    def bundles(self, ago=0):
        seen = []
        for history in self.history.values():
            for written, bundle in reversed(history):
                if written <= self.now - ago:
                    seen.append(bundle)
                    break
        return seen

    def live(self):
        return [replica for replica in self.replicas if replica.stopped == math.inf]

    def settled(self):
        """One CA, and everyone serves from it."""
        current = self.keys.current
        return (
            current is not None
            and self.keys.next is None
            and all(bundle.certificates == {current.certificate} for bundle in self.bundles())
            and all(bundle.intact for bundle in self.bundles())
            and all(replica.rotator.authority == current for replica in self.live())
        )

    def _notify(self):
        for replica in self.live():
            self.after(replica.lag, replica.wake)


class Replica:
    """A rotator's Store and Clock, and the two tasks that drive it."""

    def __init__(self, world):
        self.world, weather = world, world.weather
        self.skew = world.random.uniform(-weather.skew, weather.skew)
        self.lag = world.random.uniform(0, weather.lag)
        self.started, self.stopped, self.passive, self.served = world.now, math.inf, False, []
        self.rotator = world.rotator(world.policy, self, self)
        self.stall = 0
        """Added to the next call."""
        self.informed = -math.inf
        """When the last step that succeeded began."""
        self._step, self._woken, self._due, self._began = None, False, 0, 0
        world.after(0, self.wake)
        world.after(0, self._renew)

    def crash(self):
        self._end(self.world.weather.reaping)

    def drain(self, seconds):
        self.passive = True
        self.world.after(seconds, lambda: self._end(0))

    def _end(self, lease_left):
        self.stopped = min(self.stopped, self.world.now)
        self.world.after(lease_left, lambda: self.world.claims.pop(self, None))

    def _renew(self):
        if self.world.now < self.stopped:
            self.rotator.renew(self.world.hosts)
            self.world.after(self.world.renewing, self._renew)

    def wake(self):
        self._woken = self._step is not None
        if self._step is None and self.world.now < self.stopped:
            self._began = self.world.now
            self._step = self.rotator.step(self.world.hosts, passive=self.passive)
            self._resume()

    def _resume(self):
        world = self.world
        if world.now >= self.stopped:
            self._step.close()
            return
        try:
            world.after(self._step.send(None), self._resume)
        except StopIteration as done:
            self.informed = self._began
            self._rest(busy=done.value.change_under_way)
        except Outage:
            self._rest(busy=True)

    def _rest(self, busy):
        world = self.world
        wait = 0 if self._woken else min(1, world.policy.short_wait / 4) if busy else world.idle
        self._step, self._due = None, world.now + wait
        world.after(wait, lambda: world.now >= self._due and self._step is None and self.wake())

    def _travel(self):
        stall, self.stall = self.stall, 0
        return pause(stall + self.world.random.random() * self.world.weather.latency)

    def _may_fail(self):
        world = self.world
        if world.now < world.down_until or world.random.random() < world.weather.errors:
            raise Outage

    def _wrote(self, kind):
        self.world.writes[kind] += 1
        if self.world.doomed and not self.passive:
            self.world.doomed -= 1
            self.crash()
            self.world.start()
            raise Outage
        # Writes are few, and a lost reply to one is what matters most.
        if self.world.random.random() < 10 * self.world.weather.errors:
            raise Outage

    def time(self):
        return self.world.now + self.skew

    def monotonic(self):
        return self.world.now - self.started

    async def bundles(self):
        await self._travel()
        self._may_fail()
        return self.world.bundles(ago=self.lag)

    async def secret(self):
        await self._travel()
        self._may_fail()
        return self.world.keys, self.world.revision

    async def claims(self):
        await self._travel()
        self._may_fail()
        return set().union(*self.world.claims.values())

    async def write_bundle(self, bundle, certificates):
        await self._travel()
        self._may_fail()
        if self.world.history[bundle.name][-1][1] == bundle and bundle.name not in self.world.unwritable:
            self.world.set_bundle(bundle.name, certificates)
            self._wrote("bundle")

    async def write_secret(self, keys, revision):
        await self._travel()
        self._may_fail()
        if "secret" in self.world.unwritable:
            raise Outage
        if revision != self.world.revision:
            raise Conflict
        self.world.set_keys(keys)
        self._wrote("secret")

    async def claim(self, certificates):
        await self._travel()
        self._may_fail()
        self.world.claims[self] = certificates
        self._wrote("claim")

    def serve(self, leaf):
        self.served.append((self.world.now, leaf))
