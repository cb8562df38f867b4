"""No request fails while the CA changes. `make soak` sets ROTATIONS."""

import os
import time
from base64 import b64decode, b64encode
from collections import Counter
from itertools import groupby

from crdbridge_certs.inspecting import certificates
from crdbridge_certs.issuing import new_authority, new_leaf
from tests.support.api import CRDS, apply
from tests.support.fleet import Fleet
from tests.support.schemas import STRING, crd, fields
from tests.support.serving import Serve, until, write_app

ROTATIONS = int(os.environ.get("ROTATIONS", 3))
CA_SECONDS = 18
STEPS = [{"between": ["v1", "v2"], "rules": [{"move": {"from": "spec.a", "to": "spec.b"}}]}]


def definition(fleet):
    return crd(group=fleet.group, v1=fields(a=STRING, old=STRING), v2=fields(b=STRING, new=STRING))


def add_clients(load):
    load.add("v1", lambda n: {"a": f"a{n}", "old": f"old{n}"})
    load.add("v2", lambda n: {"b": f"b{n}", "new": f"new{n}"})


def trusted(state):
    bundle = state["spec"]["conversion"]["webhook"]["clientConfig"]["caBundle"]
    return frozenset(certificates(b64decode(bundle)))


def next_rotation(fleet):
    """Waits until every CA that is trusted now has left the caBundle."""
    old = trusted(fleet.recorded()[-1])
    until(lambda: not old & trusted(fleet.history[-1]), 3 * CA_SECONDS)


def test_no_request_fails_while_three_replicas_rotate_their_ca(control_plane, tmp_path):
    with Fleet(control_plane, "--ca-lifetime", f"{CA_SECONDS}s", "--cert-lifetime", "10s") as fleet:
        replicas = fleet.start(3, write_app(tmp_path, definition(fleet), STEPS))
        with fleet.load() as load:
            add_clients(load)
            for _ in range(ROTATIONS):
                before = Counter(dict(fleet.proxy.handshakes))
                next_rotation(fleet)
                load.check()
                assert all(fleet.proxy.handshakes[each.port] > before[each.port] for each in replicas)
            load.run_for(5)
            load.check()
        bundles = [bundle for bundle, _ in groupby(map(trusted, fleet.recorded()))]
        assert all(replica.ready() for replica in replicas)
    for authority in frozenset.union(*bundles):
        stays = [present for present, _ in groupby(authority in bundle for bundle in bundles)]
        assert stays.count(True) == 1, "a CA came back after it had left"
    handshakes = [fleet.proxy.handshakes[replica.port] for replica in replicas]
    print(f"\n{ROTATIONS} rotations, {len(load.failures)} failed, {handshakes=}, {dict(load.counts)}")


def test_control_requests_fail_when_certificates_change_before_the_ca_bundle(control_plane, tmp_path):
    pair = tmp_path / "pair.pem"

    def issue():
        authority = new_authority("naive", time.time(), 3600)
        leaf = new_leaf(authority, ["127.0.0.1"], time.time(), 3600)
        (tmp_path / "next").write_bytes(leaf.certificate + leaf.key)
        (tmp_path / "next").replace(pair)
        return authority

    def publish(authority):
        client = {"url": fleet.url, "caBundle": b64encode(authority.certificate).decode()}
        webhook = {"conversionReviewVersions": ["v1"], "clientConfig": client}
        hooked = definition(fleet)
        hooked["spec"]["conversion"] = {"strategy": "Webhook", "webhook": webhook}
        apply(fleet.api, f"{CRDS}/{fleet.crd_name}", hooked, "naive").raise_for_status()

    with Fleet(control_plane) as fleet:
        app = write_app(tmp_path / "app", definition(fleet), STEPS)
        publish(issue())
        flags = ["--standalone", "--tls-cert", pair, "--tls-key", pair]
        replica = fleet.in_service(fleet.join(Serve(app, *flags)))
        with fleet.load() as load:
            add_clients(load)
            load.run_for(5)
            load.check()
            authority = issue()
            until(lambda: replica.log().count("serving a certificate") == 2)
            # Pooled connections would hide this gap: it shows only because handshakes are forced.
            load.run_for(3)
            failures = list(load.failures)
            publish(authority)
    assert any("certificate signed by unknown authority" in failure for failure in failures), failures
