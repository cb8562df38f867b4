"""Watches that end or fail, followers that fail, and the ways to reach an apiserver."""

import json
import select
import socket
import socketserver
import ssl
import threading
import time
from base64 import b64encode
from itertools import pairwise
from math import inf

import pytest

from crdbridge.cluster.client import Cluster
from crdbridge.cluster.mirror import NOT_YET_READ, Mirror
from crdbridge_certs.issuing import new_authority
from tests.controller.installation import Installation
from tests.support.serving import unique, until

MAPS = "/api/v1/namespaces/default/configmaps"


def is_watch(method, path):
    return "watch=true" in path


@pytest.fixture
def start():
    """Starts a mirror, which stops with the test."""
    started = []

    def start(mirror):
        started.append(mirror)
        mirror.start()
        return mirror

    yield start
    for mirror in started:
        mirror.stop()


def create(api, name, **data):
    api.post(MAPS, json={"metadata": {"name": name}, "data": data}).raise_for_status()


def assert_follows(start, kubeconfig, api):
    name, seen = unique(), []
    cluster = Cluster(str(kubeconfig))
    assert cluster.get(f"{MAPS}/{name}") is None
    mirror = start(Mirror.of_one(cluster, MAPS, name, seen.append))
    until(lambda: seen, explain=lambda: mirror.trouble)
    create(api, name)
    until(lambda: seen[-1], explain=lambda: mirror.trouble)


def test_mirror_lists_again_after_410(control_plane, tmp_path, flaky, cluster, start):
    seen, troubles = [{}], []
    held = flaky.hold(is_watch, released := threading.Event())
    with Installation(control_plane, tmp_path) as site:
        site.kubectl("create", site.manifest("v2"))
        site.store()
        mirror = Mirror(cluster, site.objects("v2"), seen.append, troubled=lambda: troubles.append(1))
        start(mirror)
        until(lambda: held.hits)
        assert seen[-1].keys() == {"w"}
        site.store("later")
        site.api.delete(f"{site.objects('v2')}/w").raise_for_status()
        # A change to the CRD gives its kind a new watch cache, which has no past.
        site.patch(site.crd_path, {"spec": {"names": {"categories": ["changed"]}}})
        # Accepting the names replaces the cache once more.
        until(lambda: "categories" in site.crd()["status"]["acceptedNames"])
        watch = flaky.requests[-1][1].replace("timeoutSeconds=60", "timeoutSeconds=1")
        until(lambda: '"code":410' in site.api.get(watch).text)
        troubles.clear()
        released.set()
        until(lambda: seen[-1].keys() == {"later"})
        assert troubles == []


def test_mirror_outlives_faults_in_its_callbacks(cluster, api, start, caplog):
    name, seen = unique(), []

    def follow(obj):
        if obj:
            raise KeyError("odd")
        seen.append(obj)

    mirror = start(Mirror.of_one(cluster, MAPS, name, follow, troubled=lambda: 1 / 0))
    create(api, name)
    until(lambda: "KeyError" in caplog.text)
    assert mirror.trouble
    seen.clear()
    api.delete(f"{MAPS}/{name}").raise_for_status()
    until(lambda: seen and not mirror.trouble)
    assert "ZeroDivisionError" in caplog.text


def test_troubled_is_called_once_for_each_change(flaky, cluster, start):
    flaky.answer(503, lambda *_: True, times=2, message="first")
    flaky.answer(403, lambda *_: True, message="second")
    told = []
    mirror = Mirror.of_one(cluster, MAPS, unique(), id, troubled=lambda: told.append(str(mirror.trouble)))
    assert mirror.trouble is NOT_YET_READ
    start(mirror)
    until(lambda: "None" in told)
    assert told == ["first", "permission denied: second", "None"]


def test_mirror_catches_up_after_its_connection_is_lost(flaky, cluster, api, start):
    name, seen = unique(), []
    mirror = start(Mirror.of_one(cluster, MAPS, name, seen.append))
    until(lambda: any(is_watch(*request) for request in flaky.requests))
    flaky.reset(lambda *_: True, times=inf)
    flaky.hang_up()
    until(lambda: "cannot reach the apiserver" in str(mirror.trouble))
    create(api, name)
    flaky.mend()
    until(lambda: seen[-1] and not mirror.trouble)


def test_watches_that_fail_or_end_at_once_back_off_and_heed_retry_after(flaky, cluster, start):
    def times_of_watches(code, retry_after=None):
        name, times = unique(), []

        def note(method, path):
            if is_ours := is_watch(method, path) and name in path:
                times.append(time.monotonic())
            return is_ours

        flaky.answer(code, note, times=inf, retry_after=retry_after)
        start(Mirror.of_one(cluster, MAPS, name, id))
        return times

    unasked = {code: times_of_watches(code) for code in (200, 403, 410, 429, 500)}
    asked = times_of_watches(429, retry_after=3)
    until(lambda: len(asked) >= 2 and all(len(times) >= 5 for times in unasked.values()))
    assert [code for code, times in unasked.items() if times[4] - times[3] < 2] == []
    assert min(later - earlier for earlier, later in pairwise(asked)) >= 3


