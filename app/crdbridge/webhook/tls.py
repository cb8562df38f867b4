"""The serving certificate, which can be swapped while the server runs."""

import re
import ssl
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from cryptography import x509
from prometheus_client.core import GaugeMetricFamily

from crdbridge import logs
from crdbridge.cluster.client_tls import as_file
from crdbridge_converters.errors import InputError

_CUT_SHORT = re.compile(rb"\n-(?!----END )[^\n]*\Z")
"""A chain that stops within a BEGIN line, which OpenSSL takes for a comment."""


class Tls:
    def __init__(self) -> None:
        self._current: ssl.SSLContext | None = None
        self.chain = b""
        self.expires = 0.0
        self.context = _new_context()
        self.context.sni_callback = self._choose

    def use(self, chain: bytes, key: bytes) -> None:
        """Serve this PEM pair to new connections. A bad one raises ssl.SSLError and changes nothing."""
        # A failed load breaks a context for good, so each pair gets its own.
        context = _new_context()
        with as_file(chain + b"\n" + key) as path:
            context.load_cert_chain(path, password=b"")
        self._current, self.chain = context, chain
        self.expires = x509.load_pem_x509_certificates(chain)[0].not_valid_after_utc.timestamp()

    def _choose(
        self, connection: ssl.SSLObject | ssl.SSLSocket, _name: str | None, _: ssl.SSLContext
    ) -> None:
        if self._current:
            connection.context = self._current


def _new_context() -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    # A resumed session would show a client the certificate of before a swap.
    context.options |= ssl.OP_NO_TICKET
    context.num_tickets = 0
    return context


class GivenCertificate:
    """The files of `--tls-cert` and `--tls-key`."""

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


@dataclass(frozen=True, eq=False)
class Expiry:
    """When a certificate in service expires, as a metric. It is absent while there is none."""

    what: str
    time: Callable[[], float]

    def collect(self) -> Iterator[GaugeMetricFamily]:
        if time := self.time():
            name = f"crdbridge_{self.what}_expiry_timestamp_seconds"
            yield GaugeMetricFamily(name, f"When the {self.what} expires.", time)
