"""Migrating one CRD's objects when that is due, on one replica and on a thread of its own."""

import threading
import time

from crdbridge import logs
from crdbridge.cluster import urls
from crdbridge.cluster.api_errors import Unreachable
from crdbridge.cluster.client import Cluster
from crdbridge.controller.holds import Holds
from crdbridge.controller.roster import Roster
from crdbridge.controller.settings import Settings
from crdbridge.controller.watched import Watched
from crdbridge.findings import errors
from crdbridge.upgrade import records
from crdbridge.upgrade.member import DRAINING, READY, Hold, Members
from crdbridge.upgrade.migration.run import Options, idle_versions, is_due, migrate
from crdbridge_converters.crd import Crd
from crdbridge_converters.errors import CrdbridgeError

_RATE = 50
"""Objects a second: few enough to leave the process to conversions."""
_REST_SECONDS = 60
_LONGEST_RETRY = 600
_LOG_EVERY = 1000
_EXAMPLES = 3


def leader(live: Crd, members: Members) -> str | None:
    """Of the replicas that can, the one of the latest release, which is the least likely to be replaced."""
    able = {
        name: records.version(member.release)
        for name, member in sorted(members.items())
        if member.migrates and member.state == READY
        if set(records.in_use(live)) <= set(member.versions(live.name))
    }
    return max(able, key=able.__getitem__, default=None)


class _Deposed(Exception):
    pass


class Migrator:
    def __init__(
        self, watched: Watched, cluster: Cluster, roster: Roster, holds: Holds, settings: Settings
    ) -> None:
        self._watched, self._cluster, self._roster, self._holds = watched, cluster, roster, holds
        self._owner, self._name = settings.owner, watched.name
        self._options = Options(settings.settle, _RATE, watched.registry)
        self._failures = 0
        self.wake = threading.Event()

    def start(self) -> None:
        threading.Thread(target=self._run, daemon=True).start()

    def say(self, message: str) -> None:
        logs.info("migrating", crd=self._name, detail=message)

    def advance(self, done: int, total: int) -> None:
        if done % _LOG_EVERY == 0:
            logs.info("migrating", crd=self._name, done=done, total=total)

    def wait(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while self._is_ours():
            if (left := deadline - time.monotonic()) <= 0:
                return
            time.sleep(min(left, 0.5))
        raise _Deposed

    def _is_ours(self) -> bool:
        """Is there a migration to do, and for this replica?"""
        live = self._watched.live
        return live is not None and is_due(live) and self._leads(live)

    def _leads(self, live: Crd) -> bool:
        owned = live.annotations.get(records.OWNER) == self._owner and live.has_webhook
        return owned and leader(live, self._roster.watched()) == self._roster.name

    def _run(self) -> None:
        while self._roster.me.state != DRAINING:
            self.wake.clear()
            try:
                self._turn()
            except _Deposed:
                continue
            except Exception:
                logs.crash(f"cannot migrate {self._name}")
            self.wake.wait(_REST_SECONDS)

    def _turn(self) -> None:
        while True:
            began, problem = time.monotonic(), None
            try:
                self._forget_revived()
                problem = self._migrate() if self._is_ours() else None
            except Unreachable:
                time.sleep(1)
                continue
            except CrdbridgeError as error:
                problem = str(error)
            self._holds.set(self._name, "migration", Hold("migration", problem) if problem else None)
            self._failures = self._failures + 1 if problem else 0
            if not problem:
                return
            # Each attempt writes every object, so a long one is repeated less often.
            busy = max(0, time.monotonic() - began - self._options.settle)
            self.wait(min(max(2 ** min(self._failures, 10), 5 * busy), _LONGEST_RETRY))

    def _migrate(self) -> str | None:
        outcome = migrate(self._cluster, self._name, self._options, self)
        for finding in outcome.findings:
            logs.warning("migration finding", finding=str(finding))
        if failed := errors(outcome.findings):
            examples = "; ".join(f"{each.object}: {each.message}" for each in failed[:_EXAMPLES])
            return f"storedVersions stays, since {len(failed)} objects cannot be rewritten: {examples}"
        logs.info("migrated", crd=self._name, objects=outcome.objects, repaired=outcome.repaired)
        time.sleep(1)  # For the watch to show it.
        return None

    def _forget_revived(self) -> None:
        """A manifest that serves a cleaned version again knows nothing of the record."""
        live = self._watched.live
        if live and self._leads(live):
            recorded = records.listed(live, records.CLEANED)
            if (cleaned := [name for name in recorded if name in idle_versions(live)]) != recorded:
                annotations = {records.CLEANED: ",".join(cleaned) or None}
                metadata = {"resourceVersion": live.revision, "annotations": annotations}
                self._cluster.merge(urls.crds(self._name), {"metadata": metadata})
