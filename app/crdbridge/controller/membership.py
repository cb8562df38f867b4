"""A replica in a cluster: it joins, keeps its certificate trusted, becomes ready, and leaves."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace

from crdbridge import logs
from crdbridge.cluster.api_errors import Unreachable
from crdbridge.cluster.client import Cluster
from crdbridge.cluster.mirror import NOT_YET_READ
from crdbridge.controller.certificates import GivenTrust, OwnTrust, SecretUnusable, Trust
from crdbridge.controller.context import Context, HoldReports, WatchedCrd
from crdbridge.controller.leases import Leases, Referral
from crdbridge.controller.reconcilers import (
    MigrationReconciler,
    ObservationReconciler,
    ProofReconciler,
    ReleaseReconciler,
    StanzaReconciler,
)
from crdbridge.controller.registration import Registration
from crdbridge.controller.settings import Settings, WebhookAddress
from crdbridge.controller.turns import hold_for
from crdbridge.lifecycle import readiness
from crdbridge.state.holds import Hold, Reason
from crdbridge.state.replicas import DRAINING, READY, STALLED, STARTING, CrdReport, Replica
from crdbridge.threads import WorkQueue, off_loop
from crdbridge.webhook.catalog import Catalog
from crdbridge.webhook.tls import Tls
from crdbridge_converters.carry.annotations import NEWEST_FORMAT
from crdbridge_converters.errors import InputError

_BETWEEN_ROUNDS = 0.05
_ESTABLISHING_SECONDS = 10


class Membership:
    def __init__(self, catalog: Catalog, tls: Tls, address: WebhookAddress, settings: Settings) -> None:
        for crd in (pipeline.crd for pipeline in catalog.pipelines.values()):
            if not settings.attach and (crd.legacy or not crd.prunes):
                raise InputError(
                    f"{crd.name} is a v1beta1 CRD, or has preserveUnknownFields. "
                    "Run `crdbridge modernize` on its file first"
                )
        cluster = Cluster(settings.kubeconfig, settings.context)
        settings = replace(settings, namespace=settings.namespace or cluster.namespace)
        self._tls, self._loop, self._wake = tls, asyncio.get_running_loop(), asyncio.Event()
        self._queues: list[WorkQueue] = []
        crds = {
            name: WatchedCrd(name, catalog, cluster, settings, self._crd_changed)
            for name in catalog.pipelines
        }
        me = Replica(
            release=settings.release,
            host=address.host,
            address=address.client_config,
            crds={name: CrdReport(each.file.digest, each.registry.versions) for name, each in crds.items()},
            migrates=settings.migrate,
            fingerprint=settings.fingerprint,
            carry_format=NEWEST_FORMAT,
            admits=settings.admission,
        )
        leases = Leases(cluster, settings, me, self._replicas_changed)
        holds = HoldReports(cluster, settings, leases, catalog.metrics.registry)
        self._context = context = Context(cluster, settings, leases, holds, crds)
        self._stanzas = stanzas = StanzaReconciler(context)
        self._registration = Registration(context, self._wake_up)
        self.trust: Trust = (
            GivenTrust(tls, leases, stanzas)
            if settings.tls_files
            else OwnTrust(tls, context, stanzas, self._registration, self._wake_up)
        )
        release = ReleaseReconciler(context, lambda: self.trust.authorities)
        proof = ProofReconciler(context, self._wake_up)
        self._queues += [release.queue, proof.queue]
        if settings.observe:
            self._queues.append(ObservationReconciler(context).queue)
        if settings.migrate:
            self._queues.append(MigrationReconciler(context).queue)
        self._startup = Startup(context, tls, self.trust, release, proof)
        self._trouble, self._is_busy = "", True
        self.unready: str | None = "joining the cluster"
        self.has_been_ready = False
        self.referral = Referral(leases, cluster.clock)

    async def run(self, readiness_changed: Callable[[], None]) -> None:
        context = self._context
        # The Lease comes first: whoever changes a CRD after we read it must know of us.
        while not await self._succeeds(off_loop(context.leases.flush)):
            await asyncio.sleep(1)
        context.leases.start()
        self._stanzas.queue.start()
        for watched in context.crds.values():
            watched.mirror.start()
        self._registration.mirror.start()
        while True:
            await asyncio.sleep(_BETWEEN_ROUNDS)
            self._wake.clear()
            self._is_busy = True
            await self._succeeds(self._round(readiness_changed))
            with suppress(TimeoutError):
                async with asyncio.timeout(self._pause()):
                    await self._wake.wait()

    async def drain(self) -> None:
        await self._succeeds(off_loop(self._context.leases.announce, state=DRAINING))

    async def leave(self) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(off_loop(self._context.leases.leave), 3)

    def _pause(self) -> float:
        lifetime = self._context.settings.ca_lifetime
        if not self._is_busy:
            return min(30, lifetime / 50)
        return min(0.2 if self.unready else 1, lifetime / 80)

    def _wake_up(self) -> None:
        """From any thread."""
        with suppress(RuntimeError):  # The loop has closed.
            self._loop.call_soon_threadsafe(self._wake.set)

    def _crd_changed(self, name: str) -> None:
        self._context.leases.report(name, pruning=self._context.crds[name].noticed)
        self._wake_up()
        self._registration.look_again()
        for queue in self._queues:
            queue.add(name)

    def _replicas_changed(self) -> None:
        self._context.choose_carry_format()
        for name in self._context.crds:
            self._crd_changed(name)

    async def _succeeds(self, work: Awaitable[None]) -> bool:
        """A failure holds every CRD. With no answer from the apiserver, only the log can say so."""
        hold = None
        try:
            await work
        except Unreachable as error:
            if str(error) != self._trouble and error is not NOT_YET_READ:
                logs.warning("cannot work with the cluster; conversion goes on", error=str(error))
            self._trouble = str(error)
        except Exception as error:
            hold = hold_for(error, Reason.CERTIFICATE if isinstance(error, SecretUnusable) else None, False)
            self._trouble = hold.message
        else:
            self._trouble = ""
        for name in self._context.crds:
            self._context.holds.set(name, "cluster", hold)
        self.unready = self.unready and (self._trouble or self.unready)
        return not self._trouble

    async def _round(self, readiness_changed: Callable[[], None]) -> None:
        context = self._context
        # First, since these need no call that could fail.
        context.choose_carry_format()
        if not self.unready and (reason := self._startup.why_behind()):
            self.unready = reason
            readiness_changed()
        crd_mirrors = [watched.mirror for watched in context.crds.values() if not watched.denial]
        for mirror in (context.leases.mirror, *crd_mirrors):
            if mirror.trouble:
                raise mirror.trouble.with_traceback(None)
        # Any other trouble with the hook is a hold of its own, and keeps no replica unready.
        if self._registration.mirror.trouble is NOT_YET_READ:
            raise NOT_YET_READ.with_traceback(None)
        self._registration.queue.start()
        is_changing_trust = await self.trust.step()
        if not is_changing_trust:
            self._stanzas.note_all_intact()
        if self._tls.chain:
            for queue in self._queues:
                queue.start()
        if self.unready and not context.is_draining:
            before = context.leases.me.state
            self.unready = await off_loop(self._startup.try_to_become_ready)
            if not self.unready:
                self.has_been_ready = True
                readiness_changed()
            if context.leases.me.state != before:
                self._replicas_changed()
        self._is_busy = is_changing_trust or (self.unready is not None and context.leases.me.state != STALLED)


class Startup:
    """Decides when a replica becomes ready, and when it has fallen behind and is ready no longer."""

    def __init__(
        self, context: Context, tls: Tls, trust: Trust, release: ReleaseReconciler, proof: ProofReconciler
    ) -> None:
        self._context, self._tls, self._trust = context, tls, trust
        self._release, self._proof = release, proof
        self._held: set[str] = set()

    def try_to_become_ready(self) -> str | None:
        """Returns why not."""
        context = self._context
        if not self._tls.chain:
            return "waiting for a CA that every CRD trusts"
        # Asked first, so that the holds are decided on every CRD that was installed by then.
        is_installed = all(map(self._is_installed, context.crds))
        if holds := self._find_holds():
            return "\n".join(hold.message for hold in holds.values())
        if not is_installed:
            return "installing the CRDs"
        if unfinished := self._proof.unfinished():
            return f"comparing the views of {', '.join(unfinished)}"
        context.leases.announce(state=READY)
        self._proof.is_over = True
        logs.info("ready", release=context.settings.release)
        return None

    def why_behind(self) -> str | None:
        """Of a ready replica. It makes no call, and the next `try_to_become_ready` reports the hold."""
        leases = self._context.leases
        holds = readiness.overtaken(self._context.live_crds(), leases.me, leases.watched())
        return "\n".join(hold.message for hold in holds.values()) or None

    def _find_holds(self) -> dict[str, Hold]:
        context, leases = self._context, self._context.leases
        crds = context.live_crds()
        unproved, holds = self._proof.holds(), readiness.stalls(crds, leases.me, leases.watched())
        if not unproved and not holds:
            # A stalled replica holds nothing back, so it must stop being one before it looks again.
            leases.announce(state=STARTING, stalled="")
            holds = readiness.stalls(crds, leases.me, leases.listed())
        if stalling := unproved | holds:
            leases.announce(state=STALLED, stalled=next(iter(stalling.values())).message)
        is_given = bool(context.settings.tls_files)
        usable = {name: live for name, live in crds.items() if name not in self._trust.unusable}
        holds = readiness.untrusted(usable, self._tls.chain, leases.watched(), is_given) | holds
        for name in self._held | holds.keys():
            context.holds.set(name, "readiness", holds.get(name))
        self._held = set(holds)
        return holds | stalling

    def _is_installed(self, name: str) -> bool:
        """A CRD whose names are refused is never established, and must not hold the others up."""
        if name not in self._release.settled:
            return False
        state = self._context.crds[name].state
        waited = self._context.cluster.clock.monotonic() - state.versions_since
        return state.crd is None or state.crd.established or waited > _ESTABLISHING_SECONDS
