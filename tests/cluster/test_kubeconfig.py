"""Files, users and TLS in a kubeconfig mean what they mean to kubectl."""

import json
import os
import socket
import ssl

import pytest
import yaml

from crdbridge.cluster.client import Cluster
from crdbridge_converters.errors import InputError
from tests.cluster.beside_kubectl import encoded
from tests.cluster.stand_ins import AUTHORITY, ROOT, SERVER_NAME, Apiserver, Identity, Server, Visit

pytestmark = pytest.mark.apiserver  # For its kubectl.

NO_AUTHORITY = {"certificate-authority-data": None}
ACTING = {
    "as": "zoë",
    "as-uid": "7",
    "as-groups": ["dev", "ops, night"],
    "as-user-extra": {"example.com/50%": ["a", "b"]},
}


def test_impersonation_is_sent(clients):
    clients.write(user={"token": "secret"} | ACTING)
    assert len(clients.visit().impersonation) == 4


def test_real_apiserver_takes_us_for_the_impersonated_user(clients, control_plane):
    config = json.loads(control_plane.kubeconfig.read_text())
    config["users"][0]["user"] |= ACTING
    clients.file.write_text(json.dumps(config))
    review = Cluster().create("/apis/authentication.k8s.io/v1/selfsubjectreviews", {})
    assert review["status"] == json.loads(clients.kubectl("auth", "whoami", "-o", "json").stdout)["status"]
    assert review["status"]["userInfo"]["username"] == "zoë"


def test_paths_are_relative_to_the_file_that_has_them(clients, monkeypatch):
    me = Identity("me", ROOT)
    config = clients.config(
        NO_AUTHORITY | {"certificate-authority": "ca"},
        {"client-certificate": "crt", "client-key": "./key", "tokenFile": "../token"},
    )
    (other := clients.folder / "users").mkdir()
    (other / "config").write_text(json.dumps({"users": config.pop("users")}))
    clients.file.write_text(json.dumps(config))
    files = {"ca": ROOT.certificate, "users/crt": me.certificate, "users/key": me.key, "token": b"filed\n"}
    for name, content in files.items():
        (clients.folder / name).write_bytes(content)
    monkeypatch.setenv("KUBECONFIG", f"kube/config{os.pathsep}kube/users/config")
    assert clients.visit() == Visit("Bearer filed", "me", {})


def test_first_file_wins_and_empty_or_absent_ones_are_passed_over(clients, monkeypatch):
    later = clients.config(user={"token": "later", "as": "another"}) | {"current-context": "elsewhere"}
    first = clients.config() | {"clusters": None}
    files = {"empty": "", "comment": "# none\n", "first": json.dumps(first), "later": json.dumps(later)}
    for name, text in files.items():
        (clients.folder / name).write_text(text)
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join(["", "absent", *(f"kube/{name}" for name in files)]))
    assert clients.visit() == Visit("Bearer secret", None, {})


@pytest.mark.parametrize(
    "saved",
    [
        lambda config: ("\ufeff" + yaml.dump(config).replace("\n", "\r\n")).encode(),
        lambda config: yaml.dump(config).encode("utf-16"),
        lambda config: json.dumps(config, indent="\t").encode(),
        lambda config: f"current-context: old\n{yaml.dump(config)}".encode(),
    ],
    ids=["bom-crlf", "utf-16", "tabs", "repeated-key"],
)
def test_file_as_users_save_it(clients, saved):
    clients.file.write_bytes(saved(clients.config()))
    assert clients.visit().authorization == "Bearer secret"


@pytest.mark.parametrize(
    ("user", "sent"),
    [
        ({"token": "inline", "tokenFile": "token"}, "Bearer filed"),
        ({"token": "inline", "tokenFile": "absent"}, "Bearer inline"),
        ({"username": "zoë", "password": "a:b"}, f"Basic {encoded('zoë:a:b'.encode())}"),
    ],
)
def test_which_credential_is_sent(clients, user, sent):
    (clients.folder / "token").write_text("filed")
    clients.write(user=user)
    assert clients.visit().authorization == sent


