"""doctor as a command: its output, its limits, and that one fault hides no other."""

import json
import re
import shlex
import socket

import pytest

from tests.doctor.doctor_site import NEW, OLD, bundle, opened, site_fixture, webhook  # noqa: F401
from tests.support.serving import cli, until


def test_whole_cluster_is_examined_past_a_hanging_webhook_and_nothing_is_written(control_plane, tmp_path):
    plane = control_plane
    with (
        socket.create_server(("127.0.0.1", 0)) as silent,
        opened(plane, tmp_path) as hanging,
        opened(plane, tmp_path) as differing,
        opened(plane, tmp_path) as healthy,
        opened(plane, tmp_path) as absent,
    ):
        absent.launch("--crds", "attach")
        hanging.install(
            webhook(url=f"https://127.0.0.1:{silent.getsockname()[1]}/", caBundle=bundle()), v1=OLD
        )
        hanging.store("v1", "w")
        hanging.reshape(v1=OLD, v2=NEW, storage="v1")
        differing.install(v1=OLD, v2=NEW)
        healthy.install()
        healthy.store("v1", "w")
        absent.replicas[0].wait_ready()

        def state():
            return hanging.crd(), differing.crd(), healthy.api.get(healthy.objects("v2")).json()["items"]

        before, kubeconfig = state(), tmp_path / "it's $HOME"
        kubeconfig.write_text(plane.kubeconfig.read_text())
        context = json.loads(kubeconfig.read_text())["current-context"]
        flags = ["--kubeconfig", kubeconfig, "--context", context]
        done = cli("doctor", "-o", "json", "--timeout", "8s", *flags)
        assert done.returncode == 1, done.stderr
        ours = {each.crd_name for each in (hanging, differing, healthy, absent)}
        findings = [each for each in json.loads(done.stdout)["findings"] if each["crd"] in ours]
        assert {(each["crd"], each["id"]) for each in findings} == {
            (hanging.crd_name, "probe-failed"),
            (differing.crd_name, "versions-differ"),
            (absent.crd_name, "held-back"),
        }
        for each in findings:
            assert shlex.split(each["fix"])[-2:] == [f"--kubeconfig={kubeconfig}", f"--context={context}"]
        assert state() == before
        done = cli("doctor", healthy.crd_name, *flags)
        assert (done.returncode, done.stdout) == (0, "0 errors, 0 warnings\n")


@pytest.mark.parametrize(
    ("args", "status", "text"),
    [(["widgets.nowhere.io"], 1, 'no CRD named "widgets.nowhere.io"'), (["--timeout", "0s"], 2, "--timeout")],
)
def test_bad_input_is_a_clear_error(control_plane, args, status, text):
    done = cli("doctor", *args, "--kubeconfig", control_plane.kubeconfig)
    assert done.returncode == status and text in done.stderr and "Traceback" not in done.stderr


def test_each_refusal_is_a_finding_whose_fix_grants_it(site):
    service = {"namespace": "default", "name": site.name}
    site.install(webhook(service=service), {"crdbridge/owner": f"default/{site.name}"})
    kubectl, name = site.plane.kubectl, site.name
    kubectl("create", "serviceaccount", name)
    kubectl("create", "clusterrole", name, "--verb=get", "--resource=customresourcedefinitions")
    kubectl("create", "clusterrolebinding", name, f"--clusterrole={name}", f"--serviceaccount=default:{name}")
    config = json.loads(site.plane.kubeconfig.read_text())
    config["users"][0]["user"] = {"token": kubectl("create", "token", name).strip()}
    limited = site.folder / "limited"
    limited.write_text(json.dumps(config))
    account = f"--as=system:serviceaccount:default:{name}"
    until(lambda: "yes" in kubectl("auth", "can-i", "get", "crds", account, check=False))

    site.expect(*["warning forbidden"] * 3, "error ca-bundle-empty", kubeconfig=limited)
    refusals = [each for each in site.found if each.id == "forbidden"]
    needs = {re.search(r"permission to (.*?):", each.message)[1] for each in refusals}
    assert needs == {"get services", "list leases.coordination.k8s.io", f"list {site.crd_name}"}
    for each in refusals:
        site.run(each.fix)
    site.expect("error service-missing", "error ca-bundle-empty", "warning no-replicas", kubeconfig=limited)


def test_running_out_of_time_is_said_and_the_other_checks_go_on(site):
    site.install(v1=OLD, v2=NEW)
    found = site.expect("warning not-checked", "error versions-differ", seconds=0)
    assert "--timeout=60s" in found["not-checked"].fix


def test_findings_of_one_id_are_bounded(site):
    site.install(**{f"v{number}": OLD for number in range(1, 14)}, v14=NEW)
    site.expect(*["error versions-differ"] * 10)
    assert site.found[-1].message.endswith("(and 3 more like it)")
