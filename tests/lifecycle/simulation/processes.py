"""Replicas and commands. They run the real reconcilers and the real runner, on a client of the world."""

from concurrent.futures import Future
from datetime import UTC, datetime
from types import SimpleNamespace

from msgspec.structs import replace

from crdbridge.cluster.api_errors import Conflict, NotFound
from crdbridge.cluster.client import Cluster
from crdbridge.controller.context import Context
from crdbridge.controller.membership import Startup
from crdbridge.controller.reconcilers import MigrationReconciler, ReleaseReconciler
from crdbridge.lifecycle.crd_bodies import merged
from crdbridge.lifecycle.ownership import Installation
from crdbridge.lifecycle.rewriting.all_objects import RewriteOptions
from crdbridge.lifecycle.runner import Runner, Unsafe
from crdbridge.state.crd_state import State
from crdbridge.state.replicas import ANNOTATION, DRAINING, READY, STALLED, STARTING, CrdReport, Replica
from crdbridge_converters.errors import CrdbridgeError
from crdbridge_converters.values import encode
from tests.lifecycle.simulation.releases import NAME
from tests.lifecycle.simulation.tasks import pause

ADDRESS = {"url": "https://here.test/convert"}
SETTLE = 10
SETTINGS = SimpleNamespace(
    installation=Installation("ns/us"),
    release="",
    settle=SETTLE,
    attach=False,
    observe=False,
    unready_if_held=False,
    allow=(),
    shows_values=False,
    tls_files=("given", "given"),
)
_DISCOVERY = {"/apis": {"groups": []}, "/api/v1": {"resources": []}}
"""For the search of ownerReferences. There are no other kinds."""


class Client(Cluster):
    """Every call ends in `request`. It is its own clock too."""

    def __init__(self, world, allow=(), before_writing=lambda: None):
        self.world, self.clock, self._allow, self._before_writing = world, self, allow, before_writing

    def monotonic(self):
        return self.world.now

    time = monotonic

    def sleep(self, seconds):
        pause()

    def request(self, method, path, body=None, *_, **query):
        api = self.world.api
        if "customresourcedefinitions" in path:
            return (
                self._read_crd() if method == "GET" or query.get("dryRun") else self._write_crd(method, body)
            )
        if "leases" in path:
            return {"items": [self._lease(*each) for each in self.world.leases().items()]}
        path = path.replace("/namespaces/default", "")
        found = _DISCOVERY.get(path) or api.read(path, query.get("limit"))
        if found is None:
            raise NotFound(404, {})
        if method == "PATCH":
            _expect_revision(body, found)
            found = merged(found, body)
            api.store(api.converted(found, api.crd.storage))
        return found

    def _read_crd(self):
        pause()
        return self.world.api.crd.raw

    def _write_crd(self, method, body):
        self._before_writing()
        live = self.world.api.crd
        if live:
            # A create names the first revision, which a real apiserver never gives to a CRD.
            _expect_revision(body if method == "PUT" or "kind" not in body else {"metadata": {}}, live.raw)
            body = body | {"status": live.raw["status"]} if method == "PUT" else merged(live.raw, body)
        self.world.write_crd(body, self._allow)
        return self.world.api.crd.raw

    def _lease(self, name, replica):
        metadata = {"name": name, "uid": name, "annotations": {ANNOTATION: encode(replica).decode()}}
        renewed = datetime.fromtimestamp(self.world.now, UTC).isoformat()
        return {"metadata": metadata, "spec": {"renewTime": renewed}}


def _expect_revision(body, current):
    if body["metadata"].get("resourceVersion") != current["metadata"]["resourceVersion"]:
        raise Conflict(409, {})


def one_at_a_time(rewriter, objects):
    """In the place of `several_at_once`, whose threads no schedule could repeat."""
    for obj in objects:
        write = Future()
        write.set_result(rewriter.rewrite(obj))
        yield obj, write


class Pod:
    """A running replica. It stands for its own Leases, holds and watch, which never lags.

    `lease` is what the others see of it. Its certificate is always trusted, and its views are always proved.
    """

    denial, was_ours, saw_it_attached = None, False, False

    def __init__(self, world, name, image):
        self.world, self.name, self.image = world, name, image
        self.file, self.registry = image.file, image.registry
        report = CrdReport(image.file.digest, list(image.versions))
        self.lease = Replica(release=image.file.release, address=ADDRESS, crds={NAME: report}, migrates=True)
        self.state = State(NAME).followed_by(world.api.crd, world.now)
        self.takes_requests = self.is_about_to_write = False
        self.listed = self.watched = world.leases
        self.holds = {}
        context = Context(Client(world, (), self._before_writing), SETTINGS, self, self, {NAME: self})
        self._release, self._migration = (
            ReleaseReconciler(context, lambda: None),
            MigrationReconciler(context),
        )
        tls, trust = SimpleNamespace(chain=b"given"), SimpleNamespace(unusable=())
        proof = SimpleNamespace(holds=dict, unfinished=list)
        self._startup = Startup(context, tls, trust, self._release, proof)

    @property
    def me(self):
        return self.lease

    @property
    def live(self):
        return self.state.crd

    def announce(self, **changes):
        if changes["state"] == READY:
            self.world.promises.note_ready(self)
            self.takes_requests = True
        self.lease = replace(self.lease, **changes)

    def report(self, crd, **changes):
        self.lease = replace(self.lease, crds={NAME: replace(self.lease.crds[NAME], **changes)})

    def flush(self):
        """The others see each change at once."""

    def set(self, crd, topic, hold):
        assert not hold or "crdbridge failed" not in hold.message
        self.holds[topic] = hold
        self.report(crd, held=self.holds.get("rollout"))

    def reconcile(self):
        while self.lease.state != DRAINING:
            self._release.turn(NAME)
            if self.lease.state in (STARTING, STALLED):
                self._startup.try_to_become_ready()
            pause()

    def migrate(self):
        while self.lease.state != DRAINING:
            self._migration.turn(NAME)
            pause()

    def _before_writing(self):
        self.is_about_to_write = True
        pause()
        self.is_about_to_write = False


class _User:
    def __init__(self, world):
        self._world = world

    def say(self, message):
        """Each step is announced just before it is taken."""
        self._world.note(message)

    def wait(self, seconds):
        self._world.pass_time(seconds + 0.001)
        pause()

    def advance(self, done, total):
        pass

    def show(self, findings):
        pass


def command(world, goal, allow=()):
    """Returns the errors or the exception that refused it. Nothing if it got to its end."""
    try:
        Runner(Client(world, allow), NAME, _User(world), RewriteOptions(), allow).run(goal)
    except Unsafe as unsafe:
        return unsafe.errors
    except CrdbridgeError as error:
        return [error]
    return []
