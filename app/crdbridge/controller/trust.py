"""The two ways to be trusted by the apiserver: our own CA, or a certificate that someone else keeps."""

import time
from collections.abc import Callable
from typing import Protocol

from crdbridge import logs
from crdbridge.cluster import urls
from crdbridge.cluster.client import Cluster
from crdbridge.cluster.mirror import Mirror
from crdbridge.controller.blocking import off_loop
from crdbridge.controller.roster import Roster
from crdbridge.controller.secret import Secret
from crdbridge.controller.settings import Settings
from crdbridge.controller.stanzas import Stanzas
from crdbridge.controller.watched import Watched
from crdbridge.upgrade import stanza
from crdbridge.upgrade.member import DRAINING
from crdbridge.webhook.tls import Tls
from crdbridge_certs.inspecting import anchors, certificates
from crdbridge_certs.interfaces import Bundle, Keys
from crdbridge_certs.issuing import Pair
from crdbridge_certs.rotator import Policy, Rotator
from crdbridge_converters.crd import Crd


class Trust(Protocol):
    def authorities(self) -> frozenset[bytes] | None:
        """What a caBundle should hold, or None where that is not ours to say."""

    async def step(self) -> bool:
        """True while a change is under way."""

    def renew(self) -> None:
        """What can be done for the certificate without the apiserver."""


class GivenTrust:
    def __init__(self, tls: Tls, watched: list[Watched], roster: Roster, stanzas: Stanzas) -> None:
        self._tls, self._watched, self._roster, self._stanzas = tls, watched, roster, stanzas

    def authorities(self) -> None:
        return None

    async def step(self) -> bool:
        kept = self._stanzas.kept(self._watched).values()
        # So that a release that turns to the rotator keeps this replica trusted until it stops.
        vouching = anchors(self._tls.chain, {ca for live in kept for ca in stanza.trusted(live)})
        await off_loop(self._roster.announce, authorities=sorted(ca.decode() for ca in vouching))
        broken = [live for live in kept if not self._stanzas.is_intact(live)]
        for live in broken if self._roster.me.state != DRAINING else ():
            await off_loop(self._stanzas.repair, live, None)
        return bool(broken)

    def renew(self) -> None:
        """The process reloads the files, in a cluster or not."""


class OwnTrust:
    """The rotator, and its store."""

    def __init__(
        self,
        tls: Tls,
        watched: list[Watched],
        roster: Roster,
        stanzas: Stanzas,
        cluster: Cluster,
        settings: Settings,
        changed: Callable[[], None],
    ) -> None:
        self._tls, self._watched, self._roster, self._stanzas = tls, watched, roster, stanzas
        self._secret = Secret(cluster, settings)
        self._kept: dict[str, Crd] = {}
        self.rotator = Rotator(
            Policy(settings.name, settings.ca_lifetime, settings.cert_lifetime), self, time
        )
        secrets = urls.core("secrets", settings.home)
        Mirror.of_one(cluster, secrets, self._secret.name, lambda _: changed()).start()

    def authorities(self) -> frozenset[bytes]:
        return self.rotator.wanted

    async def step(self) -> bool:
        progress = await self.rotator.step(self._hosts(), passive=self._roster.me.state == DRAINING)
        return progress.change_under_way

    def renew(self) -> None:
        self.rotator.renew(self._hosts())

    def _hosts(self) -> frozenset[str]:
        """While a Service's name changes, either name may lead to any replica."""
        return frozenset(member.host for member in self._roster.watched().values() if member.host)

    async def bundles(self) -> list[Bundle]:
        self._kept = self._stanzas.kept(self._watched)
        return [
            Bundle(name, live.revision, stanza.trusted(live), self._stanzas.is_intact(live))
            for name, live in self._kept.items()
        ]

    async def secret(self) -> tuple[Keys, str | None]:
        return await off_loop(self._secret.read)

    async def claims(self) -> set[bytes]:
        members = await off_loop(self._roster.listed)
        return {
            ca for member in members.values() for ca in certificates("".join(member.authorities).encode())
        }

    async def write_bundle(self, bundle: Bundle, certificates: frozenset[bytes]) -> None:
        await off_loop(self._stanzas.repair, self._kept[bundle.name], certificates)

    async def write_secret(self, keys: Keys, revision: str | None) -> None:
        await off_loop(self._secret.write, keys, revision)

    async def claim(self, certificates: frozenset[bytes]) -> None:
        await off_loop(self._roster.announce, authorities=sorted(ca.decode() for ca in certificates))

    def serve(self, leaf: Pair) -> None:
        self._tls.use(leaf.certificate, leaf.key)
        logs.info("serving a new certificate")
