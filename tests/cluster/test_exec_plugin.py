"""Programs that give credentials are run as kubectl runs them."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from crdbridge.cluster.api_errors import ClusterError
from crdbridge.cluster.client import Cluster
from crdbridge.cluster.mirror import Mirror
from tests.cluster.beside_kubectl import PATH, encoded, request, watch
from tests.cluster.stand_ins import ROOT, Identity, Visit
from tests.support.serving import until

pytestmark = pytest.mark.apiserver  # For its kubectl.

V1 = "client.authentication.k8s.io/v1"
PAST, FUTURE = "2001-01-01T00:00:00Z", "2999-01-01T00:00:00.123456789+02:00"


def answer(status, version=V1):
    text = json.dumps({"apiVersion": version, "kind": "ExecCredential", "status": status})
    return f"printf '%s' '{text}'"


def certificate(name):
    identity = Identity(name, ROOT)
    return {"clientCertificateData": identity.certificate.decode(), "clientKeyData": identity.key.decode()}


def install(clients, script, cluster=None, user=None, **fields):
    """The script has the number of its run in $run."""
    count = "echo >> runs; run=$(($(wc -l < runs)))"
    (clients.folder / "plugin").write_text(f"#!/bin/sh\n{count}\n{script}\n")
    (clients.folder / "plugin").chmod(0o755)
    plugin = {"command": "./plugin", "apiVersion": V1, "interactiveMode": "IfAvailable"} | fields
    clients.write(cluster, {"exec": plugin} | (user or {}))


def in_turn(first, later):
    return f"if [ $run = 1 ]; then {answer(first)}; else {answer(later)}; fi"


def test_plugin_gets_what_kubectl_gives_it(clients, tmp_path, capfd):
    extension = {"name": "client.authentication.k8s.io/exec", "extension": {"audience": "a", "none": None}}
    install(
        clients,
        f'echo "$1|$MINE|$PWD" >> given; echo "$KUBERNETES_EXEC_INFO" > info$run; echo "code 123" >&2\n'
        f"{answer({'token': 'issued'} | certificate('me'))}",
        {"extensions": [extension], "tls-server-name": "127.0.0.1"},
        args=["a $b"],
        env=[{"name": "MINE", "value": "set"}],
        provideClusterInfo=True,
    )
    assert clients.visit() == Visit("Bearer issued", "me", {})
    assert (tmp_path / "given").read_text().splitlines() == [f"a $b|set|{tmp_path}"] * 3
    assert json.loads((tmp_path / "info1").read_text()) == json.loads((tmp_path / "info2").read_text())
    assert capfd.readouterr().err == "code 123\n" * 2


def test_bare_command_is_found_in_path(clients, monkeypatch):
    install(clients, answer(certificate("me")), command="plugin", args=None, env=None)
    monkeypatch.setenv("PATH", str(clients.folder), prepend=":")
    assert clients.visit() == Visit(None, "me", {})


def test_kubeconfigs_own_credential_spares_the_plugin(clients, tmp_path):
    me = Identity("me", ROOT)
    pair = {"client-certificate-data": encoded(me.certificate), "client-key-data": encoded(me.key)}
    for user in ({"token": "own"}, pair):
        install(clients, "exit 1", user=user)
        clients.visit()
    assert not (tmp_path / "runs").exists()


@pytest.mark.parametrize(
    ("script", "fields", "message", "kubectl_says"),
    [
        ("echo 'log in first' >&2; exit 3", {}, "exit status 3", "log in first"),
        ("", {"command": "absent-plugin", "installHint": "Get it."}, "not found\nGet it.", "Get it."),
        ("", {"command": "./config"}, "cannot be run: Permission denied", "permission denied"),
        ("", {"interactiveMode": "Always"}, "needs a terminal", "interactive"),
        ("echo secret", {}, "printed no ExecCredential", "decoding stdout"),
        (answer({}), {}, "neither a token nor", "token or cert"),
        (answer({"token": "secret"}, f"{V1}beta1"), {}, "answered in .*v1beta1", "v1beta1"),
        (answer({"clientKeyData": "secret"}), {}, "only one of", "not both"),
        (answer({"clientKeyData": "secret", "clientCertificateData": "x"}), {}, "not a pair", "parsing"),
    ],
)
def test_failure_is_explained(clients, script, fields, message, kubectl_says):
    install(clients, script, **fields)
    theirs, ours = clients.refusal(message)
    assert kubectl_says in theirs and "secret" not in ours
    assert not clients.apiserver.seen


@pytest.mark.parametrize("call", [request, watch])
def test_credential_is_kept_until_it_expires(clients, tmp_path, call):
    old = {"token": "old", "expirationTimestamp": PAST} | certificate("old")
    install(clients, in_turn(old, {"token": "new", "expirationTimestamp": FUTURE} | certificate("new")))
    cluster = Cluster()
    for _ in range(3):
        call(cluster)
    assert clients.apiserver.seen == [Visit("Bearer old", "old", {}), *[Visit("Bearer new", "new", {})] * 2]
    assert (tmp_path / "runs").read_text() == "\n" * 2


@pytest.mark.parametrize("call", [request, watch])
def test_refused_credential_is_replaced(clients, call):
    install(clients, in_turn({"token": "revoked"}, {"token": "new"}))
    call()
    assert [visit.authorization for visit in clients.apiserver.seen] == ["Bearer revoked", "Bearer new"]


def test_callers_share_one_run(clients, tmp_path):
    install(clients, answer({"token": "issued"}))
    with ThreadPoolExecutor(8) as threads:
        list(threads.map(request, [Cluster()] * 8))
    assert (tmp_path / "runs").read_text() == "\n"


def test_waiting_plugin_holds_up_no_other_watch(clients, tmp_path):
    install(clients, "for _ in $(seq 1200); do [ -e released ] && break; sleep 0.05; done")
    waiting = Mirror(Cluster(), PATH, id)
    clients.write(user={"token": "revoked"})
    other = Mirror(Cluster(), PATH, id)
    try:
        waiting.start()
        until((tmp_path / "runs").exists)
        other.start()
        until(lambda: "refused the credentials" in str(other.trouble))
    finally:
        waiting.stop()
        other.stop()
        (tmp_path / "released").touch()


@pytest.mark.parametrize(("expiry", "sent"), [(FUTURE, "Bearer saved"), (PAST, "Bearer issued")])
def test_gcp_provider_runs_its_command_once_its_token_has_expired(clients, expiry, sent):
    output = json.dumps({"credential": {"access_token": "issued", "token_expiry": FUTURE}})
    install(clients, f"echo '{output}'")
    config = {"access-token": "saved", "expiry": expiry, "cmd-path": str(clients.folder / "plugin")}
    clients.write(user={"auth-provider": {"name": "gcp", "config": config}})
    request()
    assert clients.apiserver.seen[0].authorization == sent


def test_failing_plugins_own_words_are_shown(clients, capfd):
    install(clients, "echo 'log in first' >&2; exit 3")
    with pytest.raises(ClusterError, match="exit status 3"):
        request()
    assert capfd.readouterr().err == "log in first\n"
