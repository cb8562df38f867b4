"""The two ways to be trusted by the apiserver: our own CA, or a certificate that someone else keeps."""

import base64
from collections.abc import Callable, Collection

from crdbridge import logs
from crdbridge.cluster import api_errors, urls
from crdbridge.cluster.client import Cluster
from crdbridge.cluster.mirror import Mirror
from crdbridge.controller.context import Context
from crdbridge.controller.leases import Leases
from crdbridge.controller.reconcilers import StanzaReconciler
from crdbridge.controller.registration import Registration
from crdbridge.controller.settings import Settings
from crdbridge.state import stanza
from crdbridge.state.replicas import DRAINING, LABEL
from crdbridge.threads import off_loop
from crdbridge.webhook.tls import Tls
from crdbridge_certs.inspecting import anchors, authority, certificates, expires
from crdbridge_certs.interfaces import Bundle, Conflict, Keys
from crdbridge_certs.issuing import Pair
from crdbridge_certs.rotator import Policy, Rotator
from crdbridge_converters.crd import Crd

_SLOTS = (("ca.crt", "ca.key"), ("next.crt", "next.key"))
_HOOK = "the admission hook"
"""The name of its bundles. The rotator waits for them, but they follow their CRDs' without being told."""


class GivenTrust:
    """Someone else keeps the certificate and the caBundle. We keep only the rest of the stanza."""

    authorities = None
    """What a caBundle should hold is not ours to say."""
    unusable: Collection[str] = ()

    def __init__(self, tls: Tls, leases: Leases, stanzas: StanzaReconciler) -> None:
        self._tls, self._leases, self._stanzas = tls, leases, stanzas

    async def step(self) -> bool:
        """True while a change is under way."""
        ours = self._stanzas.ours().values()
        # So that a release that turns to the rotator keeps this replica trusted until it stops.
        vouching = anchors(self._tls.chain, {ca for live in ours for ca in stanza.trusted(live)})
        await off_loop(self._leases.announce, authorities=sorted(ca.decode() for ca in vouching))
        broken = [live for live in ours if not self._stanzas.is_intact(live)]
        for live in broken:
            self._stanzas.repair(live, None)
        return bool(broken)


class OwnTrust:
    """The rotator, and its store."""

    def __init__(
        self,
        tls: Tls,
        context: Context,
        stanzas: StanzaReconciler,
        registration: Registration,
        changed: Callable[[], None],
    ) -> None:
        cluster, settings = context.cluster, context.settings
        self._tls, self._leases, self._stanzas = tls, context.leases, stanzas
        self._registration = registration
        self._secret = Secret(cluster, settings)
        self._ours: dict[str, Crd] = {}
        self.unusable: dict[str, Crd] = {}
        """The CRDs that trust no replica and refuse our writes. Waiting for one would harm the others."""
        policy = Policy(settings.name, settings.ca_lifetime, settings.cert_lifetime)
        self.rotator = Rotator(policy, self, cluster.clock)
        secrets = urls.core("secrets", settings.home)
        Mirror.of_one(cluster, secrets, self._secret.name, lambda _: changed()).start()

    @property
    def authorities(self) -> frozenset[bytes]:
        return self.rotator.wanted

    async def step(self) -> bool:
        progress = await self.rotator.step(self._hosts(), passive=self._leases.me.state == DRAINING)
        for live in self.unusable.values():
            self._stanzas.repair(live, self.rotator.wanted)
        return progress.change_under_way or bool(self.unusable)

    def renew(self) -> None:
        """What can be done for the certificate without the apiserver."""
        self.rotator.renew(self._hosts())

    def expires(self) -> float:
        return expires(self.rotator.authority.certificate) if self.rotator.authority else 0

    def _hosts(self) -> frozenset[str]:
        """While a Service's name changes, either name may lead to any replica."""
        return frozenset(replica.host for replica in self._leases.watched().values() if replica.host)

    async def bundles(self) -> list[Bundle]:
        self._ours = self._stanzas.ours()
        self.unusable = {
            name: live
            for name, live in self._ours.items()
            if self._stanzas.is_refused(name) and self.rotator.wanted.isdisjoint(stanza.trusted(live))
        }
        usable = {name: live for name, live in self._ours.items() if name not in self.unusable}
        of_crds = [
            Bundle(name, live.revision, stanza.trusted(live), self._stanzas.is_intact(live))
            for name, live in usable.items()
        ]
        of_hook = [Bundle(_HOOK, "", each) for name in usable for each in self._registration.bundles(name)]
        return of_crds + of_hook

    async def secret(self) -> tuple[Keys, str | None]:
        return await off_loop(self._secret.read)

    async def claims(self) -> set[bytes]:
        replicas = await off_loop(self._leases.listed)
        return {
            ca for replica in replicas.values() for ca in certificates("".join(replica.authorities).encode())
        }

    async def write_bundle(self, bundle: Bundle, certificates: frozenset[bytes]) -> None:
        if bundle.name != _HOOK:
            self._stanzas.repair(self._ours[bundle.name], certificates)

    async def write_secret(self, keys: Keys, revision: str | None) -> None:
        await off_loop(self._secret.write, keys, revision)

    async def claim(self, certificates: frozenset[bytes]) -> None:
        await off_loop(self._leases.announce, authorities=sorted(ca.decode() for ca in certificates))

    def serve(self, leaf: Pair) -> None:
        self._tls.use(leaf.certificate, leaf.key)
        logs.info("serving a new certificate")


