"""What doctor sees in a CRD and its Service, whoever's webhook it names."""

from base64 import b64decode, b64encode

import pytest

from tests.doctor.doctor_site import NEW, OLD, bundle, closed_url, site_fixture, webhook  # noqa: F401
from tests.support.api import apply
from tests.support.schemas import STRING, fields

CORE = "/api/v1/namespaces/default"
SLICES = "/apis/discovery.k8s.io/v1/namespaces/default/endpointslices"
# Reserved for documentation. The kinds here are empty, so the apiserver never dials it.
ADDRESS = "192.0.2.1"
CERT_MANAGER = {"cert-manager.io/inject-ca-from": "default/serving"}


def behind_service(site, port=None):
    site.install(webhook(service={"namespace": "default", "name": site.name}, caBundle=bundle()))
    if port:
        spec = {"selector": {"app": site.name}, "ports": [{"name": "https", "port": port}]}
        service = {"metadata": {"name": site.name}, "spec": spec}
        site.api.post(f"{CORE}/services", json=service).raise_for_status()


def test_missing_service_is_an_error_and_an_external_name_is_fine(site):
    behind_service(site)
    assert f"default/{site.name}" in site.expect("error service-missing")["service-missing"].message
    site.plane.kubectl("create", "service", "externalname", site.name, "--external-name", "localhost")
    assert [(each.severity, each.id) for each in site.findings()] == [("info", "not-probed")]


def test_service_needs_the_port_and_a_ready_endpoint_for_it(site):
    behind_service(site, 8443)
    site.run(site.expect("error service-port-missing")["service-port-missing"].fix)
    site.run(site.expect("error no-ready-endpoint")["no-ready-endpoint"].fix)

    def endpoints(ready):
        return {"endpoints": [{"addresses": [ADDRESS], "conditions": {"ready": ready}}]}

    metadata = {"name": site.name, "labels": {"kubernetes.io/service-name": site.name}}
    body = {"metadata": metadata, "addressType": "IPv4", "ports": [{"name": "https", "port": 1}]}
    site.api.post(SLICES, json=body | endpoints(False)).raise_for_status()
    site.expect("error no-ready-endpoint")
    site.patch(endpoints(True), f"{SLICES}/{site.name}")
    site.expect()
    site.patch({"ports": [{"name": "metrics", "port": 1}]}, f"{SLICES}/{site.name}")
    site.expect("error no-ready-endpoint")


def test_endpoints_stand_in_where_there_are_no_slices(site):
    behind_service(site, 443)
    ports = {"ports": [{"name": "https", "port": 1}]}
    body = {"metadata": {"name": site.name}, "subsets": [ports | {"notReadyAddresses": [{"ip": ADDRESS}]}]}
    site.api.post(f"{CORE}/endpoints", json=body).raise_for_status()
    site.expect("error no-ready-endpoint")
    site.patch({"subsets": [ports | {"addresses": [{"ip": ADDRESS}]}]}, f"{CORE}/endpoints/{site.name}")
    site.expect()


@pytest.mark.parametrize(
    ("content", "wanted"),
    [
        (lambda: "", "error ca-bundle-empty"),
        (lambda: "Cg==", "error ca-bundle-empty"),
        (lambda: b64encode(b"garbage").decode(), "error ca-bundle-invalid"),
        (lambda: bundle(-1), "error ca-bundle-expired"),
        (lambda: bundle(10), "warning ca-bundle-expiring"),
    ],
)
def test_bad_ca_bundle_is_mended_by_its_fix(site, content, wanted):
    site.install(webhook(url=closed_url(), caBundle=content()))
    [finding] = site.expect(wanted).values()
    # An expired CA beside a good one is no fault.
    (site.folder / "ca.crt").write_bytes(b64decode(bundle(-1)) + b64decode(bundle()))
    site.run(finding.fix)
    site.expect()


def test_webhook_that_one_version_never_calls_is_only_a_warning(site):
    site.install(webhook(service={"namespace": "default", "name": site.name}), v1=OLD)
    site.expect("warning service-missing", "warning ca-bundle-empty")


def test_differing_versions_need_a_webhook(site):
    site.install(v1=OLD, v2=NEW)
    finding = site.expect("error versions-differ")["versions-differ"]
    assert (finding.version, finding.path) == ("v1", "spec.timeout")
    assert finding.fix.startswith(f"crdbridge retire {site.crd_name} v1 ")
    site.reshape(v1=fields(a=STRING | {"default": "x"}), v2=fields(a=STRING))
    site.expect("warning versions-differ")
    site.reshape(v1=NEW | {"description": "Old."}, v2=NEW)
    site.expect()
    site.reshape(v1=OLD, v2=NEW, unserved=["v1"])
    site.expect()


def test_differing_stored_version_is_mended_by_converters_and_never_by_a_rewrite(site):
    site.install(v1=OLD)
    site.reshape(v1=OLD, v2=NEW)
    found = site.expect("error versions-differ", "warning stale-stored-versions")
    assert found["stale-stored-versions"].fix == found["versions-differ"].fix
    site.run(found["versions-differ"].fix)
    assert any("between" in path.read_text() for path in site.folder.rglob("*.py"))


def test_two_injectors_are_two_writers(site):
    openshift = {"service.beta.openshift.io/inject-cabundle": "true"}
    site.install(webhook(url=closed_url(), caBundle=bundle()), CERT_MANAGER | openshift)
    finding = site.expect("error two-writers")["two-writers"]
    assert "cert-manager and OpenShift" in finding.message
    site.run(finding.fix)
    site.expect()


def test_two_appliers_are_two_writers(site):
    apply(site.api, site.path, site.manifest(), "argocd").raise_for_status()
    site.expect()
    reply = apply(site.api, site.path, site.manifest(), "flux")
    assert reply.is_success, reply.text
    finding = site.expect("warning two-writers")["two-writers"]
    assert '"argocd" and "flux"' in finding.message
    assert "manager: flux" in site.run(finding.fix)


@pytest.mark.parametrize("flags", [[], ["--server-side"]])
def test_manifest_with_a_ca_bundle_fights_an_injector(site, flags):
    url = closed_url()
    site.kubectl(site.manifest(webhook(url=url, caBundle=bundle()), CERT_MANAGER), "apply", *flags)
    site.expect("warning manifest-has-ca-bundle")
    site.kubectl(site.manifest(webhook(url=url), CERT_MANAGER), "apply", *flags)
    site.patch({"spec": {"conversion": webhook(caBundle=bundle())}}, fieldManager="cainjector")
    site.expect()
