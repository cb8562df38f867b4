"""Keeping every serving certificate trusted at every moment, with no leader.

A replica's claim says that it serves from a CA, or is about to.
A caBundle holds the Secret's CAs and every claimed one. A step reads the bundles, then the Secret, then the
claims, and a replica claims a CA and then confirms that it is current before it serves from it. So a step
that finds a CA gone from the Secret also finds every claim to it.
"""

import math
from contextlib import suppress
from dataclasses import dataclass

from crdbridge_certs.inspecting import age, expires
from crdbridge_certs.interfaces import Bundle, Clock, Conflict, Keys, Store
from crdbridge_certs.issuing import Pair, new_authority, new_leaf

_ROTATE_AT = 2 / 3
_GIVE_UP_WAITING_AT = 0.95
_RENEW_AT = 1 / 2
_ROUNDS = 3
"""Enough for a first start to make a CA, promote it and serve from it in one step."""


@dataclass(frozen=True)
class Policy:
    name: str
    ca_lifetime: float
    cert_lifetime: float

    @property
    def bundle_wait(self) -> float:
        """How long a slow apiserver is given to load a new caBundle."""
        return min(300, self.ca_lifetime / 20)

    @property
    def short_wait(self) -> float:
        """The wait where a long one would fail requests, as when there is no CA to sign with."""
        return min(5, self.bundle_wait)


@dataclass(frozen=True)
class Progress:
    change_under_way: bool
    """If so, the next step should follow soon."""


