"""No failure of a replica's work goes unsaid."""

import json
import time
from itertools import pairwise

import pytest

from tests.controller.installation import encoded, held
from tests.support.flaky import Flaky
from tests.support.operated import printed, site_fixture  # noqa: F401
from tests.support.serving import cli, until

THREE = ("v1", "v2", "v3")


@pytest.fixture
def proxy(control_plane):
    with Flaky(control_plane) as proxy:
        yield proxy


def with_an_object(site, **spec):
    first = site.start()
    site.store(**spec)
    first.stop()


def test_migration_whose_writes_get_no_answer_is_held_with_growing_pauses(site, proxy):
    with_an_object(site)
    starts = []

    def is_write(method, path):
        if method == "GET" and "/v3/widgets?limit=100" in path:
            starts.append(time.monotonic())
        return method == "PATCH" and "/widgets/" in path

    proxy.reset(is_write, times=10_000)
    replica = site.start("--settle", "0s", versions=THREE, kubeconfig=proxy.kubeconfig)
    site.expect_hold(replica, "migration", proxy.url)
    assert "(migration)" in site.diagnosis("held-back", "stale-stored-versions")["held-back"].message
    until(lambda: len(starts) > 1, 60, replica.log)
    assert all(later - earlier > 5 for earlier, later in pairwise(starts))
    assert site.crd()["status"]["storedVersions"] == ["v2", "v3"]


def test_refusal_of_a_rewrite_is_reported_without_the_value_that_it_quotes(site, proxy):
    with_an_object(site)
    refusal = 'admission webhook "w.test" denied the request: swordfish is too weak'
    proxy.answer(400, lambda method, path: method == "PATCH" and "/widgets/" in path, 10_000, refusal)
    replica = site.start("--settle", "0s", versions=THREE, kubeconfig=proxy.kubeconfig)
    site.expect_hold(replica, "migration", "default/w: the apiserver answered 400")
    assert "swordfish" not in replica.log() + json.dumps([site.events(), site.leases()])

    flags = ["--unserve", "--settle", "0s", "--kubeconfig", proxy.kubeconfig]
    as_a_hook = cli("detach", site.crd_name, *flags, "--owner", f"default/{site.name}")
    assert "rewrite-failed" in as_a_hook.stdout and "swordfish" not in as_a_hook.stdout + as_a_hook.stderr
    assert "swordfish" in cli("detach", site.crd_name, *flags).stdout


def test_upgrade_that_gets_no_answer_is_held_and_goes_on_by_itself(site, proxy):
    with_an_object(site)
    proxy.reset(lambda method, path: path.startswith(f"/apis/{site.group}/"), times=10_000)
    replica = site.start("--release", "2.0.0", versions=THREE, kubeconfig=proxy.kubeconfig)
    site.expect_hold(replica, "unknown", proxy.url)
    proxy.mend()
    site.arrived("2.0.0")
    until(lambda: not held(replica))


def test_crd_that_is_being_deleted_is_named_by_doctor_and_fails_wait(site):
    replica = site.start()
    site.store()
    site.patch(f"{site.objects('v2')}/w", {"metadata": {"finalizers": ["test.io/keep"]}})
    site.api.delete(site.crd_path).raise_for_status()
    site.expect_hold(replica, "deleting", "is being deleted")
    assert "test.io/keep" in site.follow(site.diagnosis("crd-deleting")["crd-deleting"].fix)
    waited = site.wait("--timeout", "1s")
    assert waited.returncode == 1 and "is being deleted" in waited.stderr
    site.patch(f"{site.objects('v2')}/w", {"metadata": {"finalizers": None}})
    until(lambda: not held(replica), explain=replica.log)


def test_secret_that_cannot_be_mended_is_named_by_doctor_and_fails_wait(site):
    replica = site.start()
    site.patch(site.secret_path, {"data": {"ca.key": encoded(b"garbage")}, "immutable": True})
    site.expect_hold(replica, "certificate", f"Secret default/{site.name}-tls")
    finding = site.diagnosis("held-back")["held-back"]
    assert finding.severity == "error"
    waited = site.wait("--timeout", "1s")
    assert waited.returncode == 1 and f"{site.name}-tls" in waited.stderr
    site.follow(printed("kubectl delete secret", finding.message))
    until(lambda: not held(replica), explain=replica.log)
    assert site.wait().returncode == 0
