"""What crdbridge records in a CRD's annotations. They are stored data: docs/formats.md describes them."""

from contextlib import suppress
from hashlib import sha256

import msgspec
from semver import Version

from crdbridge_converters.crd import Crd
from crdbridge_converters.values import Object, canonical, dig

OWNER = "crdbridge/owner"
RELEASE = "crdbridge/release"
DIGEST = "crdbridge/digest"
SUPERSEDED = "crdbridge/superseded"
CLEANED = "crdbridge/cleaned"
RETIRED = "crdbridge/retired"
DETACHED = "crdbridge/detached"
UNSERVED = "crdbridge/unserved"
PRUNING = "crdbridge/pruning"
ALL = (OWNER, RELEASE, DIGEST, SUPERSEDED, CLEANED, RETIRED, DETACHED, UNSERVED, PRUNING)

UNTIL_REINSTALL = "until-reinstall"
"""The value of DETACHED that binds only the replicas that were running when it was written."""


class Retired(msgspec.Struct, frozen=True):
    release: str
    versions: list[str]
    storage: str


class Pruning(msgspec.Struct, frozen=True):
    """The notice of a write that takes fields away."""

    until: float
    patches: dict[str, Object]
    """By version, a merge patch of its schema."""


def digest_of(file: Crd) -> str:
    spec = {key: value for key, value in file.spec.items() if key != "conversion"}
    return sha256(canonical([spec, dig(file.raw, "metadata", "labels"), file.annotations])).hexdigest()[:16]


def rank(release: str | None) -> Version:
    """A release, for comparing. No release, or one that cannot be read, is below all others."""
    try:
        return Version.parse((release or "").removeprefix("v"), optional_minor_and_patch=True)
    except ValueError:
        return Version(0, prerelease="0")


def listed(live: Crd, key: str) -> list[str]:
    return live.annotations.get(key, "").replace(",", " ").split()


def retired(live: Crd) -> Retired | None:
    with suppress(msgspec.DecodeError):
        return msgspec.json.decode(live.annotations.get(RETIRED, ""), type=Retired)
    return None


def pruning(live: Crd, time: float) -> Pruning | None:
    with suppress(msgspec.DecodeError):
        notice = msgspec.json.decode(live.annotations.get(PRUNING, ""), type=Pruning)
        return notice if time < notice.until else None
    return None


def installation(crd: Crd) -> tuple[str, str] | None:
    """The namespace and the name of the installation that owns the CRD."""
    namespace, _, name = crd.annotations.get(OWNER, "").partition("/")
    return (namespace, name) if namespace and name else None


def is_detached_until_reinstall(crd: Crd) -> bool:
    return crd.annotations.get(DETACHED) == UNTIL_REINSTALL


def is_detached_for_good(crd: Crd) -> bool:
    return DETACHED in crd.annotations and not is_detached_until_reinstall(crd)


def awaits_reinstall(crd: Crd) -> bool:
    """Is anything left of a `detach --unserve`, for a replica to undo?"""
    return is_detached_until_reinstall(crd) or UNSERVED in crd.annotations


def unfinished_retirement(crd: Crd) -> list[str]:
    """The versions that `retire` has begun to take away, and that the CRD still has."""
    record = retired(crd)
    return [name for name in record.versions if name in crd.versions] if record else []
