"""A cluster on virtual time: an apiserver, the replicas, their Leases and the work that is under way."""

import random
from contextlib import suppress
from itertools import count

from crdbridge.cluster.api_errors import ConversionFailed
from crdbridge.lifecycle.crd_bodies import merged
from crdbridge.state.replicas import DRAINING
from tests.lifecycle.simulation.apiserver import Apiserver, managed_at, with_managers
from tests.lifecycle.simulation.processes import SETTLE, Pod
from tests.lifecycle.simulation.promises import Promises
from tests.lifecycle.simulation.releases import Image, own_field
from tests.lifecycle.simulation.tasks import Task
from tests.support.schemas import widget

LEASE_SECONDS = 15
_STEP_SECONDS = 0.1
USER = "user"
"""Whose tasks the commands are."""


class World:
    def __init__(self, seed):
        self.random, self.now, self.history = random.Random(seed), 0.0, []
        self.pods, self.tasks = {}, []
        self.api = Apiserver(lambda: [pod.image for pod in self.pods.values() if pod.takes_requests])
        self.promises = Promises(self)
        self.images = [Image(1, ("v1", "v2"), "v1")]
        self.wanted = self.images[0]
        """The release that the Deployment names."""
        self._left_behind, self._slow_writes, self._numbers = {}, [], count()

    def note(self, event):
        self.history.append(f"{self.now:6.1f} {event}")

    def leases(self):
        unexpired = {name: lease for name, (lease, until) in self._left_behind.items() if self.now <= until}
        return unexpired | {name: pod.lease for name, pod in self.pods.items()}

    def start(self, image):
        name = f"{self.random.choice('abc')}{next(self._numbers)}"
        self.note(f"start {name}: {image}")
        pod = self.pods[name] = Pod(self, name, image)
        self.tasks += [Task(name, pod.reconcile), Task(name, pod.migrate)]

    def stop(self, name):
        """A replica that has drained deletes its Lease. One that is killed leaves it behind."""
        self.note(f"stop {name}")
        self.cut_off(name)
        pod = self.pods.pop(name)
        if pod.lease.state != DRAINING:
            self._left_behind[name] = (pod.lease, self.now + LEASE_SECONDS)

    def cut_off(self, owner):
        for task in [each for each in self.tasks if each.owner == owner]:
            task.kill()
            self.tasks.remove(task)

    def advance(self, task):
        self.pass_time(_STEP_SECONDS)
        task.advance()
        if task.is_done:
            self.tasks.remove(task)
        self.promises.check_replicas()
        self.promises.check_objects()

    def pass_time(self, seconds):
        self.now += seconds
        for due, obj in self._slow_writes:
            if due <= self.now:
                self.api.store(obj)
        self._slow_writes = [each for each in self._slow_writes if each[0] > self.now]

    def write_crd(self, raw, allow=()):
        before = self.api.crd
        self.api.write_crd(raw)
        crd = self.api.crd
        self.note(f"{list(crd.versions)}, serves {crd.served}, stores {crd.storage}")
        if before and before.has_webhook and not crd.has_webhook:
            self.note("the webhook is out")
        for pod in self.pods.values():
            pod.state = pod.state.followed_by(crd, self.now)
        self.promises.check_objects()
        if before:
            self.promises.check_write(before, crd, allow)

    def annotate(self, key, value):
        patch = {"metadata": {"annotations": {key: value}}}
        self.note(f"annotate {key}={value}")
        self.write_crd(merged(self.api.crd.raw, patch))

    def write_object(self, name, version, value):
        """`value` is for the version's own field, and None clears it."""
        api = self.api
        with suppress(ConversionFailed):
            obj = api.converted(api.etcd.get(name) or widget(version, {"size": "s"}, name=name), version)
            obj["spec"].pop(own_field(version), None)
            if value:
                obj["spec"][own_field(version)] = value
            api.store(with_managers(api.converted(obj, api.crd.storage), managed_at(obj) | {version}))
            self.note(f"write {name} at {version}: {value}")
            self.promises.values.pop((name, version), None)
            if value:
                self.promises.values[name, version] = value

    def create_slowly(self, version):
        """It is converted now, and reaches etcd when the CRD may have changed."""
        obj = widget(version, {"size": "s"}, name=f"slow{next(self._numbers)}")
        with suppress(ConversionFailed):
            stored = with_managers(self.api.converted(obj, self.api.crd.storage), {version})
            self._slow_writes.append((self.now + self.random.uniform(0, SETTLE), stored))
            self.note(f"begin a create at {version}")