def test_event_of_several_megabytes_arrives_whole(cluster, api, start):
    name, seen, quotes = unique(), [], '"' * 1_000_000
    start(Mirror.of_one(cluster, MAPS, name, seen.append))
    until(lambda: seen)
    create(api, name, text=quotes)
    assert until(lambda: seen[-1])["data"] == {"text": quotes}


def test_many_mirrors_share_one_thread_and_a_stopped_one_is_silent(control_plane, api, start):
    cluster, name = Cluster(str(control_plane.kubeconfig)), unique()
    before, threads, heard = threading.active_count(), set(), []

    def follow(obj):
        threads.add(threading.current_thread())
        heard.append(bool(obj))

    mirrors = [start(Mirror.of_one(cluster, MAPS, name, follow)) for _ in range(121)]
    until(lambda: not any(mirror.trouble for mirror in mirrors))
    mirrors[0].stop()
    create(api, name)
    until(lambda: sum(heard) >= 120)
    api.delete(f"{MAPS}/{name}").raise_for_status()
    until(lambda: heard.count(False) >= 121 + 120)
    assert sum(heard) == 120
    assert len(threads) == 1 and threading.active_count() <= before + 1


def edit(kubeconfig, section, changes):
    """A value of None removes its key."""
    config = json.loads(kubeconfig.read_text())
    entry = config[f"{section}s"][0]
    entry[section] = {key: value for key, value in (entry[section] | changes).items() if value is not None}
    kubeconfig.write_text(json.dumps(config))


def test_refused_token_is_read_again(flaky, start):
    valid = flaky.kubeconfig.read_text()
    edit(flaky.kubeconfig, "user", {"token": "revoked"})
    mirror = start(Mirror.of_one(Cluster(str(flaky.kubeconfig)), MAPS, unique(), id))
    until(lambda: "refused the credentials" in str(mirror.trouble))
    (renewed := flaky.kubeconfig.with_name("renewed")).write_text(valid)
    renewed.replace(flaky.kubeconfig)
    until(lambda: not mirror.trouble)


def test_untrusted_apiserver_is_refused_unless_the_kubeconfig_says_insecure(flaky, api, start):
    edit(flaky.kubeconfig, "cluster", {"certificate-authority-data": None})
    mirror = start(Mirror.of_one(Cluster(str(flaky.kubeconfig)), MAPS, unique(), id))
    until(lambda: "certificate verify failed" in str(mirror.trouble))
    edit(flaky.kubeconfig, "cluster", {"insecure-skip-tls-verify": True})
    assert_follows(start, flaky.kubeconfig, api)


def test_tls_server_name_stands_for_the_host(flaky, api, start):
    edit(flaky.kubeconfig, "cluster", {"server": flaky.url.replace("127.0.0.1", "localhost")})
    mirror = start(Mirror.of_one(Cluster(str(flaky.kubeconfig)), MAPS, unique(), id))
    until(lambda: "mismatch" in str(mirror.trouble))
    edit(flaky.kubeconfig, "cluster", {"tls-server-name": "127.0.0.1"})
    assert_follows(start, flaky.kubeconfig, api)


def test_client_certificate_is_presented(flaky, api, start):
    pair = new_authority("client", time.time(), 3600)
    flaky.tls.load_verify_locations(cadata=pair.certificate.decode())
    flaky.tls.verify_mode = ssl.CERT_REQUIRED
    pems = {"client-certificate-data": pair.certificate, "client-key-data": pair.key}
    edit(flaky.kubeconfig, "user", {key: b64encode(pem).decode() for key, pem in pems.items()})
    assert_follows(start, flaky.kubeconfig, api)


class Tunnel(socketserver.BaseRequestHandler):
    """An HTTP proxy that joins every CONNECT to the server's `target`."""

    def handle(self):
        self.request.recv(65536)
        with socket.create_connection(self.server.target) as target:
            self.request.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            other = {self.request: target, target: self.request}
            while True:
                source = select.select(list(other), [], [])[0][0]
                if not (data := source.recv(65536)):
                    return
                other[source].sendall(data)


def test_proxy_url_is_used(flaky, api, start, monkeypatch):
    for variable in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(variable, raising=False)
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Tunnel) as proxy, socket.socket() as deaf:
        proxy.daemon_threads, proxy.target = True, ("127.0.0.1", int(flaky.url.rpartition(":")[2]))
        threading.Thread(target=proxy.serve_forever, args=(0.02,), daemon=True).start()
        deaf.bind(("127.0.0.1", 0))
        route = {
            "server": f"https://127.0.0.1:{deaf.getsockname()[1]}",
            "proxy-url": f"http://127.0.0.1:{proxy.server_address[1]}",
        }
        edit(flaky.kubeconfig, "cluster", route)
        try:
            assert_follows(start, flaky.kubeconfig, api)
        finally:
            proxy.shutdown()
