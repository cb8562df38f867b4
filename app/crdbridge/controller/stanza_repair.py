"""Keeping `spec.conversion`, the stanza, as it should be in the CRDs that are ours."""

import math

from crdbridge import logs
from crdbridge.cluster.api_errors import ApiError, Conflict, NotFound, Unreachable
from crdbridge.controller.context import Context
from crdbridge.controller.work_queue import WorkQueue
from crdbridge.lifecycle.actions import Patch
from crdbridge.lifecycle.ownership import WantedStanza, address_for, is_ours
from crdbridge.lifecycle.writes import write
from crdbridge.state.holds import Hold, Reason
from crdbridge_converters.crd import Crd

_THREADS = 4
_BETWEEN_WRITES = 0.3
"""Bounds the harm of a fight with a writer that we do not recognise."""


class StanzaRepair:
    """It has threads of its own, so that no scan of objects delays a caBundle."""

    def __init__(self, context: Context) -> None:
        self._context, self._clock = context, context.cluster.clock
        self._pending: dict[str, Patch] = {}
        self._last_write: dict[str, float] = {}
        self._refused: set[str] = set()
        self.queue = WorkQueue("repair the stanza of", self._write, _THREADS)

    def ours(self) -> dict[str, Crd]:
        me, installation = self._context.leases.me, self._context.settings.installation
        return {
            name: live
            for name, watched in self._context.crds.items()
            if (live := watched.live) and is_ours(live, watched.was_ours, me, installation)
        }

    def is_intact(self, live: Crd) -> bool:
        """Apart from its caBundle."""
        return self._wanted(live, None).is_met_but_for_bundle(live)

    def repair(self, live: Crd, authorities: frozenset[bytes] | None) -> None:
        """In the background, and once: the next round asks again. None leaves the caBundle as it is."""
        self._pending[live.name] = Patch(
            "wrote spec.conversion", None, live, self._wanted(live, authorities).patch(live)
        )
        self.queue.add(live.name)

    def is_refused(self, name: str) -> bool:
        """Did the apiserver refuse our last write of this CRD's stanza?"""
        return name in self._refused

    def note_all_intact(self) -> None:
        self._refused.clear()
        for name in self._context.crds:
            self._context.holds.set(name, "stanza", None)

    def _wanted(self, live: Crd, authorities: frozenset[bytes] | None) -> WantedStanza:
        context = self._context
        address = address_for(live, context.leases.me, context.leases.watched())
        return WantedStanza(context.settings.installation, address, authorities)

    def _write(self, name: str) -> float | None:
        context, now = self._context, self._clock.monotonic()
        if (too_soon := self._last_write.get(name, -math.inf) + _BETWEEN_WRITES - now) > 0:
            return too_soon
        patch, live = self._pending.pop(name, None), context.crds[name].live
        if patch is None or context.is_draining or live is None or live.revision != patch.crd.revision:
            return None
        self._last_write[name] = now
        try:
            write(context.cluster, patch)
        except (Conflict, NotFound, Unreachable):
            return None
        except ApiError as error:
            self._refused.add(name)
            context.holds.set(name, "stanza", Hold(Reason.REFUSED, f"cannot write spec.conversion: {error}"))
            return None
        self._refused.discard(name)
        logs.info(patch.description, crd=name)
        context.holds.set(name, "stanza", None)
        if context.settings.attach and not live.has_webhook:
            context.holds.warn_of_missing_stanza(name)
        return None
