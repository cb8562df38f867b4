"""What a PEM certificate says, and whom it trusts.

`certificates`, `authority` and `anchors` take any bytes. The rest take a certificate that they returned.
"""

import re
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache

from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from crdbridge_certs.issuing import BACKDATE, Pair

_BLOCK = re.compile(rb"-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----")
_UNREADABLE = (ValueError, TypeError, UnsupportedAlgorithm, x509.InvalidVersion)
_load = lru_cache(256)(x509.load_pem_x509_certificate)


def certificates(pem: bytes) -> list[bytes]:
    """Each certificate that can be read, in one spelling."""
    found = []
    for block in _BLOCK.findall(pem):
        with suppress(*_UNREADABLE):
            found.append(_load(block).public_bytes(serialization.Encoding.PEM))
    return found


def issued(certificate: bytes) -> float:
    """For a certificate of our own."""
    return _load(certificate).not_valid_before_utc.timestamp() + BACKDATE


def expires(certificate: bytes) -> float:
    return _load(certificate).not_valid_after_utc.timestamp()


def age(certificate: bytes, now: float) -> float:
    """0 when issued, and 1 when it expires."""
    return (now - issued(certificate)) / max(expires(certificate) - issued(certificate), 1)


@lru_cache(16)
def authority(certificate: bytes, key: bytes) -> Pair | None:
    """The pair, if it is an undamaged root CA that we can sign with."""
    with suppress(*_UNREADABLE, IndexError, x509.ExtensionNotFound):
        certificate = certificates(certificate)[0]
        private, parsed = serialization.load_pem_private_key(key, None), _load(certificate)
        if (
            _signed(certificate, certificate)
            and parsed.extensions.get_extension_for_class(x509.BasicConstraints).value.ca
            and isinstance(private, ec.EllipticCurvePrivateKey)
            and private.public_key() == parsed.public_key()
        ):
            return Pair(certificate, key)
    return None


def anchors(chain: bytes, bundle: Iterable[bytes]) -> set[bytes]:
    """The certificates of a bundle that vouch for a chain."""
    return {root for root in bundle for link in certificates(chain) if link == root or _signed(link, root)}


def _signed(certificate: bytes, issuer: bytes) -> bool:
    try:
        _load(certificate).verify_directly_issued_by(_load(issuer))
    except (*_UNREADABLE, InvalidSignature):
        return False
    return True
