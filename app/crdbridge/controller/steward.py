"""Carrying out the rollout's steps for one CRD, on a thread of its own."""

import threading
import time
from contextlib import suppress

from crdbridge import logs
from crdbridge.cluster import urls
from crdbridge.cluster.api_errors import ApiError, ClusterError, Unreachable
from crdbridge.cluster.client import Cluster
from crdbridge.controller.holds import Holds
from crdbridge.controller.ownership import is_kept, points_at
from crdbridge.controller.rollout import Claim, Step, Write, is_behind, next_step
from crdbridge.controller.roster import Roster
from crdbridge.controller.settings import Settings
from crdbridge.controller.stanzas import Stanzas
from crdbridge.controller.trust import Trust
from crdbridge.controller.vetting import vet
from crdbridge.controller.watched import Watched
from crdbridge.findings import ALLOW
from crdbridge.upgrade import records
from crdbridge.upgrade.check.upgrade import Upgrade
from crdbridge.upgrade.legacy import Unprotected
from crdbridge.upgrade.live import stored_objects
from crdbridge.upgrade.member import DRAINING, Hold, Members
from crdbridge.upgrade.probe import ProbeFailed, probe
from crdbridge.upgrade.stanza import INJECTORS
from crdbridge.upgrade.writing import replacement
from crdbridge_converters.crd import Crd
from crdbridge_converters.pipeline import Pipeline
from crdbridge_converters.values import Object

_REST_SECONDS = 60
_LONGEST_RETRY = 30
_SLOW_APISERVERS = 5
_DIGESTS_REMEMBERED = 10


