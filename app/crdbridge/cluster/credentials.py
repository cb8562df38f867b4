"""What proves to an apiserver who we are."""

from dataclasses import dataclass
from math import inf

from crdbridge.cluster.api_errors import ClusterError


class NoCredential(ClusterError):
    """A plugin, an identity provider or a token's file gave nothing usable."""


@dataclass(frozen=True, repr=False)
class Credential:
    authorization: str = ""
    """The header's value."""
    certificate_and_key: bytes = b""
    """In PEM."""
    expires: float = inf
    """When to get another, in seconds since 1970."""


def bearer(token: str) -> str:
    # A file's token ends its line, and an HTTP library would quote the token in refusing that.
    token = " ".join(token.split())
    if not (token.isascii() and token.isprintable()):
        raise NoCredential("the token has characters that an HTTP header cannot hold")
    return token and f"Bearer {token}"
