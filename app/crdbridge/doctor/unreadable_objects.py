"""Naming the objects that fail a list. The apiserver's error names none."""

from base64 import urlsafe_b64encode
from bisect import bisect_left
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from string import ascii_lowercase, digits

from crdbridge.cluster.api_errors import ApiError
from crdbridge.doctor.reader import PAGE, Failure, KindReader
from crdbridge_converters.values import encode, name_of

_NAME_CHARACTERS = f"-.{digits}{ascii_lowercase}"
_LONGEST_KEY = 63 + 1 + 253


@dataclass(frozen=True)
class UnreadableObject:
    key: str
    failure: Failure
    readable_at: str | None


def unreadable_objects(kind: KindReader, version: str, failure: Failure) -> Iterator[UnreadableObject]:
    """Some of them, and not always the first."""
    for other in kind.crd.served:
        page = kind.page(other, PAGE, failure.token) if other != version else failure
        if not isinstance(page, Failure):
            for key in map(name_of, page.get("items") or ()):
                if (own := kind.read(version, key)) and own.is_outage:
                    return
                if own:
                    yield UnreadableObject(key, own, other)
            return
    # Tokens are opaque by contract. An apiserver that refuses ours costs only the names.
    with suppress(ApiError):
        yield from _search(kind, version, failure)


def _search(kind: KindReader, version: str, failure: Failure | None) -> Iterator[UnreadableObject]:
    """For objects that no version can list."""

    def fails(start: str) -> bool:
        return isinstance(kind.page(version, 1, _token(start)), Failure)

    while True:
        for limit in (PAGE, 16, 1):
            failure = failure and kind.walk(version, lambda _: None, failure, limit)
        if failure is None or failure.is_outage:
            return
        key = spell(fails, failure.after, kind.crd.namespaced)
        whole = key and ("/" in key) == kind.crd.namespaced and not key.endswith("/")
        if not whole or key <= failure.after or not (own := kind.read(version, key)) or own.is_outage:
            return
        readable = (other for other in kind.crd.served if other != version and not kind.read(other, key))
        yield UnreadableObject(key, own, next(readable, None))
        failure = replace(failure, token=_token(f"{key}\0"), after=key)


def spell(fails: Callable[[str], bool], after: str, namespaced: bool) -> str:
    """An unreadable key past `after`, by bisecting each character.

    `fails(start)` says whether the first object at or past `start` is unreadable. The one next to `after` is.
    Where it holds for one start and not for the next of that length, an unreadable key begins with the first.
    """
    key = ""
    while len(key) < _LONGEST_KEY:
        slash = "/" if namespaced and key and "/" not in key else ""
        starts = [key + character for character in sorted(_NAME_CHARACTERS + slash)]
        passed = bisect_left(starts, True, key=lambda start: start > after and not fails(start))
        if not passed:
            break
        key = starts[passed - 1]
    return key


def _token(start: str) -> str:
    """As the apiserver writes one to replace an expired token: from this key on, at the newest revision."""
    # It refuses a key that is not a clean path. No name ends in these, so the list is the same.
    start += "\0" if start.endswith(("/", ".")) else ""
    token = encode({"v": "meta.k8s.io/v1", "rv": -1, "start": start})
    return urlsafe_b64encode(token).decode().rstrip("=")
