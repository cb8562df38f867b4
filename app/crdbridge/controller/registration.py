"""Keeping the installation's MutatingWebhookConfiguration. One write serves all the CRDs."""

import base64
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from crdbridge import logs
from crdbridge.cluster import urls
from crdbridge.cluster.api_errors import ApiError, Conflict, Forbidden, NotFound
from crdbridge.cluster.mirror import Mirror
from crdbridge.controller.context import Context
from crdbridge.controller.turns import hold_for
from crdbridge.lifecycle.goals.admission import Admission
from crdbridge.state import hooks
from crdbridge.state.crd_state import State
from crdbridge.state.holds import Hold, Reason
from crdbridge.state.live_crds import find_crd
from crdbridge.state.managed_fields import entries_of
from crdbridge.state.records import OWNER
from crdbridge.state.replicas import called
from crdbridge.threads import WorkQueue
from crdbridge_certs.inspecting import certificates
from crdbridge_converters.values import Object, dig

_REST_SECONDS = 60
_AFTER_A_WRITE = 0.2
"""It bounds the harm of a fight with a writer that we do not recognise."""
_AFTER_A_FAILURE = 2


class Registration:
    def __init__(self, context: Context, changed: Callable[[], None]) -> None:
        self._context, self._cluster, self._changed = context, context.cluster, changed
        self._installation = (context.settings.home, context.settings.name)
        self._name = context.settings.admission_config or hooks.name_for(*self._installation)
        self._live: Object | None = None
        self._has_conditions = True
        self._is_refused = False
        self.queue = WorkQueue("admission", self._turn, 1)
        self.mirror = Mirror.of_one(
            self._cluster, urls.mutating_webhooks(), self._name, self._follow, troubled=self.look_again
        )

    def look_again(self) -> None:
        self.queue.add(self._name)

    def bundles(self, crd: str) -> list[frozenset[bytes]]:
        """What each of a CRD's entries trusts. None while we are refused: no rotation waits for that."""
        if self._is_refused:
            return []
        entries = hooks.entries_in(self._live).get(crd, [])
        pems = (base64.b64decode(entry["clientConfig"].get("caBundle", "")) for entry in entries)
        return [frozenset(certificates(pem)) for pem in pems]

    def _follow(self, live: Object | None) -> None:
        self._live = live
        self.look_again()
        self._changed()

    def _turn(self, _: str) -> float:
        """A draining replica takes turns too: it may be the last that can make way for one of 0.1.0."""
        live, failure = self._live, None
        states = {name: self._context.state_of(name) for name in self._context.crds}
        try:
            if self.mirror.trouble:
                raise self.mirror.trouble.with_traceback(None)
            if self._plan(states, live) != hooks.entries_in(live):
                self._write(states, live)
                self._cluster.clock.sleep(_AFTER_A_WRITE)
                return 0
            self._is_refused = False
        except (Conflict, NotFound):
            return 1  # The watch brings what to plan on.
        except Exception as error:
            self._is_refused = isinstance(error, ApiError) and 400 <= error.code < 500 and error.code != 429
            failure = self._hold_for(error)
        self._report(states, hooks.entries_in(live), failure)
        return _AFTER_A_FAILURE if failure else _REST_SECONDS

    def _goal(self, name: str) -> Admission:
        context = self._context
        owner, pipeline = context.settings.installation.owner, context.crds[name].pipeline
        return Admission(owner, context.leases.name, pipeline, self._has_conditions)

    def _plan(self, states: dict[str, State], live: Object | None) -> hooks.Entries:
        existing = hooks.entries_in(live)
        planned = {name: self._goal(name).entries(states[name], existing.get(name, [])) for name in states}
        leases = self._context.leases
        if leases.name not in called(leases.watched()):
            planned = existing | planned  # A release that drops a CRD may never take over.
        return {name: entries for name, entries in planned.items() if entries}

    def _write(self, watched: dict[str, State], live: Object | None) -> None:
        """It plans again on what it reads afresh. A watch that lags would bring an old caBundle back."""
        existing, planned = hooks.entries_in(live), self._plan(watched, live)
        replicas, states = self._context.leases.listed(), {}
        for name, state in watched.items():
            crd = state.crd
            if planned.get(name) != existing.get(name):
                with suppress(Forbidden):
                    crd = find_crd(self._cluster, name)
                    crd = crd and self._context.crds[name].as_recorded(crd)
            states[name] = replace(state, crd=crd, replicas=replicas)
        planned = self._plan(states, live)
        if live is None:
            # Empty at first: only an apply may create it, and that refuses fields that the cluster lacks.
            if planned:
                hooks.create(self._cluster, self._name, self._installation[1], self._metadata(None))
            return
        if _have_conditions(planned) and not _have_conditions(existing):
            tried = hooks.write(self._cluster, live, planned, dryRun="All")
            self._has_conditions = _have_conditions(hooks.entries_in(tried))
            planned = self._plan(states, live)
        if planned != existing:
            hooks.write(self._cluster, live, planned, self._metadata(live))
            logs.info("wrote the admission hook", configuration=self._name, crds=sorted(planned))

    def _metadata(self, live: Object | None) -> Object:
        """Our namespace owns it, so the garbage collector deletes it once the replicas have gone."""
        metadata: Object = {"annotations": {OWNER: self._context.settings.installation.owner}}
        # Argo CD prunes nothing that has an owner.
        if any(entry.get("manager", "").startswith("argocd") for entry in entries_of(live or {})):
            return metadata
        name = self._context.settings.home
        with suppress(Forbidden):
            if uid := dig(self._cluster.get(urls.namespace(name)), "metadata", "uid"):
                owner = {"apiVersion": "v1", "kind": "Namespace", "name": name, "uid": uid}
                metadata["ownerReferences"] = [owner]
        return metadata

    def _hold_for(self, error: Exception) -> Hold:
        way_out = "Mend that"
        if isinstance(error, Forbidden) and error.by_rbac:
            way_out = (
                "Grant get, list, watch, create, patch and delete on mutatingwebhookconfigurations of that "
                "name (with the chart, run helm upgrade)"
            )
        cause = hold_for(error, None, shows_values=True).message  # It is about no user's object.
        return Hold(
            Reason.ADMISSION,
            f"cannot keep the {hooks.KIND} {self._name}. {way_out}, or serve with --no-admission: {cause}",
        )

    def _report(self, states: dict[str, State], existing: hooks.Entries, failure: Hold | None) -> None:
        for name, state in states.items():
            goal = self._goal(name)
            is_wanted = bool(goal.wanted(state))
            hold = failure if is_wanted or name in existing else None
            self._context.holds.set(name, "admission", hold or goal.hold(state))
            self._context.leases.report(name, hooked=bool(state.crd) and (name in existing or not is_wanted))


def _have_conditions(entries: hooks.Entries) -> bool:
    return any("matchConditions" in entry for each in entries.values() for entry in each)
