"""`--tls-cert`, as the kubelet mounts it."""

import ssl

import pytest

from crdbridge.webhook.tls import GivenCertificate, Tls
from tests.support.serving import EXAMPLE, Serve, unique, until, write_certificate

pytestmark = pytest.mark.slow


def issue(volume):
    folder = volume / unique("..")
    folder.mkdir()
    write_certificate(folder)
    return folder


def mount(volume, folder):
    (volume / "..data_tmp").symlink_to(folder.name)
    (volume / "..data_tmp").replace(volume / "..data")


def serves(replica, folder):
    served = ssl.get_server_certificate(("127.0.0.1", replica.port), timeout=20)
    return served == (folder / "tls.crt").read_text()


def test_swapped_pair_is_served_and_a_half_written_one_is_not(tmp_path):
    first, second, third = (issue(tmp_path) for _ in range(3))
    mount(tmp_path, first)
    cert, key = tmp_path / "tls.crt", tmp_path / "tls.key"
    for link in (cert, key):
        link.symlink_to(f"..data/{link.name}")
    with Serve(EXAMPLE, "--standalone", "--tls-cert", cert, "--tls-key", key) as replica:
        assert serves(replica, first)
        mount(tmp_path, second)
        until(lambda: serves(replica, second))

        key.write_bytes((third / "tls.key").read_bytes())
        replica.logged("keeping the certificate in service")
        assert serves(replica, second) and replica.ready()
        cert.write_bytes((third / "tls.crt").read_bytes())
        until(lambda: serves(replica, third))
    assert key.read_text().splitlines()[1] not in replica.log()


@pytest.mark.parametrize("name", ["tls.crt", "tls.key"])
def test_file_cut_short_anywhere_keeps_the_old_pair(tmp_path, name):
    old, new = issue(tmp_path), issue(tmp_path)
    mount(tmp_path, old)
    tls = Tls()
    given = GivenCertificate((tmp_path / "..data/tls.crt", tmp_path / "..data/tls.key"), tls)
    leaf = (new / "tls.crt").read_bytes()
    (new / "tls.crt").write_bytes(leaf + (new / "ca.crt").read_bytes())
    whole = (new / name).read_bytes()
    mount(tmp_path, new)
    # A chain that ends with its leaf is a whole file, as far as anyone can tell.
    for length in set(range(len(whole) - 1)) - {len(leaf) - 1, len(leaf)}:
        (new / name).write_bytes(whole[:length])
        given.reload()
        assert tls.chain == (old / "tls.crt").read_bytes(), whole[:length][-40:]
    (new / name).unlink()
    given.reload()
    (new / name).write_bytes(whole)
    given.reload()
    assert tls.chain == (new / "tls.crt").read_bytes()
