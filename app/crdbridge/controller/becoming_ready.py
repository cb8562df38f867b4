"""Deciding when a replica becomes ready, and when it has fallen behind and is ready no longer."""

from crdbridge import logs
from crdbridge.controller.certificates import Trust
from crdbridge.controller.context import Context
from crdbridge.controller.reconcilers import ProofReconciler, ReleaseReconciler
from crdbridge.lifecycle import readiness
from crdbridge.state.holds import Hold
from crdbridge.state.replicas import READY, STALLED, STARTING
from crdbridge.webhook.tls import Tls
from crdbridge_converters.crd import Crd

_ESTABLISHING_SECONDS = 10


class Startup:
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
        holds = readiness.overtaken(self._live_crds(), leases.me, leases.watched())
        return "\n".join(hold.message for hold in holds.values()) or None

    def _live_crds(self) -> dict[str, Crd]:
        return {name: watched.live for name, watched in self._context.crds.items() if watched.live}

    def _find_holds(self) -> dict[str, Hold]:
        context, leases = self._context, self._context.leases
        crds = self._live_crds()
        unproved, holds = self._proof.holds(), readiness.stalls(crds, leases.me, leases.watched())
        if not unproved and not holds:
            # A stalled replica holds nothing back, so it must stop being one before it looks again.
            leases.announce(state=STARTING, stalled="")
            holds = readiness.stalls(crds, leases.me, leases.listed())
        if stalling := unproved | holds:
            leases.announce(state=STALLED, stalled=next(iter(stalling.values())).message)
        is_given = bool(context.settings.tls_files)
        usable = {name: live for name, live in crds.items() if name not in self._trust.unusable_crds()}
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
