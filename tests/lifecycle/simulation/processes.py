"""Replicas and commands: the loops of `controller` and `lifecycle.runner`, around the real plans and gate.

Each piece of work is a generator. It yields wherever something else may happen first, a kill included.
"""

from dataclasses import replace
from types import SimpleNamespace

from msgspec.structs import replace as changed

from crdbridge.cluster.api_errors import ConversionFailed
from crdbridge.controller.verdicts import hold_on
from crdbridge.findings import errors
from crdbridge.lifecycle import readiness
from crdbridge.lifecycle.actions import Patch, Replace, Rewrite, Wait
from crdbridge.lifecycle.goals.migration import AutomaticMigration
from crdbridge.lifecycle.goals.release import Release
from crdbridge.lifecycle.ownership import Installation, points_at
from crdbridge.lifecycle.plan import MOST_STEPS
from crdbridge.safety.assess import assess
from crdbridge.safety.evidence import Evidence
from crdbridge.state import versions
from crdbridge.state.crd_state import State
from crdbridge.state.holds import Hold
from crdbridge.state.replicas import DRAINING, READY, STALLED, STARTING, CrdReport, Replica
from crdbridge_converters.errors import CrdbridgeError
from tests.lifecycle.simulation.apiserver import managed_at, with_managers
from tests.lifecycle.simulation.releases import NAME

INSTALLATION = Installation("ns/us")
ADDRESS = {"url": "https://here.test/convert"}
SETTLE = 10


class Pod:
    """A running replica. `lease` is what the others see of it."""

    def __init__(self, world, name, image):
        self.world, self.name, self.image = world, name, image
        report = CrdReport(image.file.digest, list(image.versions))
        self.lease = Replica(release=image.file.release, address=ADDRESS, crds={NAME: report}, migrates=True)
        self.watched = State(NAME).followed_by(world.api.crd, world.now)
        self.stall = None
        self.has_settled = self.takes_requests = False
        self.is_about_to_write = False

    def threads(self):
        return [self._again_and_again(self.reconcile), self._again_and_again(self.migrate)]

    def _again_and_again(self, work):
        while self.lease.state != DRAINING:
            yield from work()
            yield

    def announce(self, state):
        self.lease = changed(self.lease, state=state)

    def report(self, **fields):
        self.lease = changed(self.lease, crds={NAME: changed(self.lease.crds[NAME], **fields)})

    def state(self):
        return replace(self.watched, replicas=self.world.leases())

    def try_to_become_ready(self):
        if self.lease.state not in (STARTING, STALLED):
            return
        crds = {NAME: self.watched.crd} if self.watched.crd else {}
        self.stall = readiness.stalls(crds, self.lease, self.world.leases()).get(NAME)
        self.announce(STALLED if self.stall else STARTING)
        if self.has_settled and not self.stall:
            self.world.promises.note_ready(self)
            self.announce(READY)
            self.takes_requests = True

    def reconcile(self):
        world, image, live = self.world, self.image, self.watched.crd
        goal = Release(image.file, INSTALLATION, self.name, image.registry, settle=SETTLE)
        step = goal.plan(self.state(), world.now)
        if isinstance(step, Replace | Patch) and step.proposal:
            step = (
                hold_on(step.proposal, SimpleNamespace(cluster=world.api, settings=SimpleNamespace(allow=())))
                or step
            )
        if isinstance(step, Replace | Patch):
            coming = step.proposal.new if step.proposal else live or image.file.crd
            self.report(needs=sorted(coming.versions.keys() & image.versions))
            self.is_about_to_write = True
            yield
            self.is_about_to_write = False
            if world.api.crd is live:
                world.write_crd(step)
            return
        used = versions.in_use(live) if live and points_at(live, ADDRESS) else []
        needs = [name for name in used if name in image.versions]
        self.report(needs=needs, held=step if isinstance(step, Hold) else None)
        self.has_settled = True
        self.try_to_become_ready()

    def migrate(self):
        world = self.world
        step = AutomaticMigration(INSTALLATION.owner, self.name, SETTLE).plan(self.state(), world.now)
        if isinstance(step, Patch):
            world.write_crd(step)
        if isinstance(step, Rewrite) and not errors(assess(step.proposal, Evidence(world.api))):
            try:
                yield from rewrite(world, step)
            except ConversionFailed:
                world.note(f"the migration of {self.name} fails")


def rewrite(world, action):
    """Returns whether it was recorded, which it is not if the versions changed meanwhile."""
    api = world.api
    for name in list(api.etcd):
        crd, obj = api.crd, api.etcd[name]
        managers = {each if each in crd.served else crd.storage for each in managed_at(obj)}
        api.etcd[name] = with_managers(api.converted(obj, crd.storage), managers)
        yield
    if versions.may_have_changed(action.crd, api.crd):
        return False
    world.write_crd(replace(action, crd=api.crd))
    return True


def command(world, goal, allow=()):
    """Returns the hold, the errors or the exception that refused it. Nothing if it got to its end."""
    state = State(NAME, world.api.crd, versions_since=world.now)
    try:
        for _ in range(MOST_STEPS):
            state = replace(state.followed_by(world.api.crd, world.now), replicas=world.leases())
            step = goal.plan(state, world.now)
            if step is None:
                return []
            if isinstance(step, Hold):
                return [step]
            if step.proposal and (unsafe := errors(assess(step.proposal, Evidence(world.api), allow))):
                return unsafe
            if isinstance(step, Wait):
                world.pass_time(step.seconds + 0.001)
            elif not isinstance(step, Rewrite):
                world.write_crd(step, allow)
            elif (yield from rewrite(world, step)):
                state = replace(state, rewritten_at=world.now)
            yield
    except CrdbridgeError as error:
        return [error]
    return [CrdbridgeError("something else keeps changing the CRD")]
