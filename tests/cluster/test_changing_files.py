"""Credentials and authorities may change under a running client. The cluster that it calls may not."""

import json
from base64 import b64decode

import pytest

from crdbridge.cluster import kubeconfig
from crdbridge.cluster.api_errors import ClusterError
from crdbridge.cluster.client import Cluster
from crdbridge.cluster.mirror import Mirror
from crdbridge_converters.errors import InputError
from tests.cluster.beside_kubectl import request, watch
from tests.cluster.stand_ins import ROOT, Apiserver, HttpProxy, Identity, Server, Visit
from tests.support.serving import unique, until

FILED_AUTHORITY = {"certificate-authority-data": None, "certificate-authority": "ca.crt"}
OTHER_ROOT = Identity("other", is_authority=True)
each_call = pytest.mark.parametrize("call", [request, watch])


@pytest.fixture
def second():
    with Server(Apiserver, tls=True) as server:
        yield server


@pytest.fixture(params=["pod", "kubeconfig"])
def files(request, clients, monkeypatch):
    """The folder whose `ca.crt` and `token` a new client uses."""
    for name, content in {"ca.crt": ROOT.certificate, "namespace": b"ours\n", "token": b"first"}.items():
        (clients.folder / name).write_bytes(content)
    if request.param == "pod":
        clients.file.touch()
        monkeypatch.setattr(kubeconfig, "SERVICE_ACCOUNT", clients.folder)
        monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
        monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(clients.apiserver.port))
    else:
        config = clients.config(FILED_AUTHORITY, {"tokenFile": "token"})
        config["contexts"][0]["context"]["namespace"] = "ours"
        clients.file.write_text(json.dumps(config))
    return clients.folder


def with_second_as_current(config, clients, second):
    other = clients.config({"server": f"https://127.0.0.1:{second.port}"})
    for section in ("clusters", "users", "contexts"):
        config.setdefault(section, []).append(other[section][0] | {"name": "second"})
    config["contexts"][-1]["context"] = {"cluster": "second", "user": "second"}
    return json.dumps(config | {"current-context": "second"})


@each_call
def test_refused_call_stays_with_its_context(clients, second, call):
    clients.write(user={"token": "revoked"})
    cluster = Cluster()
    clients.file.write_text(with_second_as_current(json.loads(clients.file.read_text()), clients, second))
    with pytest.raises(ClusterError, match="refused the credentials"):
        call(cluster)
    clients.file.write_text(with_second_as_current(clients.config(user={"token": "new"}), clients, second))
    call(cluster)
    assert not second.seen and clients.apiserver.seen[-1].authorization == "Bearer new"


@each_call
def test_refused_call_stays_with_its_server_when_a_kubeconfig_appears(clients, files, second, call):
    (files / "token").write_text("revoked")
    cluster = Cluster()
    clients.file.write_text(with_second_as_current({}, clients, second))
    with pytest.raises(ClusterError, match="refused the credentials"):
        call(cluster)
    assert not second.seen


@each_call
@pytest.mark.parametrize("field", ["server", "proxy-url"])
def test_context_that_now_leads_elsewhere_is_an_error_about_the_first_server(clients, second, call, field):
    clients.write(user={"token": "revoked"})
    cluster = Cluster()
    with Server(HttpProxy, target=second.port) as proxy:
        urls = {"server": f"https://127.0.0.1:{second.port}", "proxy-url": f"http://127.0.0.1:{proxy.port}"}
        clients.write({field: urls[field]}, {"token": "for the second"})
        for _ in range(2):
            with pytest.raises(ClusterError, match=f"refused .* no longer names .*:{clients.apiserver.port}"):
                call(cluster)
    assert not second.seen and {visit.authorization for visit in clients.apiserver.seen} == {"Bearer revoked"}


@each_call
def test_next_connection_trusts_what_the_authoritys_file_now_holds(files, call):
    cluster = Cluster()
    call(cluster)
    (files / "ca.crt").write_bytes(OTHER_ROOT.certificate)
    with pytest.raises(ClusterError, match="certificate verify failed"):
        call(cluster)
    (files / "ca.crt").write_bytes(OTHER_ROOT.certificate + ROOT.certificate)
    call(cluster)


def test_mirror_of_a_real_apiserver_recovers_when_the_authoritys_file_is_mended(control_plane, tmp_path):
    config = json.loads(control_plane.kubeconfig.read_text())
    entry = config["clusters"][0]["cluster"]
    right, entry["certificate-authority"] = b64decode(entry.pop("certificate-authority-data")), "ca.crt"
    (tmp_path / "config").write_text(json.dumps(config))
    (tmp_path / "ca.crt").write_bytes(OTHER_ROOT.certificate)
    mirror = Mirror.of_one(Cluster(str(tmp_path / "config")), "/api/v1/namespaces", unique(), id)
    mirror.start()
    try:
        until(lambda: "certificate verify failed" in str(mirror.trouble))
        (tmp_path / "ca.crt").write_bytes(right)
        until(lambda: not mirror.trouble)
    finally:
        mirror.stop()


@each_call
def test_rotated_token_is_sent_at_once(clients, files, call):
    cluster = Cluster()
    call(cluster)
    (files / "token").write_text("later")
    call(cluster)
    assert [visit.authorization for visit in clients.apiserver.seen] == ["Bearer first", "Bearer later"]
    assert cluster.namespace == "ours"


@pytest.mark.parametrize("name", ["ca.crt", "token"])
def test_what_was_read_last_serves_while_a_file_is_empty_or_absent(clients, files, name):
    cluster = Cluster()
    (files / name).write_text("")
    request(cluster)
    with pytest.raises(InputError, match=r"empty|not a certificate"):
        Cluster()
    (files / name).unlink()
    watch(cluster)
    assert clients.apiserver.seen == [Visit("Bearer first", None, {})] * 2


@each_call
def test_rotated_certificate_is_presented_once_its_key_has_come(clients, call):
    old, new = Identity("old", ROOT), Identity("new", ROOT)
    (clients.folder / "crt").write_bytes(old.certificate)
    (clients.folder / "key").write_bytes(old.key)
    clients.write(user={"client-certificate": "crt", "client-key": "key"})
    cluster = Cluster()
    for name, content in {"crt": new.certificate, "key": new.key}.items():
        (clients.folder / name).write_bytes(content)
        call(cluster)
    assert [visit.certificate for visit in clients.apiserver.seen] == ["old", "new"]
