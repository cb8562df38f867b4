"""The serving certificate, which can be swapped while the server runs."""

import ssl

from cryptography import x509

from crdbridge.cluster.client_tls import as_file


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
