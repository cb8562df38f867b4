"""What doctor finds by reading objects, on a new apiserver and an old one."""

import random
from bisect import bisect_left

import pytest

from crdbridge.doctor.reader import PAGE, spell
from crdbridge.testing import ControlPlane
from tests.doctor.doctor_site import NEW, OLD, opened, site_fixture, webhook  # noqa: F401
from tests.support.api import apply
from tests.support.schemas import widget
from tests.support.serving import until


@pytest.fixture(scope="module", params=[None, pytest.param("1.21", marks=pytest.mark.soak)])
def release(request, control_plane):
    if request.param is None:
        yield control_plane, None
    else:
        with ControlPlane(request.param) as plane:
            yield plane, request.param


@pytest.fixture
def either(release, tmp_path):
    with opened(release[0], tmp_path, release[1]) as site:
        yield site


def remove_by_force(site):
    site.patch({"status": {"storedVersions": ["v2"]}}, f"{site.path}/status")
    site.reshape(v2=OLD)


@pytest.mark.parametrize("scope", ["Namespaced", "Cluster"])
def test_stranded_object_is_named_and_its_fix_makes_it_readable(either, scope):
    either.scope = scope
    either.install(v1=OLD)
    either.store("v1", "left.behind-7", timeout="1s")
    either.reshape(v1=OLD, v2=OLD)
    a_page = [f"a{number}" for number in range(PAGE if scope == "Cluster" else 1)]
    for name in (*a_page, "left", "left.behind-70", "z"):
        either.store("v2", name)
    remove_by_force(either)

    finding = either.expect("error stranded-objects")["stranded-objects"]
    assert finding.version == "v1"
    assert finding.object == ("default/left.behind-7" if scope == "Namespaced" else "left.behind-7")
    either.run(finding.fix)
    either.expect("warning stale-managed-fields")
    if scope == "Namespaced":
        either.run(
            f"crdbridge retire {either.crd_name} v1 --settle 0s --kubeconfig {either.plane.kubeconfig}"
        )
        either.expect()
    assert either.api.get(f"{either.objects('v2')}/left.behind-7").json()["spec"] == {"timeout": "1s"}


def test_stale_stored_versions_and_managed_fields(either):
    either.install(v1=OLD)
    path, obj = f"{either.objects('v1')}/w", widget("v1", {"timeout": "1s"}, either.group)
    until(lambda: apply(either.api, path, obj, "operator").is_success)
    either.expect()
    either.reshape(v1=OLD, v2=OLD)
    finding = either.expect("warning stale-stored-versions")["stale-stored-versions"]
    assert finding.version == "v1" and finding.fix.startswith(f"crdbridge migrate {either.crd_name} ")
    either.reshape(v1=OLD, v2=OLD, unserved=["v1"])
    either.expect("warning stale-stored-versions", "warning stale-managed-fields")

    path, obj = f"{either.objects('v2')}/w", widget("v2", {"timeout": "1s"}, either.group)
    either.patch({}, path)
    remove_by_force(either)
    finding = either.expect("error stale-managed-fields")["stale-managed-fields"]
    assert (finding.version, finding.object) == ("v1", "default/w") and '"operator"' in finding.message
    until(lambda: apply(either.api, path, obj, "operator").status_code == 500)
    either.run(f"{finding.fix} --settle 0s")
    either.expect()
    apply(either.api, path, obj, "operator").raise_for_status()


def test_unconvertible_objects_are_named_and_a_stopped_webhook_blames_none(either):
    replica = either.serve(storage="v1")
    either.store("v1", "a", timeout="1s")
    either.expect()
    for name, timeout in (("bad", "soon"), ("c", "1s"), ("worse", "soon")):
        either.store("v1", name, timeout=timeout)
    either.expect("error unlistable-object", "error unlistable-object")
    assert [(each.object, each.version) for each in either.found] == [
        ("default/bad", "v2"),
        ("default/worse", "v2"),
    ]
    for finding in either.found:
        either.run(finding.fix, KUBE_EDITOR="sed -i s/soon/1m/")
    either.expect()
    either.wait_for_hook()
    replica.stop()
    found = either.expect("error probe-failed", "warning no-replicas", "warning hook-unanswered")
    finding = found["probe-failed"]
    assert finding.object is None and "connection refused" in finding.message


def test_object_that_no_served_version_can_read_is_named(site):
    site.install(webhook(url=site.url), v1=OLD, v2=NEW, storage="v1")
    site.serve("--crds", "attach")
    site.store("v1", "odd", "kube-system", timeout="soon")
    site.store("v1", "w")
    site.reshape(v1=OLD, v2=NEW, unserved=["v1"])
    [finding] = [each for each in site.findings() if each.severity == "error"]
    assert (finding.id, finding.object) == ("unlistable-object", "kube-system/odd")
    site.run(finding.fix)
    until(lambda: site.api.get(f"{site.objects('v1', 'kube-system')}/odd").is_success)


def test_spelling_always_ends_at_an_unreadable_key():
    chance = random.Random(0)

    def word():
        return "".join(
            chance.choices("a0z", k=1) + chance.choices(["a", "-a", ".z", "0"], k=chance.randrange(3))
        )

    for _ in range(500):
        keys = sorted({f"{word()}/{word()}" for _ in range(30)})
        bad = set(chance.sample(keys, 4))
        first = keys.index(min(bad))
        after = keys[first - 1] if first else ""

        def fails(start, keys=keys, bad=bad):
            return bool(bad.intersection(keys[bisect_left(keys, start) :][:1]))

        assert spell(fails, after, True) in bad
