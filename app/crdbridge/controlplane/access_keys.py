"""Random keys and an administrator's token for one control plane."""

import json
import secrets
from base64 import b64encode
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

_NAME = "crdbridge-local"
_SIGNS_CERTIFICATES = x509.KeyUsage(
    digital_signature=False,
    content_commitment=False,
    key_encipherment=False,
    data_encipherment=False,
    key_agreement=False,
    key_cert_sign=True,
    crl_sign=False,
    encipher_only=False,
    decipher_only=False,
)


class Credentials:
    """Writes its files into a folder that only this user can enter."""

    def __init__(self, folder: Path) -> None:
        self.token = secrets.token_urlsafe(32)
        ca_key, serving_key, account_key = (ec.generate_private_key(ec.SECP256R1()) for _ in range(3))
        ca = (
            _certificate(f"{_NAME}-ca", ca_key, ca_key)
            .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
            .add_extension(_SIGNS_CERTIFICATES, critical=True)
            .sign(ca_key, SHA256())
        )
        hosts = [x509.DNSName("localhost"), x509.IPAddress(ip_address("127.0.0.1"))]
        serving = (
            _certificate("kube-apiserver", serving_key, ca_key)
            .add_extension(x509.SubjectAlternativeName(hosts), critical=False)
            .add_extension(x509.ExtendedKeyUsage([x509.OID_SERVER_AUTH]), critical=False)
            .sign(ca_key, SHA256())
        )
        self.ca = ca.public_bytes(Encoding.PEM).decode()
        files = {
            "tls-cert-file": serving.public_bytes(Encoding.PEM),
            "tls-private-key-file": _pem(serving_key),
            "service-account-key-file": _pem(account_key),
            "service-account-signing-key-file": _pem(account_key),
            "token-auth-file": f"{self.token},admin,admin,system:masters\n".encode(),
        }
        for flag, content in files.items():
            (folder / flag).write_bytes(content)
        self.flags = [f"--{flag}={folder / flag}" for flag in files]

    def write_kubeconfig(self, path: Path, server: str) -> None:
        cluster = {"server": server, "certificate-authority-data": b64encode(self.ca.encode()).decode()}
        context = {"cluster": _NAME, "user": "admin", "namespace": "default"}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": _NAME, "cluster": cluster}],
            "users": [{"name": "admin", "user": {"token": self.token}}],
            "contexts": [{"name": _NAME, "context": context}],
            "current-context": _NAME,
        }
        path.touch(0o600)
        path.write_text(json.dumps(config, indent=2))


def _certificate(
    name: str, key: ec.EllipticCurvePrivateKey, ca_key: ec.EllipticCurvePrivateKey
) -> x509.CertificateBuilder:
    now = datetime.now(UTC)
    return (
        x509.CertificateBuilder()
        .subject_name(x509.Name.from_rfc4514_string(f"CN={name}"))
        .issuer_name(x509.Name.from_rfc4514_string(f"CN={_NAME}-ca"))
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - timedelta(hours=1))
        .not_valid_after(now + timedelta(days=365))
        # Python 3.13 refuses a chain without key identifiers.
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
        .add_extension(
            x509.AuthorityKeyIdentifier.from_issuer_public_key(ca_key.public_key()), critical=False
        )
    )


def _pem(key: ec.EllipticCurvePrivateKey) -> bytes:
    return key.private_bytes(Encoding.PEM, PrivateFormat.TraditionalOpenSSL, NoEncryption())
