"""`detach --unserve` beside real replicas, and after they have gone."""

import pytest

from tests.support.operated import NO_SETTLING, V1, V2, site_fixture  # noqa: F401
from tests.support.schemas import crd
from tests.support.serving import until

BOTH = {"v1": {"a": "x"}, "v2": {"b": "x"}}


def unserve(site, *flags):
    done = site.command("detach", site.crd_name, "--unserve", *NO_SETTLING.split(), *flags)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def is_ready(replica):
    return "crdbridge_ready 1.0" in replica.admin("/metrics").text


def test_doctor_gives_the_way_out_after_a_plain_uninstall_and_a_reinstall_undoes_it(site):
    app = site.files(v1=V1, v2=V2)
    site.roll_out("1.0.0", app)
    site.write("v1", {"a": "x"})
    until(lambda: (site.get(site.hook_path) or {}).get("webhooks"))
    site.stop_all()
    fix = site.diagnosis("probe-failed", "no-replicas", "hook-unanswered")["probe-failed"].fix
    assert fix.startswith(f"crdbridge detach {site.crd_name} --unserve")
    site.follow(f"{fix} {NO_SETTLING}")
    site.diagnosis()
    site.write("v2", {"b": "x"})
    site.expect_healthy(site.roll_out("1.0.0", app), **BOTH)


def test_an_attached_crd_is_left_to_helm_by_the_hook_and_is_served_again_if_detached_by_hand(site):
    definition = crd(group=site.group, v1=V1, v2=V2)
    definition["metadata"]["annotations"] = {"meta.helm.sh/release-name": "operator"}
    site.kubectl("create", definition)
    app = site.files(v1=V1, v2=V2)
    first = site.roll_out("1.0.0", app, "--crds=attach", "--drain=30s")
    until(site.client_config)
    site.write("v1", {"a": "x"})
    before = site.crd()
    said = unserve(site, f"absent.{site.group}", f"--owner=default/{site.name}", "--app=missing.py")
    assert "Helm installs it" in said and "does not have it" in said and site.crd() == before

    # With no --app, the replica translates managedFields.
    said = unserve(site)
    assert "manifest-serves-again" in said and "ownership-dropped" not in said
    second = site.launch_release("1.0.0", app, "--crds=attach").wait_ready()
    assert "ran when it was detached" in site.hold(second, "rollout")
    assert site.served() == {"v1": False, "v2": True} and not site.client_config()
    second.stop()

    assert is_ready(first)
    first.process.terminate()
    until(lambda: not is_ready(first))
    site.roll_out("1.0.0", app, "--crds=attach")
    until(lambda: site.served() == {"v1": True, "v2": True})
    until(site.converts)


@pytest.mark.soak
def test_removing_the_record_lets_the_running_replica_serve_every_version_again(site):
    app = site.files(v1=V1, v2=V2)
    replica = site.roll_out("1.0.0", app)
    site.write("v1", {"a": "x"})
    unserve(site, "--app", app)
    until(lambda: "it is detached" in site.hold(replica, "detached"))
    site.follow(site.hold(replica, "detached").rpartition(": ")[2])
    site.expect_healthy(replica, **BOTH)
