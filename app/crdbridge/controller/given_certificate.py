"""A certificate that someone else keeps in files."""

import re
import ssl
from pathlib import Path

from cryptography import x509

from crdbridge import logs
from crdbridge.webhook.tls import Tls
from crdbridge_converters.errors import InputError

_CUT_SHORT = re.compile(rb"\n-(?!----END )[^\n]*\Z")
"""A chain that stops within a BEGIN line, which OpenSSL takes for a comment."""


class GivenCertificate:
    def __init__(self, files: tuple[Path, Path], tls: Tls) -> None:
        self._files, self._tls = files, tls
        self._pair: tuple[bytes, bytes] | None = None
        self._complaint = ""
        self._load()

    def reload(self) -> None:
        """A pair that is half written leaves the old one in service."""
        try:
            self._load()
        except InputError as error:
            if self._complaint != str(error):
                logs.warning("keeping the certificate in service", reason=str(error))
            self._complaint = str(error)

    def _load(self) -> None:
        cert, key = self._files
        try:
            pair = (cert.read_bytes(), key.read_bytes())
            if pair == self._pair:
                return
            if _CUT_SHORT.search(pair[0]):
                raise InputError(f"{cert} stops in the middle of a certificate")
            expires = x509.load_pem_x509_certificates(pair[0])[0].not_valid_after_utc
            self._tls.use(*pair)
        except (ssl.SSLError, ValueError):
            raise InputError(f"{cert} and {key} are not a PEM certificate and its unencrypted key") from None
        except OSError as error:
            raise InputError(f"cannot read {error.filename}: {error.strerror}") from None
        self._pair, self._complaint = pair, ""
        logs.info("serving a certificate", file=str(cert), expires=expires)
