"""What the rotator is given: a clock, and a store that any number of replicas share."""

from dataclasses import dataclass
from typing import Protocol

from crdbridge_certs.issuing import Pair


class Conflict(Exception):
    """Someone else wrote first."""


class Clock(Protocol):
    def time(self) -> float:
        """Seconds since the epoch, which may differ between replicas."""

    def monotonic(self) -> float: ...


@dataclass(frozen=True)
class Keys:
    """The Secret. `current` signs serving certificates, and `next` is being published."""

    current: Pair | None = None
    next: Pair | None = None


@dataclass(frozen=True)
class Bundle:
    """One CRD's caBundle."""

    name: str
    revision: str
    certificates: frozenset[bytes]
    intact: bool = True
    """False where the rest of the stanza needs writing."""


class Store(Protocol):
    """`secret` and `claims` are read afresh. `bundles` may lag, since its writes are conditional."""

    async def bundles(self) -> list[Bundle]: ...

    async def secret(self) -> tuple[Keys, str | None]:
        """Whatever is usable in it, and its revision if it exists."""

    async def claims(self) -> set[bytes]:
        """The CAs that live replicas serve from, or are about to."""

    async def write_bundle(self, bundle: Bundle, certificates: frozenset[bytes]) -> None:
        """Does not raise: one CRD's trouble must not stop the others, and the next step tries again."""

    async def write_secret(self, keys: Keys, revision: str | None) -> None:
        """Raises Conflict."""

    async def claim(self, certificates: frozenset[bytes]) -> None:
        """Replace this replica's claims."""

    def serve(self, leaf: Pair) -> None: ...
