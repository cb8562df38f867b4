"""What must hold after every action. It is judged by what is in etcd, never by crdbridge's records."""

from contextlib import suppress

from crdbridge.cluster.api_errors import ConversionFailed
from crdbridge.findings import annotated_waivers
from crdbridge.state.records import RELEASE, rank
from crdbridge.state.replicas import STALLED
from tests.lifecycle.simulation.releases import own_field


class Broken(BaseException):
    """No Exception, which a reconciler would turn into a hold."""

    def __init__(self, promise, detail):
        super().__init__(f"{promise}: {detail}")
        self.promise = promise


class Promises:
    def __init__(self, world):
        self._world, self._api = world, world.api
        self.values = {}
        """By object and version: what a client wrote to the field that only that version has."""
        self._excused = {}

    def _asked_for(self):
        crd = self._api.crd
        if crd is None or not crd.has_webhook:
            return set()
        return {*crd.served, crd.storage} | self._api.versions_named()

    def note_ready(self, pod):
        """A replica may start without a version that no other has, since its waiting would help nobody."""
        leases, crd = self._world.leases().values(), self._api.crd
        known = (
            {name for each in leases if each.state != STALLED for name in each.versions(crd.name)}
            if crd
            else ()
        )
        self._excused[pod.name] = set(crd.versions) - known if crd and crd.has_webhook else set()

    def check_replicas(self):
        asked_for = self._asked_for()
        for pod in self._world.pods.values():
            if pod.takes_requests and (
                lacking := asked_for - {*pod.image.versions, *self._excused[pod.name]}
            ):
                raise Broken("converts", f"{pod.name} is ready, and lacks {sorted(lacking)}")

    def check_objects(self):
        crd = self._api.crd
        if crd and (gone := self._api.versions_named() - crd.versions.keys()):
            raise Broken("kept", f"{sorted(gone)} went while stored or named in managedFields")

    def check_write(self, before, after, allow):
        if rank(after.annotations.get(RELEASE)) < rank(before.annotations.get(RELEASE)):
            raise Broken("forwards", f"the CRD went back to {after.annotations[RELEASE]}")
        waivers = {*allow, *annotated_waivers(before)}
        for name, version in list(self.values):
            if version in after.served:
                continue
            if not waivers & {"carried-only", f"carried-only:spec.{own_field(version)}"}:
                raise Broken("values", f"nothing can read {own_field(version)} of {name}, with no waiver")
            del self.values[name, version]

    def check_values(self):
        for (name, version), value in self.values.items():
            with suppress(ConversionFailed):
                spec = self._api.converted(self._api.etcd[name], version)["spec"]
                if spec.get(own_field(version)) != value:
                    raise Broken("values", f"{own_field(version)} of {name} was {value}, and it has {spec}")
