"""A replica in a cluster: it joins, becomes ready, keeps the stanzas, and leaves."""

import asyncio
import time
from collections.abc import Awaitable
from contextlib import suppress
from dataclasses import replace

from crdbridge import logs
from crdbridge.cluster.api_errors import ClusterError
from crdbridge.cluster.client import Cluster
from crdbridge.cluster.mirror import NOT_YET_READ
from crdbridge.controller import readiness
from crdbridge.controller.blocking import off_loop
from crdbridge.controller.holds import Holds
from crdbridge.controller.migrator import Migrator
from crdbridge.controller.roster import Roster
from crdbridge.controller.settings import Address, Settings
from crdbridge.controller.stanzas import Stanzas
from crdbridge.controller.steward import Steward
from crdbridge.controller.trust import GivenTrust, OwnTrust, Trust
from crdbridge.controller.watched import Watched
from crdbridge.upgrade.member import DRAINING, READY, STALLED, STARTING, Hold, Member, Offer
from crdbridge.webhook.catalog import Catalog
from crdbridge.webhook.tls import Tls
from crdbridge_converters.errors import InputError

_BETWEEN_ROUNDS = 0.05
_ESTABLISHING_SECONDS = 10


class Membership:
    def __init__(self, catalog: Catalog, tls: Tls, address: Address, settings: Settings) -> None:
        for pipeline in () if settings.attach else catalog.pipelines.values():
            if pipeline.crd.legacy or not pipeline.crd.prunes:
                raise InputError(
                    f"{pipeline.crd.name} is a v1beta1 CRD, or has preserveUnknownFields. "
                    "Run `crdbridge modernize` on its file first"
                )
        cluster = Cluster(settings.kubeconfig, settings.context)
        self._settings = settings = replace(settings, namespace=settings.namespace or cluster.namespace)
        self._tls, self._loop, self._wake = tls, asyncio.get_running_loop(), asyncio.Event()
        self._stewards: list[Steward] = []
        self._migrators: list[Migrator] = []
        self._watched = [
            Watched(name, catalog, cluster, settings, self._changed) for name in catalog.pipelines
        ]
        offers = {each.name: Offer(each.digest, list(each.file.versions)) for each in self._watched}
        me = Member(
            release=settings.release,
            host=address.host,
            address=address.client_config,
            crds=offers,
            migrates=settings.migrate,
        )
        self._roster = roster = Roster(cluster, settings, me, self._changed)
        self._holds = Holds(cluster, settings, catalog.metrics.registry)
        self._stanzas = stanzas = Stanzas(cluster, roster, self._holds, settings)
        self.trust: Trust = (
            GivenTrust(tls, self._watched, roster, stanzas)
            if settings.tls_files
            else OwnTrust(tls, self._watched, roster, stanzas, cluster, settings, self._changed)
        )
        self._stewards += [
            Steward(each, cluster, roster, stanzas, self.trust, self._holds, settings)
            for each in self._watched
        ]
        if settings.migrate:
            self._migrators += [
                Migrator(each, cluster, roster, self._holds, settings) for each in self._watched
            ]
        self._stewards_started: float | None = None
        self._unready: dict[str, Hold] = {}
        self._trouble, self._busy = "", True
        self.unready: str | None = "joining the cluster"

    async def run(self) -> None:
        # The Lease comes first: whoever changes a CRD after we read it must know of us.
        while not await self._tried(off_loop(self._roster.announce)):
            await asyncio.sleep(1)
        self._roster.start()
        for each in self._watched:
            each.mirror.start()
        await asyncio.sleep(_BETWEEN_ROUNDS)
        lifetime = self._settings.ca_lifetime
        while True:
            self._wake.clear()
            self._busy = True
            await self._tried(self._round())
            pause = min(0.2, lifetime / 80) if self.unready else min(1, lifetime / 80)
            with suppress(TimeoutError):
                async with asyncio.timeout(pause if self._busy else min(30, lifetime / 50)):
                    await self._wake.wait()
            await asyncio.sleep(_BETWEEN_ROUNDS)

    async def drain(self) -> None:
        await self._tried(off_loop(self._roster.announce, state=DRAINING))

    async def leave(self) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(off_loop(self._roster.leave), 3)

    def _changed(self) -> None:
        """Called from the watches' threads."""
        with suppress(RuntimeError):  # The loop has closed.
            self._loop.call_soon_threadsafe(self._wake.set)
        for steward in self._stewards:
            steward.wake.set()
        for migrator in self._migrators:
            migrator.wake.set()

    async def _tried(self, work: Awaitable[None]) -> bool:
        try:
            await work
        except ClusterError as error:
            if str(error) != self._trouble and error is not NOT_YET_READ:
                logs.warning("cannot work with the cluster; conversion goes on", error=str(error))
            self._trouble = str(error)
            self.unready = self.unready and self._trouble
            return False
        except Exception:
            logs.crash("cannot keep the CRDs")
            return False
        self._trouble = ""
        return True

    async def _round(self) -> None:
        for mirror in (self._roster.mirror, *(each.mirror for each in self._watched)):
            if mirror.trouble:
                raise mirror.trouble.with_traceback(None)
        busy = await self.trust.step()
        if not busy:
            self._stanzas.all_repaired(self._watched)
        if self._tls.chain and self._stewards_started is None:
            self._stewards_started = time.monotonic()
            for steward in self._stewards:
                steward.start()
            for migrator in self._migrators:
                migrator.start()
        if self.unready and self._roster.me.state != DRAINING:
            self.unready = await self._decide_readiness()
        self._busy = busy or (self.unready is not None and self._roster.me.state != STALLED)

    async def _decide_readiness(self) -> str | None:
        if self._stewards_started is None:
            return "waiting for a CA that every CRD trusts"
        looked = all(steward.has_looked for steward in self._stewards)
        crds = {each.name: each.live for each in self._watched if each.live}
        roster, given = self._roster, bool(self._settings.tls_files)
        holds = readiness.stalls(crds, roster.me, roster.watched())
        if not holds:
            # A stalled replica holds nothing back, so it must stop being one before it looks again.
            await off_loop(roster.announce, state=STARTING, stalled="")
            holds = readiness.stalls(crds, roster.me, await off_loop(roster.listed))
        if holds:
            await off_loop(roster.announce, state=STALLED, stalled=next(iter(holds.values())).message)
        for name in readiness.distrusting(crds, self._tls.chain, roster.watched(), given):
            holds.setdefault(
                name, Hold("untrusted", f"the caBundle of {name} does not trust our certificate")
            )
        for name in holds.keys() | self._unready.keys():
            self._holds.set(name, "readiness", holds.get(name))
        self._unready = holds
        if holds:
            return "\n".join(hold.message for hold in holds.values())
        installed = looked and all(live.established for live in crds.values())
        if not installed and time.monotonic() - self._stewards_started < _ESTABLISHING_SECONDS:
            return "installing the CRDs"
        await off_loop(roster.announce, state=READY)
        logs.info("ready", release=self._settings.release)
        return None
