"""The Secret, Leases and CRD that the release left in a cluster, as `serve`, `wait` and `doctor` treat them.

Only what an operator can see is tested, so that these tests outlive any design.
"""

import json
from base64 import b64decode
from datetime import UTC, datetime

import pytest

from crdbridge.controlplane.processes import free_ports
from tests.released import frozen, surface
from tests.released.frozen import CRD, CRD_NAME, LEASES, SECRET, SECRETS, SPROCKETS, sample
from tests.support.api import CRDS, connect
from tests.support.serving import Serve, cli, established, uninstall, until

SET_BY_THE_APISERVER = ("uid", "resourceVersion", "creationTimestamp", "generation")


class Restored:
    """Puts samples into a cluster, with a free port in place of the one that they name."""

    def __init__(self, plane, api):
        self.plane, self.api, self.replicas = plane, api, []
        [self._port] = free_ports(1)
        self._url = f"https://127.0.0.1:{self._port}/convert"
        stored = sample("cluster")
        self.samples = json.loads(json.dumps(stored).replace(stored["url"], self._url))

    def create(self, collection, name):
        obj = self.samples[name]
        for key in SET_BY_THE_APISERVER:
            obj["metadata"].pop(key, None)
        return self.api.post(collection, json=obj).raise_for_status().json()

    def install(self, crd="crd", secret="secret"):
        self.create(SECRETS, secret)
        self.create(CRDS, crd)
        established(self.plane, CRD_NAME)
        return self.get(CRD)

    def add_lease(self, name):
        """As if its replica had just renewed it. Gives its path."""
        self.samples[name]["spec"]["renewTime"] = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        return f"{LEASES}/{self.create(LEASES, name)['metadata']['name']}"

    def get(self, path):
        return self.api.get(path).raise_for_status().json()

    def launch(self, app, release, *flags, name=frozen.NAME):
        installation = frozen.installation(self.plane, app, release, name)
        replica = Serve(*installation, "--url", self._url, *frozen.LIFETIMES, *flags, port=self._port)
        self.replicas.append(replica)
        return replica

    def serve(self, *args):
        return self.launch(*args).wait_ready()

    def wait(self, app, release, timeout="60s"):
        return cli("wait", *frozen.installation(self.plane, app, release), "--timeout", timeout)

    def doctor(self):
        done = cli("doctor", CRD_NAME, "-o", "json", "--kubeconfig", self.plane.kubeconfig)
        return {finding["id"]: finding["message"] for finding in json.loads(done.stdout)["findings"]}


@pytest.fixture
def cluster(control_plane):
    with connect(control_plane) as api:
        restored = Restored(control_plane, api)
        yield restored
        for replica in restored.replicas:
            replica.kill()
            print(replica.log())
        for collection in (LEASES, SECRETS):
            api.delete(collection, params={"labelSelector": "crdbridge/name in (released, stranger)"})
        uninstall(control_plane, CRD_NAME)


def written(crd):
    return crd["spec"], crd["metadata"]["annotations"]


def until_held(replica, reason):
    replica.logged("held back", 60)
    series = f'crdbridge_held{{crd="{CRD_NAME}",reason="{reason}"}} 1.0'
    until(lambda: series in replica.admin("/metrics").text, explain=replica.log)


def test_same_release_keeps_the_ca_the_crd_and_the_retirement_and_reads_objects_whole(cluster):
    before = cluster.install()
    replica = cluster.serve("second", "1.0.0")
    cluster.create(SPROCKETS.format(version="v3"), "object")
    assert cluster.wait("second", "1.0.0").returncode == 0
    assert cluster.get(SPROCKETS.format(version="v2") + "/s")["spec"] == frozen.SPROCKET_AT_V2
    assert replica.stop() == 0
    assert cluster.get(SECRET)["data"] == cluster.samples["secret"]["data"]
    assert written(cluster.get(CRD)) == written(before)


def test_file_that_the_release_superseded_counts_as_a_rollback(cluster):
    before = cluster.install()
    cluster.serve("first", "1.0.0")
    assert cluster.wait("first", "1.0.0").returncode == 0
    assert written(cluster.get(CRD)) == written(before)


def test_upgrade_drops_the_version_that_the_release_cleaned_and_waits_for_its_lease(cluster):
    before = cluster.install()
    lease = cluster.add_lease("lease")
    replica = cluster.serve("third", "2.0.0", "--no-migrate")
    until(replica.ready, explain=replica.log)
    until_held(replica, "rollout")
    assert [version["name"] for version in cluster.get(CRD)["spec"]["versions"]] == ["v2", "v3"]
    release = "crdbridge/release"
    assert cluster.get(CRD)["metadata"]["annotations"][release] == before["metadata"]["annotations"][release]
    # As the release's replicas leave. A Lease that vanishes without a drain would count for its duration.
    draining = cluster.get(lease)
    annotations = draining["metadata"]["annotations"]
    annotations["crdbridge/replica"] = json.dumps(
        json.loads(annotations["crdbridge/replica"]) | {"state": "draining"}
    )
    cluster.api.put(lease, json=draining).raise_for_status()
    cluster.api.delete(lease).raise_for_status()
    done = cluster.wait("third", "2.0.0")
    assert done.returncode == 0, done.stderr
    assert cluster.get(CRD)["metadata"]["annotations"][release] == "2.0.0"


def test_wait_and_doctor_read_the_releases_leases(cluster):
    cluster.install()
    assert "no-replicas" in cluster.doctor()
    cluster.add_lease("lease")
    assert cluster.wait("second", "1.0.0").returncode == 0
    cluster.add_lease("held lease")
    held = cluster.wait("third", "2.0.0", timeout="1s")
    assert held.returncode == 1 and "1.0.0" in held.stderr
    findings = cluster.doctor()
    assert "no-replicas" not in findings and "rollout" in findings["held-back"]


def test_rotation_that_the_release_began_is_finished_and_its_replica_stays_trusted(cluster):
    cluster.install(secret="secret in rotation")
    cluster.add_lease("lease")
    cluster.serve("second", "1.0.0")
    old, begun = cluster.samples["secret"]["data"], cluster.samples["secret in rotation"]["data"]
    assert cluster.get(SECRET)["data"] == {"ca.crt": begun["next.crt"], "ca.key": begun["next.key"]}
    bundle = b64decode(cluster.get(CRD)["spec"]["conversion"]["webhook"]["clientConfig"]["caBundle"])
    assert b64decode(old["ca.crt"]) in bundle and b64decode(begun["next.crt"]) in bundle


@pytest.mark.parametrize(
    ("crd", "name", "reason"), [("crd", "stranger", "owner"), ("detached crd", frozen.NAME, "detached")]
)
def test_crd_that_the_release_owned_or_detached_is_left_alone(cluster, crd, name, reason):
    before = cluster.install(crd)
    until_held(cluster.launch("second", "2.0.0", name=name), reason)
    assert written(cluster.get(CRD)) == written(before)


def test_serve_has_every_route_and_every_metric_with_the_same_labels(cluster):
    cluster.install()
    cluster.add_lease("lease")
    replica, released = cluster.serve("third", "2.0.0"), sample("surface")
    until_held(replica, "rollout")
    frozen.use_every_metric(replica, b64decode(cluster.samples["secret"]["data"]["ca.crt"]).decode())
    metrics = surface.metrics(replica.admin("/metrics").text)
    assert {name: metrics.get(name) for name in released["metrics"]} == released["metrics"]
    assert set(released["version keys"]) <= set(replica.admin("/version").json())
    for route in set(released["routes"]) - {"/convert"}:
        assert replica.admin(route).status_code == 200, route