class Steward:
    def __init__(
        self,
        watched: Watched,
        cluster: Cluster,
        roster: Roster,
        stanzas: Stanzas,
        trust: Trust,
        holds: Holds,
        settings: Settings,
    ) -> None:
        self._watched, self._cluster, self._roster, self._stanzas = watched, cluster, roster, stanzas
        self._trust, self._holds, self._settings = trust, holds, settings
        self._name = watched.name
        self._failures, self._was_behind = 0, False
        self._failed: tuple[object, float] = (None, 0)
        """The revision at which a step failed, and when to try it again."""
        self._unprotected = ("", "")
        self.wake = threading.Event()
        self.has_looked = False
        """It has made its first attempt, which creates a CRD that is absent."""

    def start(self) -> None:
        threading.Thread(target=self._run, daemon=True).start()

    def _run(self) -> None:
        while self._roster.me.state != DRAINING:
            self.wake.clear()
            pause = 1.0
            try:
                pause = self._turn()
            except ClusterError:
                pass
            except Exception:
                logs.crash(f"cannot look after {self._name}")
                pause = _LONGEST_RETRY
            self.wake.wait(pause)

    def _turn(self) -> float:
        """Returns how long to rest."""
        live = self._watched.live
        step = self._decide(live, self._roster.watched())
        revision, began = live and live.revision, time.monotonic()
        ours = live and points_at(live, self._roster.me.address)
        used = records.in_use(live) if live and ours else []
        self._roster.offer(self._name, needs=[name for name in used if name in self._watched.file.versions])
        if not isinstance(step, Claim | Write):
            self._hold(self._with_pruning(step, live) if live and step and step.reason == "legacy" else step)
            if live and not step:
                self._note_rollback(live)
            self._failures, self._failed = 0, (None, 0)
            return _REST_SECONDS
        if self._failed[0] == revision and began < self._failed[1]:
            return self._failed[1] - began
        hold = self._attempt(step, live)
        self._hold(hold)
        if hold is None:
            return 0.1
        self._failures += 1
        # A scan of many objects is repeated less often.
        pause = max(min(self._failures, _LONGEST_RETRY), 5 * (time.monotonic() - began))
        self._failed = (revision, time.monotonic() + min(pause, 10 * _LONGEST_RETRY))
        return 0

    def _decide(self, live: Crd | None, members: Members) -> Step:
        watched = self._watched
        return next_step(watched.file, live, watched.was_ours, self._roster.name, members, self._settings)

    def _with_pruning(self, hold: Hold, live: Crd) -> Hold:
        """The objects are read once for each revision of the CRD."""
        if self._unprotected[0] != live.revision:
            try:
                found = str(Unprotected(live, stored_objects(self._cluster, live)))
            except ApiError as error:
                found = f"What turning it off would prune is not known: {error}"
            self._unprotected = (live.revision, found)
        return Hold(hold.reason, f"{hold.message}. {self._unprotected[1]}")

    def _note_rollback(self, live: Crd) -> None:
        behind = not self._settings.attach and is_behind(self._watched.digest, self._settings.release, live)
        if behind and live.annotations.get(records.DIGEST) != self._watched.digest and not self._was_behind:
            logs.warning(
                "the CRD is from a later release and stays. A higher --release replaces it", crd=live.name
            )
        self._was_behind = behind

    def _hold(self, hold: Hold | None) -> None:
        self.has_looked = True
        self._holds.set(self._name, "rollout", hold)
        self._roster.offer(self._name, held=hold and Hold(hold.reason, hold.message[:1000]))

    def _attempt(self, step: Claim | Write, live: Crd | None) -> Hold | None:
        try:
            if isinstance(step, Write) and live and (hold := self._vet(step, live)):
                return hold
            # Said before the last look at the Leases, so a replica that we miss cannot miss us.
            coming = step.goal if isinstance(step, Write) else live or self._watched.file
            self._roster.offer(self._name, needs=sorted(coming.versions.keys() & self._watched.file.versions))
            again = self._decide(live, self._roster.listed())
            if isinstance(again, Claim | Write):
                self._write(step, live)
            return again if isinstance(again, Hold) else None
        except ProbeFailed as error:
            return Hold("probe", f"the storage version stays as it is, because {error}")
        except ApiError as error:
            return None if error.code == 409 else Hold("refused", f"the apiserver refused: {error}")

    def _vet(self, step: Write, live: Crd) -> Hold | None:
        moves = step.crd.storage != live.storage
        if moves:
            time.sleep(min(self._settings.settle, _SLOW_APISERVERS))
        pipeline = Pipeline(self._watched.registry, step.goal)
        hold = vet(self._cluster, Upgrade(live, step.goal, live=True, pipeline=pipeline))
        if moves and not hold:
            probe(self._cluster, live)
        return hold

    def _write(self, step: Claim | Write, live: Crd | None) -> None:
        with suppress(Unreachable):  # It may have been written all the same.
            if isinstance(step, Claim):
                assert live
                self._stanzas.write(live, self._trust.authorities())
            else:
                write = self._cluster.replace if live else self._cluster.create_named
                write(urls.crds(self._name), self._body(step, live))
                logs.info("applied the CRD", crd=self._name, served=step.crd.served, storage=step.crd.storage)
        # What we said that we need must stand until the watch shows why.
        deadline = time.monotonic() + _SLOW_APISERVERS
        while self._watched.live is live and time.monotonic() < deadline:
            time.sleep(0.01)

    def _body(self, step: Write, live: Crd | None) -> Object:
        body, authorities = replacement(step.crd, live), self._trust.authorities()
        kept = live and live.has_webhook and is_kept(live, False, self._roster.me, self._settings)
        body["spec"]["conversion"] = (
            live.spec["conversion"] if live and kept else self._stanzas.conversion(live, authorities)
        )
        annotations = body["metadata"]["annotations"]
        if live and step.crd is not step.goal and ALLOW in live.annotations:
            # The waiver lasts until the storage version has followed.
            annotations[ALLOW] = live.annotations[ALLOW]
        for key in INJECTORS if authorities is not None else ():
            annotations.pop(key, None)
        release, digest = self._settings.release, self._watched.digest
        earlier = [*annotations.pop(records.SUPERSEDED, "").split(","), annotations.get(records.DIGEST)]
        earlier = [each for each in earlier if each and each != digest][-_DIGESTS_REMEMBERED:]
        if earlier and records.version(annotations.get(records.RELEASE)) == records.version(release):
            annotations[records.SUPERSEDED] = ",".join(earlier)
        retired = live and records.retired(live)
        if retired and records.version(release) > records.version(retired.release):
            del annotations[records.RETIRED]
        annotations |= {**self._stanzas.annotations, records.RELEASE: release, records.DIGEST: digest}
        return body
