"""What doctor says of a crdbridge installation."""

import json
from base64 import b64encode

from crdbridge.controlplane.processes import free_ports
from tests.doctor.doctor_site import NEW, OLD, bundle, site_fixture, webhook  # noqa: F401
from tests.support.serving import until, write_certificate


def test_healthy_installation_has_no_finding_until_another_writes_its_crd(site):
    site.plane.kubectl("create", "service", "externalname", site.name, "--external-name", "localhost")
    # A short-lived CA is no cause for alarm while its rotator runs.
    site.serve("--service", f"default/{site.name}:{site.port}", "--ca-lifetime", "1d")
    site.store("v1", "w", timeout="1s")
    assert site.findings() == []

    site.patch({"metadata": {"annotations": {"cert-manager.io/inject-ca-from": "default/serving"}}})
    found = site.expect("error two-writers", "warning held-back")
    assert f"crdbridge (default/{site.name}) and cert-manager" in found["two-writers"].message
    assert "(injected)" in found["held-back"].message
    site.run(found["held-back"].fix)
    site.run(found["two-writers"].fix)
    site.expect()

    def edited_later():
        # managedFields count in whole seconds.
        versions = site.crd()["spec"]["versions"]
        versions[0]["deprecated"] = not versions[0].get("deprecated")
        site.patch({"spec": {"versions": versions}}, fieldManager="helm")
        return [each for each in site.findings() if each.id == "two-writers"]

    assert '"crdbridge" and "helm"' in until(edited_later)[0].message


def test_breaches_of_attach_mode(site):
    def mend(finding, manifest):
        (site.folder / "crd.yaml").write_text(json.dumps(manifest))
        site.plane.kubectl("apply", "-f", "-", input=site.run(finding.fix))
        site.expect()

    bare = site.manifest(v1=OLD, v2=NEW)
    site.kubectl(bare, "create")
    site.serve("--crds", "attach")
    site.expect("warning manifest-without-stanza")
    site.kubectl(bare, "apply")
    mend(site.expect("warning manifest-without-stanza")["manifest-without-stanza"], bare)

    pinned = site.manifest(webhook(url=site.url, caBundle=bundle()), v1=OLD, v2=NEW)
    site.kubectl(pinned, "apply")
    mend(site.expect("warning manifest-has-ca-bundle")["manifest-has-ca-bundle"], pinned)

    site.kubectl(site.manifest(webhook(url=site.url), v1=OLD, v2=NEW, v3=NEW, storage="v2"), "apply")
    finding = site.expect("error version-not-converted")["version-not-converted"]
    assert finding.version == "v3" and finding.fix.startswith(f"crdbridge retire {site.crd_name} v3 ")


def test_attached_crd_with_an_injected_certificate_has_one_writer(site):
    flags = write_certificate(site.folder)
    site.install(webhook(url=site.url), {"cert-manager.io/inject-ca-from": "default/a"}, v1=OLD, v2=NEW)
    injected = b64encode((site.folder / "ca.crt").read_bytes()).decode()
    site.patch({"spec": {"conversion": webhook(caBundle=injected)}}, fieldManager="cainjector")
    site.serve("--crds", "attach", *flags)
    site.store("v1", "w", timeout="1s")
    # That CA lasts an hour.
    assert "cert-manager" in site.expect("warning ca-bundle-expiring")["ca-bundle-expiring"].fix


def test_stalled_rollback_gives_the_retire_that_clears_it(site):
    site.serve("--release", "2.0.0", versions=("v1", "v2", "v3"))
    site.launch("--release", "1.0.0", port=free_ports(1)[0])
    finding = site.expect("error replica-stalled")["replica-stalled"]
    assert finding.fix.startswith(f"crdbridge retire {site.crd_name} v3 --storage v2 ")


def test_lease_of_a_killed_replica_is_not_a_live_one(site):
    replica = site.serve()
    site.wait_for_hook()
    replica.kill()
    site.expect()
    leases = "/apis/coordination.k8s.io/v1/namespaces/default/leases"
    [lease] = site.api.get(leases, params={"labelSelector": f"crdbridge/name={site.name}"}).json()["items"]
    site.patch(
        {"spec": {"renewTime": "2020-01-01T00:00:00.000000Z"}}, f"{leases}/{lease['metadata']['name']}"
    )
    site.run(site.expect("warning no-replicas", "warning hook-unanswered")["no-replicas"].fix)