def test_no_credential_is_sent_without_tls(clients):
    with Server(Apiserver) as clients.apiserver:
        clients.write({"server": f"127.0.0.1:{clients.apiserver.port}"}, {"token": "secret", "as": "zoe"})
        assert clients.visit() == Visit(None, None, {"impersonate-user": ["zoe"]})


def test_insecure_skip_tls_verify_warns_of_nothing(clients, recwarn):
    clients.write(NO_AUTHORITY | {"insecure-skip-tls-verify": True, "tls-server-name": "other.test"})
    clients.visit()
    assert not [each for each in recwarn if each.category is not ResourceWarning]


def test_authority_that_strict_verification_refuses_is_trusted(clients):
    strict = ssl.create_default_context(cadata=ROOT.certificate.decode())
    strict.verify_flags |= ssl.VERIFY_X509_STRICT
    with (
        pytest.raises(ssl.SSLCertVerificationError),
        strict.wrap_socket(socket.socket(), server_hostname=SERVER_NAME) as connection,
    ):
        connection.connect(clients.apiserver.server_address)
    clients.write({"tls-server-name": SERVER_NAME})
    clients.visit()


def test_intermediate_authority_is_enough(clients):
    clients.write({"certificate-authority-data": encoded("# für uns\n".encode() + AUTHORITY.certificate)})
    clients.visit()


@pytest.mark.parametrize(
    ("cluster", "user", "message"),
    [
        (NO_AUTHORITY, None, "certificate verify failed"),
        ({"tls-server-name": "other.test"}, None, "mismatch"),
        ({"insecure-skip-tls-verify": True}, None, "beside a certificate authority"),
        ({"insecure-skip-tls-verify": "yes"}, None, "Expected `bool`.*insecure-skip-tls-verify"),
        ({"certificate-authority-data": "secret?"}, None, "certificate-authority-data is not base64"),
        ({"certificate-authority-data": encoded(b"secret")}, None, "not a certificate in PEM"),
        (NO_AUTHORITY | {"certificate-authority": "absent"}, None, "cannot read .*kube/absent"),
        ({"insecure-skip-tls-verify": "false"} | NO_AUTHORITY, None, "Expected `bool`"),
        (None, {"exec": {"args": ["secret"]}}, "Expected key command"),
        ({"server": "https://127.0.0.1:port"}, None, "is not an https://"),
        ({"proxy-url": "ftp://me:secret@127.0.0.1"}, None, "proxy-url is not"),
        (None, {"token": "secret", "as-groups": ["dev"]}, "need a user in `as`"),
        (None, {"token": "secret", "as": "a\r\nb"}, "control character"),
        (None, {"tokenFile": "absent"}, "cannot read tokenFile .*kube/absent"),
        (None, {"client-certificate-data": encoded(ROOT.certificate)}, "are not a pair"),
        (None, {"auth-provider": {"name": "unknown"}}, "use an exec plugin"),
    ],
)
def test_what_kubectl_refuses_is_refused_with_its_cause(clients, cluster, user, message):
    clients.write(cluster, user)
    _, ours = clients.refusal(message)
    assert "secret" not in ours


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no current-context"),
        ("current-context: gone", "name gone in .*contexts"),
        ("{current-context: a, contexts: [{name: a, context: {cluster: b}}]}", "name b in .*clusters"),
        ("users: [{name: a}, {name: a}]", '2 users are named "a"'),
        ("users:\n- token: secret: x", "config:2: not valid YAML"),
        ("secret", "Expected `object`"),
        ("\0", "not valid YAML"),
    ],
)
def test_unusable_file_is_named(clients, text, message):
    clients.file.write_text(text)
    with pytest.raises(InputError, match=message) as caught:
        Cluster()
    assert str(clients.file) in str(caught.value) and "secret" not in str(caught.value)