class Rotator:
    def __init__(self, policy: Policy, store: Store, clock: Clock) -> None:
        self._policy = policy
        self._store = store
        self._clock = clock
        self._in_every_bundle_since: dict[bytes, float] = {}
        self._in_some_bundle_since: dict[bytes, float] = {}
        self._once_missing: set[bytes] = set()
        self._claimed: frozenset[bytes] = frozenset()
        self._claim_in_doubt = False
        self._switched_at = -math.inf
        self._hosts: frozenset[str] = frozenset()
        self._leaf_hosts: frozenset[str] = frozenset()
        self.authority: Pair | None = None
        self.leaf: Pair | None = None
        self.wanted: frozenset[bytes] = frozenset()
        """What a caBundle should hold, as of the last step: take one just before creating a CRD."""

    async def step(self, hosts: frozenset[str], *, passive: bool = False) -> Progress:
        """Do whatever is due. A passive replica looks after its own certificate only."""
        self._hosts = hosts
        for _ in range(_ROUNDS):
            bundles = await self._store.bundles()
            keys, revision = await self._store.secret()
            # Before the Secret is written, so that a Secret that cannot be does not stop repairs.
            progress = await self._align_with_secret(keys, bundles, passive)
            if passive or (advanced := self._next_keys(keys, bundles)) == keys:
                return progress
            with suppress(Conflict):
                await self._store.write_secret(advanced, revision)
        return Progress(change_under_way=True)

    def renew(self, hosts: frozenset[str]) -> None:
        """Needs no store, so it goes on through an outage."""
        self._hosts = hosts
        if self.authority is None or self.leaf is None or self._expired(self.authority):
            return
        life_used = age(self.leaf.certificate, self._clock.time())
        extensible = expires(self.leaf.certificate) < expires(self.authority.certificate)
        # A negative age means that the clock was set back.
        if life_used < 0 or (life_used >= _RENEW_AT and extensible) or not hosts <= self._leaf_hosts:
            self._issue(self.authority)

    async def _align_with_secret(self, keys: Keys, bundles: list[Bundle], passive: bool) -> Progress:
        """Bring the bundles and our own certificate into line with the Secret."""
        stored = {pair.certificate for pair in (keys.current, keys.next) if pair}
        self._observe(stored, bundles)
        self.wanted = frozenset(stored | await self._store.claims() | self._claimed)
        stale = [bundle for bundle in bundles if bundle.certificates != self.wanted or not bundle.intact]
        if self.wanted and not passive:
            for bundle in stale:
                await self._store.write_bundle(bundle, self.wanted)
        if keys.current and keys.current != self.authority and self._may_switch(keys.current):
            await self._switch(keys.current)
        self.renew(self._hosts)
        await self._release_old_claims()
        rotating = keys.next is not None or keys.current != self.authority or self.wanted != stored
        return Progress(change_under_way=rotating or bool(stale))

    def _issue(self, authority: Pair) -> None:
        leaf = new_leaf(authority, self._hosts, self._clock.time(), self._policy.cert_lifetime)
        self._store.serve(leaf)
        self.authority, self.leaf, self._leaf_hosts = authority, leaf, self._hosts

    def _observe(self, stored: set[bytes], bundles: list[Bundle]) -> None:
        everywhere = {ca for ca in stored if all(ca in bundle.certificates for bundle in bundles)}
        somewhere = {ca for ca in stored if any(ca in bundle.certificates for bundle in bundles)}
        now = self._clock.monotonic()
        self._in_every_bundle_since = {ca: self._in_every_bundle_since.get(ca, now) for ca in everywhere}
        self._in_some_bundle_since = {ca: self._in_some_bundle_since.get(ca, now) for ca in somewhere}
        self._once_missing = (self._once_missing & stored) | (stored - everywhere)

    def _waited(self, since: float | None, seconds: float, replaced: Pair | None = None) -> bool:
        """The wait takes at most half of what is left of the CA being replaced."""
        if since is None:
            return False
        if replaced and not self._expired(replaced):
            seconds = min(seconds, expires(replaced.certificate) - self._clock.time())
        return self._clock.monotonic() - since >= seconds

    def _expired(self, pair: Pair) -> bool:
        return expires(pair.certificate) <= self._clock.time()

    def _running_out(self, pair: Pair | None) -> bool:
        return pair is not None and age(pair.certificate, self._clock.time()) >= _GIVE_UP_WAITING_AT

    def _next_keys(self, keys: Keys, bundles: list[Bundle]) -> Keys:
        now, policy = self._clock.time(), self._policy
        life_used = age(keys.current.certificate, now) if keys.current else 1
        if keys.next is None or self._expired(keys.next):
            if life_used < _ROTATE_AT:
                return Keys(keys.current)
            return Keys(keys.current, new_authority(policy.name, now, policy.ca_lifetime))
        if life_used < 1:
            wait = policy.bundle_wait
        elif bundles:
            wait = policy.short_wait
        else:
            wait = 0
        since = self._in_every_bundle_since.get(keys.next.certificate)
        if since is None and self._running_out(keys.current or self.authority):
            # One CRD that cannot be written must not take the others down with it.
            since = self._in_some_bundle_since.get(keys.next.certificate)
        return Keys(keys.next) if self._waited(since, wait, keys.current) else keys

    def _may_switch(self, current: Pair) -> bool:
        if self._expired(current):
            return False
        since = self._in_every_bundle_since.get(current.certificate)
        if self.authority is None:
            # Whoever made it current has waited, unless it went missing since.
            return self._waited(
                since, self._policy.short_wait if current.certificate in self._once_missing else 0
            )
        if since is None and self._running_out(self.authority):
            since = self._in_some_bundle_since.get(current.certificate)
        return self._waited(since, self._policy.short_wait, self.authority)

    async def _switch(self, current: Pair) -> None:
        await self._claim(self._claimed | {current.certificate})
        keys, _ = await self._store.secret()
        if keys.current == current and not self._expired(current):
            self._issue(current)
            self._switched_at = self._clock.monotonic()

    async def _release_old_claims(self) -> None:
        """A handshake that began before the switch still needs the old CA."""
        if self._clock.monotonic() - self._switched_at >= self._policy.short_wait:
            in_use = [self.authority.certificate] if self.authority else []
            await self._claim(frozenset(in_use))

    async def _claim(self, certificates: frozenset[bytes]) -> None:
        if certificates != self._claimed or self._claim_in_doubt:
            # A call that raises may still have taken effect.
            self._claim_in_doubt = True
            await self._store.claim(certificates)
            self._claimed, self._claim_in_doubt = certificates, False
