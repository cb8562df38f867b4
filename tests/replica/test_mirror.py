"""Watches that the apiserver ends, and followers that fail."""

import threading

import pytest

from crdbridge.cluster.api_errors import ApiError
from crdbridge.cluster.client import Cluster
from crdbridge.cluster.mirror import Mirror
from tests.support.serving import until


class Pausable(Cluster):
    """Notes where watches begin and how they fail. None begins unless `watching` is set."""

    def __init__(self, plane):
        super().__init__(str(plane.kubeconfig))
        self.revisions, self.refusals, self.watching = [], [], threading.Event()

    def watch(self, path, resource_version, **query):
        self.revisions.append(resource_version)
        self.watching.wait()
        try:
            yield from super().watch(path, resource_version, **query)
        except ApiError as error:
            self.refusals.append(error.code)
            raise

    def request(self, *args, **options):
        if self.revisions:
            self.watching.wait()
        return super().request(*args, **options)


@pytest.fixture
def cluster(site):
    site.kubectl("create", site.manifest("v2"))
    site.store()
    cluster = Pausable(site.plane)
    yield cluster
    # A mirror has no end, so its thread is parked.
    cluster.watching.clear()


def test_mirror_lists_again_after_410(site, cluster):
    seen = [{}]
    Mirror(cluster, site.objects("v2"), seen.append).start()
    [revision] = until(lambda: cluster.revisions)
    assert seen[-1].keys() == {"w"}
    site.store("later")
    site.api.delete(f"{site.objects('v2')}/w").raise_for_status()
    # A change to the CRD gives its kind a new watch cache, which has no past.
    site.patch(site.crd_path, {"spec": {"names": {"categories": ["changed"]}}})
    # Accepting the names replaces the cache once more.
    until(lambda: "categories" in site.api.get(site.crd_path).json()["status"]["acceptedNames"])
    query = {"watch": "true", "resourceVersion": revision, "timeoutSeconds": 1}
    until(lambda: '"code":410' in site.api.get(site.objects("v2"), params=query).text)
    cluster.watching.set()
    until(lambda: seen[-1].keys() == {"later"})
    assert cluster.refusals[0] == 410


def test_mirror_outlives_a_fault_in_its_follower(site, cluster, caplog):
    seen = [{}]

    def follow(objects):
        if "odd" in objects:
            raise KeyError("odd")
        seen.append(objects)

    cluster.watching.set()
    mirror = Mirror(cluster, site.objects("v2"), follow)
    mirror.start()
    site.store("odd")
    until(lambda: "KeyError" in caplog.text)
    assert mirror.trouble
    site.store("later")
    site.api.delete(f"{site.objects('v2')}/odd").raise_for_status()
    until(lambda: seen[-1].keys() == {"w", "later"} and not mirror.trouble)
