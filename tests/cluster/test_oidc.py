"""An expired OIDC token is refreshed and saved as kubectl does it."""

import json
import time
from base64 import urlsafe_b64encode

import pytest
import yaml

from crdbridge.cluster.client import Cluster
from tests.cluster.beside_kubectl import encoded, request, watch
from tests.cluster.stand_ins import ROOT, OidcProvider, Server

pytestmark = pytest.mark.apiserver  # For its kubectl.


def id_token(seconds_left):
    claims = json.dumps({"exp": int(time.time()) + seconds_left}).encode()
    return f"e30.{urlsafe_b64encode(claims).decode().rstrip('=')}.c2ln"


FRESH = id_token(86400)


@pytest.fixture
def provider(clients):
    """The kubeconfig's token has expired."""
    tokens = {"access_token": "unused", "id_token": FRESH, "refresh_token": "second"}
    with Server(OidcProvider, tls=True, target=lambda *_: (200, tokens)) as server:
        config = {
            "idp-issuer-url": f"https://127.0.0.1:{server.port}",
            "idp-certificate-authority-data": encoded(ROOT.certificate),
            "client-id": "our client",
            "client-secret": "s/cret",
            "id-token": id_token(-1),
            "refresh-token": "first",
        }
        user = {"auth-provider": {"name": "oidc", "config": config}}
        clients.file.write_text("# Mine\n" + yaml.dump(clients.config(user=user)))
        clients.file.chmod(0o600)
        yield server


def saved(clients):
    return yaml.safe_load(clients.file.read_text())["users"]


@pytest.mark.parametrize("call", [request, watch])
@pytest.mark.parametrize("wants_client_in_form", [False, True])
def test_token_is_refreshed_and_saved(clients, provider, call, wants_client_in_form):
    if wants_client_in_form:
        tokens = {"access_token": "unused", "id_token": FRESH}
        provider.target = lambda form, _: (200, tokens) if "client_id" in form else (401, {})
    before = clients.file.read_text()
    assert clients.kubectl().returncode == 0
    by_kubectl, provider.seen = (saved(clients), provider.seen), []
    clients.file.write_text(before)
    call()
    assert (saved(clients), provider.seen) == by_kubectl
    assert clients.file.read_text().startswith("# Mine\n") and clients.file.stat().st_mode & 0o777 == 0o600
    assert list(clients.folder.iterdir()) == [clients.file]
    assert clients.visit().authorization == f"Bearer {FRESH}"
    assert provider.seen == by_kubectl[1]


def test_token_that_kubectl_has_refreshed_meanwhile_is_used(clients, provider):
    cluster = Cluster()
    clients.kubectl()
    request(cluster)
    assert len(provider.seen) == 1 and clients.apiserver.seen[-1].authorization == f"Bearer {FRESH}"


def test_providers_refusal_is_quoted(clients, provider):
    provider.target = lambda *_: (400, {"error": "invalid_grant"})
    before = clients.file.read_text()
    clients.refusal('answered 400, "invalid_grant". Log in again')
    assert clients.file.read_text() == before


def test_untrusted_provider_gets_no_refresh_token(clients, provider):
    clients.file.write_text(clients.file.read_text().replace("idp-certificate-authority-data", "unused"))
    clients.refusal("certificate verify failed")
    assert not provider.seen


def test_locked_kubeconfig_is_left_alone_and_the_token_is_used(clients, provider, caplog):
    (lock := clients.folder / "config.lock").touch()
    before = clients.file.read_text()
    request()
    assert clients.apiserver.seen[0].authorization == f"Bearer {FRESH}"
    assert clients.file.read_text() == before and lock.exists() and "cannot save" in caplog.text
