"""Upgrades that are held back, and what `crdbridge wait` says of them."""

from tests.controller.installation import held
from tests.support.serving import until

THREE = ("v1", "v2", "v3")


def versions(site):
    return {version["name"]: version["storage"] for version in site.crd()["spec"]["versions"]}


def test_removal_and_unconvertible_object_each_hold_a_release_back(site):
    first = site.start("--release", "1.0.0")
    site.store()
    site.store("odd", timeout="soon")
    installed = site.crd()
    assert first.stop() == 0

    removing = site.start("--release", "2.0.0", versions=["v2"])
    site.expect_hold(removing, "removal", f"crdbridge retire {site.crd_name} v1")
    assert removing.stop() == 0
    assert site.crd() == installed

    adding = site.start("--release", "1.1.0", "--settle", "0s", versions=THREE)
    site.expect_hold(adding, "conversion", "default/odd")
    done = site.wait("--release", "1.1.0", "--timeout", "1s", versions=THREE)
    assert done.returncode == 1
    assert "release 1.1.0 has not arrived" in done.stderr and "default/odd" in done.stderr
    assert site.crd() == installed and site.converts()

    site.patch(f"{site.objects('v2')}/odd", {"spec": {"timeout": "1m"}})
    done = site.wait("--release", "1.1.0", "--timeout", "60s", versions=THREE)
    assert done.returncode == 0, done.stderr
    assert versions(site) == {"v1": False, "v2": False, "v3": True}
    assert site.get(f"{site.objects('v3')}/odd")["spec"] == {"seconds": 60}
    until(lambda: not held(adding))


def test_wait_says_when_no_replica_runs(site):
    done = site.wait("--timeout", "0s")
    assert done.returncode == 1
    assert f"no replica of default/{site.name}" in done.stderr
