"""The two ways to be trusted by the apiserver: our own CA, or a certificate that someone else keeps."""

from collections.abc import Callable, Collection
from typing import Protocol

from crdbridge import logs
from crdbridge.cluster import urls
from crdbridge.cluster.mirror import Mirror
from crdbridge.controller.blocking import off_loop
from crdbridge.controller.context import Context
from crdbridge.controller.leases import Leases
from crdbridge.controller.secret import Secret
from crdbridge.controller.stanza_repair import StanzaRepair
from crdbridge.state import stanza
from crdbridge.state.replicas import DRAINING
from crdbridge.webhook.tls import Tls
from crdbridge_certs.inspecting import anchors, certificates
from crdbridge_certs.interfaces import Bundle, Keys
from crdbridge_certs.issuing import Pair
from crdbridge_certs.rotator import Policy, Rotator
from crdbridge_converters.crd import Crd


class Trust(Protocol):
    def authorities(self) -> frozenset[bytes] | None:
        """What a caBundle should hold, or None where that is not ours to say."""

    def unusable_crds(self) -> Collection[str]:
        """Those that trust no replica and refuse our writes. Waiting for one would only harm the others."""

    async def step(self) -> bool:
        """True while a change is under way."""

    def renew(self) -> None:
        """What can be done for the certificate without the apiserver."""


class GivenTrust:
    def __init__(self, tls: Tls, leases: Leases, stanzas: StanzaRepair) -> None:
        self._tls, self._leases, self._stanzas = tls, leases, stanzas

    def authorities(self) -> None:
        return None

    def unusable_crds(self) -> Collection[str]:
        return ()

    async def step(self) -> bool:
        ours = self._stanzas.ours().values()
        # So that a release that turns to the rotator keeps this replica trusted until it stops.
        vouching = anchors(self._tls.chain, {ca for live in ours for ca in stanza.trusted(live)})
        await off_loop(self._leases.announce, authorities=sorted(ca.decode() for ca in vouching))
        broken = [live for live in ours if not self._stanzas.is_intact(live)]
        for live in broken:
            self._stanzas.repair(live, None)
        return bool(broken)

    def renew(self) -> None:
        """The process reloads the files, in a cluster or not."""


class OwnTrust:
    """The rotator, and its store."""

    def __init__(
        self, tls: Tls, context: Context, stanzas: StanzaRepair, changed: Callable[[], None]
    ) -> None:
        cluster, settings = context.cluster, context.settings
        self._tls, self._leases, self._stanzas = tls, context.leases, stanzas
        self._secret = Secret(cluster, settings)
        self._ours: dict[str, Crd] = {}
        self._unusable: dict[str, Crd] = {}
        policy = Policy(settings.name, settings.ca_lifetime, settings.cert_lifetime)
        self.rotator = Rotator(policy, self, cluster.clock)
        secrets = urls.core("secrets", settings.home)
        Mirror.of_one(cluster, secrets, self._secret.name, lambda _: changed()).start()

    def authorities(self) -> frozenset[bytes]:
        return self.rotator.wanted

    def unusable_crds(self) -> Collection[str]:
        return self._unusable.keys()

    async def step(self) -> bool:
        progress = await self.rotator.step(self._hosts(), passive=self._leases.me.state == DRAINING)
        for live in self._unusable.values():
            self._stanzas.repair(live, self.rotator.wanted)
        return progress.change_under_way or bool(self._unusable)

    def renew(self) -> None:
        self.rotator.renew(self._hosts())

    def _hosts(self) -> frozenset[str]:
        """While a Service's name changes, either name may lead to any replica."""
        return frozenset(replica.host for replica in self._leases.watched().values() if replica.host)

    async def bundles(self) -> list[Bundle]:
        self._ours = self._stanzas.ours()
        self._unusable = {
            name: live
            for name, live in self._ours.items()
            if self._stanzas.is_refused(name) and self.rotator.wanted.isdisjoint(stanza.trusted(live))
        }
        return [
            Bundle(name, live.revision, stanza.trusted(live), self._stanzas.is_intact(live))
            for name, live in self._ours.items()
            if name not in self._unusable
        ]

    async def secret(self) -> tuple[Keys, str | None]:
        return await off_loop(self._secret.read)

    async def claims(self) -> set[bytes]:
        replicas = await off_loop(self._leases.listed)
        return {
            ca for replica in replicas.values() for ca in certificates("".join(replica.authorities).encode())
        }

    async def write_bundle(self, bundle: Bundle, certificates: frozenset[bytes]) -> None:
        self._stanzas.repair(self._ours[bundle.name], certificates)

    async def write_secret(self, keys: Keys, revision: str | None) -> None:
        await off_loop(self._secret.write, keys, revision)

    async def claim(self, certificates: frozenset[bytes]) -> None:
        await off_loop(self._leases.announce, authorities=sorted(ca.decode() for ca in certificates))

    def serve(self, leaf: Pair) -> None:
        self._tls.use(leaf.certificate, leaf.key)
        logs.info("serving a new certificate")
