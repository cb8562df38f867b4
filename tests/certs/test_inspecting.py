import base64
import random

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ed25519

from crdbridge_certs import inspecting
from crdbridge_certs.issuing import new_authority, new_leaf

NOW = 1_800_000_000
CA, OTHER = new_authority("a", NOW, 99), new_authority("a", NOW, 99)
LEAF = new_leaf(CA, ["a.svc", "127.0.0.1"], NOW, 9)
GARBAGE = [
    b"",
    b"\n",
    b"\xff\x00" * 100,
    CA.certificate[:200],
    CA.certificate[:100] + CA.certificate[200:],
    b"-----BEGIN CERTIFICATE-----\n\xff\xfe\n-----END CERTIFICATE-----\n",
    CA.key.replace(b"PRIVATE KEY", b"CERTIFICATE"),
    CA.certificate.replace(b"CERTIFICATE", b"PRIVATE KEY"),
]


def signed_part(pem):
    return x509.load_pem_x509_certificate(pem).tbs_certificate_bytes


def damaged(pem):
    """Well-formed PEM with each byte inside changed in turn."""
    first, *body, last = pem.splitlines()
    der, draw = base64.b64decode(b"".join(body)), random.Random(0)
    for place in range(len(der)):
        for flip in 1, 2, 4, 128, draw.randrange(1, 256):
            changed = der[:place] + bytes([der[place] ^ flip]) + der[place + 1 :]
            yield first + b"\n" + base64.encodebytes(changed) + last + b"\n"


@pytest.mark.parametrize("garbage", GARBAGE, ids=range(len(GARBAGE)))
def test_garbage_is_no_certificate_no_authority_and_no_anchor(garbage):
    assert inspecting.certificates(garbage) == []
    assert inspecting.authority(garbage, CA.key) is None
    assert inspecting.authority(CA.certificate, garbage) is None
    assert inspecting.anchors(garbage, [CA.certificate]) == set()
    assert inspecting.anchors(LEAF.certificate, [garbage]) == set()


@pytest.mark.parametrize("garbage", GARBAGE, ids=range(len(GARBAGE)))
def test_certificates_are_found_among_garbage_in_one_spelling(garbage):
    pem = garbage + b"\n" + CA.certificate.replace(b"\n", b"\r\n") + garbage + b"\n" + OTHER.certificate
    assert inspecting.certificates(pem) == [CA.certificate, OTHER.certificate]


@pytest.mark.filterwarnings("ignore")
def test_a_damaged_certificate_is_no_authority_and_raises_nothing():
    for pem in damaged(CA.certificate):
        # Only the count of the signature's padding bits can change unnoticed.
        assert inspecting.authority(pem, CA.key) is None or signed_part(pem) == signed_part(CA.certificate)
        assert inspecting.anchors(pem, [OTHER.certificate]) == set()
        assert inspecting.anchors(OTHER.certificate, [pem]) == set()
        for certificate in inspecting.certificates(pem):
            assert isinstance(inspecting.expires(certificate), float)


def test_a_damaged_key_is_refused_unless_it_still_signs():
    for key in damaged(CA.key):
        if pair := inspecting.authority(CA.certificate, key):
            assert inspecting.anchors(new_leaf(pair, ["a"], NOW, 9).certificate, [CA.certificate])


def test_an_authority_is_a_ca_with_its_own_readable_key():
    pem, pkcs8 = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    locked = serialization.load_pem_private_key(CA.key, None).private_bytes(
        pem, pkcs8, serialization.BestAvailableEncryption(b"password")
    )
    foreign = ed25519.Ed25519PrivateKey.generate().private_bytes(pem, pkcs8, serialization.NoEncryption())
    assert inspecting.authority(CA.certificate, CA.key) == CA
    assert inspecting.authority(LEAF.certificate, LEAF.key) is None
    for key in OTHER.key, locked, foreign:
        assert inspecting.authority(CA.certificate, key) is None


def test_anchors_are_the_issuer_or_the_certificate_itself():
    assert inspecting.anchors(LEAF.certificate, [CA.certificate, OTHER.certificate]) == {CA.certificate}
    assert inspecting.anchors(LEAF.certificate, [LEAF.certificate]) == {LEAF.certificate}


def test_age_runs_from_issue_to_expiry_and_a_leaf_ends_with_its_ca():
    assert [inspecting.age(CA.certificate, NOW + seconds) for seconds in (0, 50, 100)] == [0, 0.5, 1]
    assert inspecting.expires(new_leaf(CA, ["a"], NOW, 1000).certificate) == inspecting.expires(
        CA.certificate
    )
