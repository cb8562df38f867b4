"""The admission hook outlives its replicas or its CRD, and never stands in the way of a deletion."""

import pytest

from tests.controller.test_admission import covered, entries, install
from tests.support.operated import V1, V2, site_fixture  # noqa: F401
from tests.support.released import Released
from tests.support.schemas import STRING, crd, fields, widget
from tests.support.serving import Serve, until, write_app

KEEP = ["test.io/keep"]
STORED_AT_V1 = {"storage": "v1", "v1": V1, "v2": V2}


def store(site, *names):
    """Each carries a value, has a finalizer, and has a manager at the version that is not stored."""
    for name in names:
        obj = widget("v2", {"b": "x", "extra": "y"}, site.group, name=name, finalizers=KEEP)
        until(lambda obj=obj: site.api.post(site.objects("v2"), json=obj).is_success)


def expect_deletable(site):
    """By a patch that removes the finalizer, and by an update that drops the annotations with it."""
    objects = site.objects("v1")
    site.api.delete(f"{objects}/patched", params={"propagationPolicy": "Foreground"}).raise_for_status()
    site.patch(f"{objects}/patched", {"metadata": {"finalizers": None}})
    site.api.delete(objects).raise_for_status()
    obj = site.get(f"{objects}/replaced")
    obj["metadata"] |= {"finalizers": [], "annotations": {}}
    site.api.put(f"{objects}/replaced", json=obj).raise_for_status()
    assert site.get(objects)["items"] == [] and entries(site)


def test_objects_are_deleted_with_every_replica_gone_and_so_are_those_of_a_crd_made_again(site):
    replica = install(site, **STORED_AT_V1)
    store(site, "patched", "replaced")
    replica.stop()
    expect_deletable(site)

    site.api.delete(site.crd_path).raise_for_status()
    until(lambda: site.crd() is None)
    site.kubectl("create", crd("v1", site.group, v1=V2, v2=V2))
    store(site, "patched", "replaced")
    site.patch(f"{site.objects('v1')}/patched", {"spec": {"b": "edited"}})
    expect_deletable(site)
    site.follow(site.diagnosis("hook-unanswered")["hook-unanswered"].fix)
    assert site.get(site.hook_path) is None


@pytest.mark.soak
def test_objects_are_deleted_after_a_rollback_to_0_1_0_that_left_it(site):
    released = Released(site.folder / "released")
    replica = install(site, **STORED_AT_V1)
    store(site, "patched", "replaced")
    replica.stop()
    flags = ["--url", site.url, "--name", site.name, "--kubeconfig", site.plane.kubeconfig]
    with Serve(site.files(**STORED_AT_V1), *flags, port=site.port, env=released.env):
        expect_deletable(site)
        site.diagnosis("hook-unanswered")


def test_a_crd_leaves_it_only_once_the_release_without_that_crd_takes_over(site):
    first = install(site)
    gadgets = crd(group=site.group, kind="Gadget", v1=fields(a=STRING))
    second = site.launch_release("2.0.0", write_app(site.folder / "gadgets", gadgets, []))
    site.hold(second, "stalled")
    site.api.delete(site.hook_path).raise_for_status()
    until(lambda: covered(site) == {"v1", "v2"})
    assert "wrote the admission hook" not in second.log()
    first.stop()
    second.wait_ready()
    until(lambda: not any(site.crd_name in each["name"] for each in entries(site)))
    second.stop()
    site.api.delete(f"{site.crd_path.rpartition('/')[0]}/gadgets.{site.group}")
