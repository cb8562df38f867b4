"""TLS for a client that accepts the certificates that Go accepts."""

import os
import ssl
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from crdbridge_converters.errors import InputError


class _NamingContext(ssl.SSLContext):
    """aiohttp-socks drops a request's `server_hostname`, so here the context supplies it."""

    server_name: str | None = None

    def wrap_bio(self, *args: Any, **options: Any) -> ssl.SSLObject:
        if self.server_name:
            options["server_hostname"] = self.server_name
        return super().wrap_bio(*args, **options)


def client_context(
    authority: bytes | None, certificate_and_key: bytes, verify: bool, name_behind_socks: str | None
) -> ssl.SSLContext:
    """With no `authority`, it trusts the system's."""
    context = _NamingContext(ssl.PROTOCOL_TLS_CLIENT)
    context.server_name = name_behind_socks
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    context.hostname_checks_common_name = False
    # Go trusts whatever the bundle holds, a root or not. Python 3.13's usual VERIFY_X509_STRICT stays off:
    # it refuses the CAs of older EKS and GKE clusters, which lack key identifiers.
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    if not verify:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    elif authority is not None:
        try:
            context.load_verify_locations(cadata=authority.decode("ascii", "ignore"))
        except (ssl.SSLError, ValueError):
            raise InputError("the certificate authority is not a certificate in PEM") from None
    else:
        context.load_default_certs()
    if certificate_and_key:
        try:
            with as_file(certificate_and_key) as path:
                context.load_cert_chain(path, password=b"")
        except ssl.SSLError:
            raise InputError("the client certificate and key are not a pair in unencrypted PEM") from None
        except OSError as error:
            raise InputError(f"cannot load the client certificate: {error}") from None
    return context


@contextmanager
def as_file(secret: bytes) -> Iterator[str]:
    """`ssl` reads keys only from a path. Where Python has memfd, that path never touches a disk."""
    if hasattr(os, "memfd_create"):
        with open(os.memfd_create("tls"), "wb", buffering=0) as memory:
            memory.write(secret)
            yield f"/proc/self/fd/{memory.fileno()}"
    else:
        with tempfile.TemporaryDirectory() as private:
            (path := Path(private, "tls.pem")).write_bytes(secret)
            yield str(path)
