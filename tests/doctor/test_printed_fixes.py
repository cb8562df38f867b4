"""Following what a hold or `doctor` prints ends in a healthy cluster, with the object whole."""

from tests.controller.installation import stanza
from tests.doctor.doctor_site import bundle
from tests.support.operated import NO_SETTLING, V1, V2, printed, site_fixture  # noqa: F401
from tests.support.schemas import crd
from tests.support.serving import until

BOTH = {"v1": {"a": "x"}, "v2": {"b": "x"}}


def expect_release_with_both(advice):
    assert "First roll out a release that has both v1 and" in advice
    assert not any(words in advice.lower() for words in ("delete", "detach", "crdbridge retire"))


def test_a_release_that_shares_no_version_is_told_to_go_by_way_of_both(site):
    first = site.roll_out("1.0.0", site.files(v1=V1))
    site.write("v1", {"a": "x"})
    installed = site.crd()["spec"]
    only_v2 = site.files(v2=V2)
    early = site.launch_release("2.0.0", only_v2)

    stalled = site.diagnosis("replica-stalled")["replica-stalled"]
    expect_release_with_both(stalled.message)
    expect_release_with_both(stalled.fix)
    site.follow(stalled.fix)
    assert "name: v1" in (site.folder / f"{site.crd_name}.yaml").read_text()
    expect_release_with_both(site.hold(early, "stalled"))
    status, found = site.reported("check", site.crd_file(only_v2))
    errors = {id: each["fix"] for id, each in found.items() if each["severity"] == "error"}
    assert status == 1 and {"no-shared-version", "version-removed"} <= errors.keys()
    for fix in errors.values():
        expect_release_with_both(fix)
    refused = site.command("retire", site.crd_name, "v1")
    assert refused.returncode == 1
    expect_release_with_both(refused.stderr)
    assert not early.ready()

    # With nobody left who converts v1, it gets ready, and still leaves the CRD alone.
    first.stop()
    expect_release_with_both(site.hold(early, "removal"))
    expect_release_with_both(site.diagnosis("held-back")["held-back"].fix)
    assert site.crd()["spec"] == installed

    both = site.roll_out("1.5.0", site.files(v1=V1, v2=V2))
    site.expect_healthy(both, **BOTH)

    last = site.launch_release("2.0.0", only_v2)
    fix = site.diagnosis("replica-stalled")["replica-stalled"].fix
    assert fix.startswith(printed("crdbridge retire", site.hold(last, "stalled")))
    site.follow(f"{fix} {NO_SETTLING}")
    last.wait_ready()
    both.stop()
    site.arrived("2.0.0")
    site.expect_healthy(last, v2={"b": "x"})


def test_from_the_holds_probe_and_removal(site):
    site.roll_out("1.0.0", site.files(v1=V1))
    site.write("v1", {"a": "x"})
    site.stop_all()
    app = site.files(v1=V1, v2=V2)
    unreachable = site.launch_release("2.0.0", app)
    assert printed("crdbridge doctor", site.hold(unreachable, "probe")) == f"crdbridge doctor {site.crd_name}"
    assert site.crd()["status"]["storedVersions"] == ["v1"]
    failed = site.diagnosis("probe-failed", "held-back")["probe-failed"]
    assert "mend it or install it again" in failed.message and site.url in site.follow(failed.fix)
    site.expect_healthy(site.roll_out("2.0.0", app), **BOTH)

    only_v2 = site.files(v2=V2)
    retire = printed("crdbridge retire", site.hold(site.roll_out("3.0.0", only_v2), "removal"))
    # The hold says to run it while a release that converts v1 is running.
    site.roll_out("2.0.0", app)
    site.follow(f"{retire} {NO_SETTLING}")
    replica = site.roll_out("3.0.0", only_v2)
    site.arrived("3.0.0")
    site.expect_healthy(replica, v2={"b": "x"})


def test_from_the_holds_absent_versions_owner_and_detached(site):
    def manifest(**versions):
        definition = crd("v2", site.group, **versions)
        definition["spec"]["conversion"] = stanza(url=site.url)
        return definition

    replica = site.roll_out("1.0.0", site.files(v1=V1, v2=V2), "--crds", "attach")
    site.hold(replica, "absent")
    site.kubectl("apply", manifest(v1=V1, v2=V2))
    site.write("v1", {"a": "x"})
    site.expect_healthy(replica, **BOTH)

    site.kubectl("apply", manifest(v1=V1, v2=V2, v3=V2))
    retire = printed("crdbridge retire", site.hold(replica, "versions"))
    fix = site.diagnosis("version-not-converted")["version-not-converted"].fix
    assert fix.startswith(retire)
    site.follow(f"{fix} {NO_SETTLING}")
    site.expect_healthy(replica, **BOTH)

    site.patch(site.crd_path, {"metadata": {"annotations": {"crdbridge/owner": "elsewhere/gone"}}})
    site.follow(printed("kubectl annotate", site.hold(replica, "owner")))
    until(lambda: site.annotations().get("crdbridge/owner") == f"default/{site.name}")
    site.expect_healthy(replica, **BOTH)

    site.follow(f"crdbridge retire {site.crd_name} v1 {NO_SETTLING} && crdbridge detach {site.crd_name}")
    site.follow(printed("kubectl annotate", site.hold(replica, "detached")))
    until(lambda: site.client_config().get("url") == site.url)
    site.expect_healthy(replica, v2={"b": "x"})


def test_from_a_webhook_that_is_gone_for_good_and_versions_that_differ(site):
    def point_at(**config):
        site.unhook()
        site.patch(site.crd_path, {"spec": {"conversion": stanza(caBundle=bundle(), **config)}})

    site.kubectl("create", crd(group=site.group, v1=V2, v2=V2))
    site.write("v2", {"b": "x"})
    # Nothing listens there.
    point_at(url=site.url)
    site.follow(site.diagnosis("probe-failed")["probe-failed"].fix)
    site.expect_healthy(None, v1={"b": "x"}, v2={"b": "x"})

    differing = crd(group=site.group, v1=V1, v2=V2)["spec"]["versions"]
    site.patch(site.crd_path, {"spec": {"versions": differing}})
    site.follow(f"{site.diagnosis('versions-differ')['versions-differ'].fix} {NO_SETTLING}")
    site.expect_healthy(None, v2={"b": "x"})

    # With one version the apiserver never looks the Service up.
    point_at(service={"namespace": "default", "name": site.name})
    site.follow(site.diagnosis("service-missing")["service-missing"].fix)
    site.expect_healthy(None, v2={"b": "x"})
