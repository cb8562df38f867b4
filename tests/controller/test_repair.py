"""What a replica mends with no help."""

import time

import pytest

from crdbridge.controlplane.processes import free_ports
from crdbridge_certs.inspecting import authority
from crdbridge_certs.issuing import new_authority
from tests.controller.installation import CORE, Installation, encoded, stanza
from tests.support.serving import until

DAMAGE = {
    "wiped-bundle": lambda site: site.set_bundle(None),
    "foreign-bundle": lambda site: site.set_bundle(new_authority("other", time.time(), 3600).certificate),
    "wiped-stanza": Installation.unhook,
    "kubectl-replace": lambda site: site.kubectl("replace", site.manifest()),
}


@pytest.fixture(scope="module")
def running(control_plane, tmp_path_factory):
    with Installation(control_plane, tmp_path_factory.mktemp("app")) as site:
        replica = site.start("--release", "1.0.0")
        site.store()
        yield site, replica


@pytest.mark.parametrize("damage", DAMAGE)
def test_damaged_crd_is_put_back_as_it_was(running, damage):
    site, replica = running
    before, annotations = site.crd(), site.annotations()
    DAMAGE[damage](site)
    until(lambda: site.crd()["spec"] == before["spec"] and site.annotations() == annotations)
    assert site.crd()["metadata"]["generation"] >= before["metadata"]["generation"] + 2
    until(site.converts)
    assert replica.ready()


@pytest.mark.parametrize("damage", ["deleted", "corrupt"])
def test_lost_secret_is_replaced_while_the_replica_stays_trusted(running, damage):
    site, replica = running
    old = site.secret()
    if damage == "deleted":
        site.api.delete(site.secret_path).raise_for_status()
    else:
        site.patch(site.secret_path, {"data": {"ca.key": encoded(old["ca.key"][:-60])}})

    def serves_from_a_new_ca():
        assert site.trusts(replica, site.bundle()) and site.converts() and replica.ready()
        current = site.secret().get("ca.crt", old["ca.crt"])
        return current != old["ca.crt"] and site.trusts(replica, [current])

    until(serves_from_a_new_ca)
    new = site.secret()
    assert authority(new["ca.crt"], new["ca.key"])
    for key in (old["ca.key"], new["ca.key"]):
        assert key.decode().splitlines()[1] not in replica.log() and encoded(key)[40:120] not in replica.log()


def test_ca_that_expired_while_everything_was_off_is_replaced(site):
    expired = new_authority(site.name, time.time() - 7200, 3600)
    data = {"ca.crt": encoded(expired.certificate), "ca.key": encoded(expired.key)}
    secret = {"metadata": {"name": f"{site.name}-tls"}, "data": data}
    site.api.post(f"{CORE}/secrets", json=secret).raise_for_status()
    owner = {"crdbridge/owner": f"default/{site.name}"}
    conversion = stanza(url=site.url, caBundle=data["ca.crt"])
    site.kubectl("create", site.manifest(conversion=conversion, annotations=owner))
    replica = site.start()
    assert site.trusts(replica, site.bundle())
    site.store()
    until(site.converts)
    until(lambda: site.bundle() == {site.secret()["ca.crt"]} != {expired.certificate})


def test_replicas_that_start_together_share_one_ca(site):
    replicas = [site.launch(port=port) for port in (site.port, *free_ports(2))]
    for replica in replicas:
        replica.wait_ready()
    only = {site.secret()["ca.crt"]}
    assert site.bundle() == only
    assert all(site.trusts(replica, only) for replica in replicas)
    assert "".join(replica.log() for replica in replicas).count("publishing a new CA") == 1


def test_renamed_service_takes_over_under_the_same_ca(site):
    def start(name, port):
        service = {"metadata": {"name": name}, "spec": {"type": "ExternalName", "externalName": "localhost"}}
        site.api.post(f"{CORE}/services", json=service).raise_for_status()
        return site.start("--service", f"default/{name}:{port}", port=port)

    names = [f"{site.name}-old", f"{site.name}-new"]
    old = start(names[0], site.port)
    site.store()
    until(site.converts)
    bundle = site.bundle()
    new = start(names[1], *free_ports(1))
    for replica in (old, new):
        until(lambda r=replica: all(site.trusts(r, bundle, f"{name}.default.svc") for name in names))
    assert old.stop() == 0
    until(lambda: site.client_config()["service"]["name"] == names[1])
    until(site.converts)
    assert site.bundle() == bundle