Trust = GivenTrust | OwnTrust


class SecretUnusable(api_errors.ClusterError):
    pass


class Secret:
    """It holds the CAs. This is stored data: docs/formats.md describes it."""

    def __init__(self, cluster: Cluster, settings: Settings) -> None:
        self._cluster, self._labels = cluster, {LABEL: settings.name}
        self.name, self._namespace = f"{settings.name}-tls", settings.home
        self._path = urls.core("secrets", settings.home, self.name)

    def read(self) -> tuple[Keys, str | None]:
        try:
            secret = self._cluster.get(self._path, timeout=10)
        except api_errors.ApiError as error:
            raise self._unusable("read", error) from None
        if secret is None:
            return Keys(), None
        data = secret.get("data") or {}
        pairs = (authority(*(base64.b64decode(data.get(key) or "") for key in slot)) for slot in _SLOTS)
        return Keys(*pairs), secret["metadata"]["resourceVersion"]

    def write(self, keys: Keys, revision: str | None) -> None:
        data: dict[str, str | None] = {}
        for (certificate, key), pair in zip(_SLOTS, (keys.current, keys.next), strict=True):
            # None takes an entry out, in a merge patch.
            data[certificate] = base64.b64encode(pair.certificate).decode() if pair else None
            data[key] = base64.b64encode(pair.key).decode() if pair else None
        metadata = {"name": self.name, "labels": self._labels, "resourceVersion": revision}
        secret = {"apiVersion": "v1", "kind": "Secret", "metadata": metadata}
        try:
            if revision:
                self._cluster.merge(self._path, secret | {"data": data}, timeout=10)
            else:
                filled = {key: value for key, value in data.items() if value}
                self._cluster.create_named(self._path, secret | {"data": filled}, timeout=10)
        except api_errors.ApiError as error:
            if error.code == 409 or (revision and error.code == 404):
                raise Conflict from None
            raise self._unusable("write", error) from None
        logs.info("publishing a new CA" if keys.next else "switching to the new CA", secret=self.name)

    def _unusable(self, verb: str, error: api_errors.ApiError) -> SecretUnusable:
        problem = f"cannot {verb} the Secret {self._namespace}/{self.name}, so no CA can be renewed"
        deleting = f"kubectl delete secret {self.name} --namespace={self._namespace}"
        way_out = f". If it is immutable, have a new one made with: {deleting}" if error.code == 422 else ""
        return SecretUnusable(f"{problem}: {error.without_values()}{way_out}")
