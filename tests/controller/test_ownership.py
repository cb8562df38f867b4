"""CRDs that someone else installed, owns or injects into."""

from crdbridge_certs.inspecting import certificates
from tests.controller.installation import encoded, held, stanza
from tests.support.serving import until, write_certificate

OTHER_WEBHOOK = "https://127.0.0.1:1/convert"
CERT_MANAGER = {"cert-manager.io/inject-ca-from": "default/serving"}
OPENSHIFT = {"service.beta.openshift.io/inject-cabundle": "true"}


def test_anothers_crd_is_untouched_until_it_is_released_and_adopted(site):
    owner = {"crdbridge/owner": "elsewhere/other"}
    site.kubectl("create", site.manifest(conversion=stanza(url=OTHER_WEBHOOK), annotations=owner))
    theirs = site.crd()
    replica = site.start()
    site.expect_hold(replica, "owner", "belongs to elsewhere/other")
    assert site.crd() == theirs

    theirs = site.patch(site.crd_path, {"metadata": {"annotations": None}})
    site.expect_hold(replica, "webhook", f"{OTHER_WEBHOOK}. To take it over, serve with --adopt")
    assert replica.stop() == 0
    assert site.crd() == theirs

    theirs = site.patch(site.crd_path, {"metadata": {"annotations": owner}})
    replica = site.start("--adopt")
    until(lambda: held(replica) == {"owner"})
    assert site.crd() == theirs

    site.patch(site.crd_path, {"metadata": {"annotations": CERT_MANAGER | {"crdbridge/owner": None}}})
    until(lambda: site.annotations().get("crdbridge/owner") == f"default/{site.name}")
    assert not CERT_MANAGER.keys() & site.annotations().keys()
    site.store()
    until(site.converts)
    until(lambda: not held(replica))


def test_rotator_stands_aside_for_each_injector(site):
    replica = site.start()
    ours = site.bundle()
    write_certificate(site.folder)
    injected = (site.folder / "ca.crt").read_bytes()
    for place, marks, words in (
        ("annotations", CERT_MANAGER, "cert-manager writes its caBundle"),
        ("annotations", OPENSHIFT, "OpenShift's service CA writes its caBundle"),
        ("labels", {"olm.managed": "true"}, "OLM writes its spec.conversion"),
    ):
        site.patch(site.crd_path, {"metadata": {place: marks}})
        theirs = site.set_bundle(injected)
        site.expect_hold(replica, "injected", words)
        assert site.crd() == theirs and replica.ready()
        site.patch(site.crd_path, {"metadata": {place: dict.fromkeys(marks)}})
        until(lambda: site.bundle() == ours and not held(replica))


def test_given_certificate_waits_for_its_injector_and_leaves_the_bundle_alone(site):
    site.kubectl("create", site.manifest(conversion=stanza(url=site.url), annotations=CERT_MANAGER))
    replica = site.launch(*write_certificate(site.folder))
    replica.logged("listening")
    site.expect_hold(replica, "untrusted", "does not trust our certificate")
    assert not replica.ready()

    injected = b"# from the injector\n" + (site.folder / "ca.crt").read_bytes()
    site.set_bundle(injected)
    replica.wait_ready()
    until(lambda: "crdbridge/digest" in site.annotations())
    site.store()
    until(site.converts)
    assert site.client_config()["caBundle"] == encoded(injected)
    assert CERT_MANAGER.items() <= site.annotations().items()
    assert site.get(site.secret_path) is None

    site.unhook()
    until(lambda: site.client_config() == {"url": site.url})
    site.set_bundle(injected)
    until(site.converts)
    assert site.bundle() == set(certificates(injected))


def test_attach_writes_only_the_stanza_and_reports_both_breaches(site):
    replica = site.start("--crds", "attach")
    site.expect_hold(replica, "absent", "not installed")
    assert site.crd() is None

    manifest = site.manifest(conversion=stanza(url=site.url))
    manifest["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["description"] = "not in the replica's file"
    site.kubectl("apply", manifest)
    until(lambda: site.bundle() and not held(replica))
    site.store()
    until(site.converts)
    assert site.crd()["spec"]["versions"] == manifest["spec"]["versions"]
    assert "stanza missing" not in replica.log()
    assert site.wait("--crds", "attach", "--timeout", "20s").returncode == 0

    site.kubectl("replace", site.manifest())
    replica.logged("put spec.conversion in your manifest")
    until(lambda: any(event["reason"] == "StanzaMissing" for event in site.events()))
    until(site.converts)

    early = site.manifest("v1", "v3", "v2", conversion=stanza(url=site.url))
    site.kubectl("replace", early)
    site.expect_hold(replica, "versions", "Converters must be rolled out before the CRD")
    until(site.converts)
    assert site.crd()["spec"]["versions"] == early["spec"]["versions"]
    assert replica.ready()
