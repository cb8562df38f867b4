"""A proxy is used where kubectl uses it, and as it does."""

import pytest

from crdbridge.cluster.connections import Route
from crdbridge_converters.errors import InputError
from tests.cluster.stand_ins import SERVER_NAME, Apiserver, HttpProxy, Server, SocksProxy

KINDS = {"http": (HttpProxy, False), "https": (HttpProxy, True), "socks5": (SocksProxy, False)}
with_kubectl = pytest.mark.apiserver


@with_kubectl
@pytest.mark.parametrize("scheme", KINDS)
@pytest.mark.parametrize(("written", "login"), [("", ""), ("me:p%40ss%3A@", "me:p@ss:")])
def test_proxy_url_gets_the_login_and_looks_up_the_name(clients, monkeypatch, scheme, written, login):
    monkeypatch.setenv("NO_PROXY", "*")
    with Server(*KINDS[scheme], target=clients.apiserver.port) as proxy:
        url = f"{scheme}://{written}127.0.0.1:{proxy.port}"
        clients.write({"server": f"https://{SERVER_NAME}", "proxy-url": url})
        clients.visit()
    assert proxy.seen == [(SERVER_NAME, login)] * 3


@with_kubectl
@pytest.mark.parametrize("scheme", ["http", "socks5"])
def test_tls_server_name_holds_behind_a_proxy(clients, scheme):
    with Server(*KINDS[scheme], target=clients.apiserver.port) as proxy:
        route = {"server": "https://localhost", "proxy-url": f"{scheme}://127.0.0.1:{proxy.port}"}
        clients.write(route)
        clients.refusal("mismatch")
        clients.write(route | {"tls-server-name": SERVER_NAME})
        clients.visit()


@with_kubectl
@pytest.mark.parametrize("scheme", ["http", "socks5"])
def test_refusing_proxy_is_named_without_its_password(clients, scheme):
    with Server(*KINDS[scheme]) as proxy:
        clients.write({"proxy-url": f"{scheme}://me:wrong@127.0.0.1:{proxy.port}"})
        _, ours = clients.refusal(f"through the proxy {scheme}h?://127.0.0.1:{proxy.port}: .*(407|uthentic)")
    assert "wrong" not in ours


def test_login_beyond_ascii_is_refused_only_for_socks():
    assert Route.to("", "a.test", "http://me:%C3%A9@proxy.test").proxy.password == "é"
    with pytest.raises(InputError, match="not ASCII"):
        Route.to("", "a.test", "socks5://me:%C3%A9@proxy.test")


@with_kubectl
def test_server_without_tls_is_reached_through_http_proxy(clients, monkeypatch):
    with Server(Apiserver) as clients.apiserver, Server(HttpProxy, target=clients.apiserver.port) as proxy:
        monkeypatch.setenv("HTTP_PROXY", f"me:pw@127.0.0.1:{proxy.port}")
        clients.write({"server": f"http://{SERVER_NAME}"}, {"as": "zoe", "as-groups": ["a", "b"]})
        assert clients.visit().impersonation["impersonate-group"] == ["a", "b"]
    assert proxy.seen == [(SERVER_NAME, "me:pw")] * 3


# Go does not count 0.0.0.0 as loopback, though a connection to it stays there.
@with_kubectl
@pytest.mark.parametrize(
    ("host", "variable", "no_proxy", "is_used"),
    [
        ("127.0.0.1", "HTTPS_PROXY", "", False),
        ("localhost", "HTTPS_PROXY", "", False),
        ("0.0.0.0", "HTTPS_PROXY", "", True),
        ("0.0.0.0", "https_proxy", "0.0.0.0:1,.0,10.0.0.0/8", True),
        ("0.0.0.0", "HTTP_PROXY", "", False),
        ("0.0.0.0", "HTTPS_PROXY", "other.test, 0.0.0.0/8", False),
        ("0.0.0.0", "HTTPS_PROXY", "0.0.0.0:{port}", False),
        (SERVER_NAME, "HTTPS_PROXY", f".{SERVER_NAME},luster.test", True),
    ],
)
def test_environment_names_a_proxy(clients, monkeypatch, host, variable, no_proxy, is_used):
    port = clients.apiserver.port
    with Server(HttpProxy, target=port) as proxy:
        monkeypatch.setenv(variable, f"127.0.0.1:{proxy.port}")
        monkeypatch.setenv("NO_PROXY", no_proxy.format(port=port))
        clients.write({"server": f"https://{host}:{port}", "tls-server-name": SERVER_NAME})
        clients.visit()
    assert len(proxy.seen) == (3 if is_used else 0)


@pytest.mark.parametrize(
    ("host", "no_proxy", "is_direct"),
    [
        ("[::1]", "", True),
        ("127.8.8.8", "", True),
        ("a.test", "*", True),
        ("a.test", "A.TEST", True),
        ("b.a.test", "a.test:443", True),
        ("b.a.test", "a.test:80", False),
        ("b.a.test", "*.a.test", True),
        ("a.test", "*.a.test", False),
        ("a.test", "10.0.0.0/8,no/net,,:", False),
        ("[fd00::1]", "fd00::1", True),
        ("[fd00::1]", "[fd00::1]:443", True),
        ("[fd00::1]", "10.0.0.0/8,fd00::/8", True),
    ],
)
def test_no_proxy_entries(monkeypatch, host, no_proxy, is_direct):
    monkeypatch.setenv("HTTPS_PROXY", "proxy.test:3128")
    monkeypatch.setenv("NO_PROXY", no_proxy)
    monkeypatch.delenv("no_proxy", raising=False)
    assert (Route.to("", f"https://{host}").proxy is None) == is_direct
