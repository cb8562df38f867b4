"""Clients that stop partway, in each way that they can."""

import socket
from contextlib import suppress

_POST = b"POST /convert HTTP/1.1\r\nHost: a\r\nContent-Length: %d\r\n\r\n"
STALLS = {
    "in the TLS handshake": b"\x16\x03\x01\x02\x00\x01",
    "before a request": b"",
    "in the headers": b"POST /convert HTTP/1.1\r\nHost: a\r\nAccept: ",
    "at the start of a body": _POST % 60_000 + b" " * 1000,
    "in a large body": _POST % 2_000_000 + b" " * 100_000,
}
"""What each sends before it waits."""


def stalled(port, how, tls=None):
    """An open socket. The server may have closed its end."""
    connection = socket.create_connection(("127.0.0.1", port), timeout=30)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    if tls and how != "in the TLS handshake":
        connection = tls.wrap_socket(connection, server_hostname="127.0.0.1")
    with suppress(OSError):
        connection.sendall(STALLS[how])
    return connection
