"""A hold: why something is held back."""

from enum import StrEnum

import msgspec


class Reason(StrEnum):
    """Users' alerts name these, so none may change or go. docs/operating.md explains each."""

    ABSENT = "absent"
    ADMISSION = "admission"
    CERTIFICATE = "certificate"
    CONVERSION = "conversion"
    DELETING = "deleting"
    DETACHED = "detached"
    HARM = "harm"
    INJECTED = "injected"
    LEGACY = "legacy"
    MIGRATION = "migration"
    OWNER = "owner"
    PROBE = "probe"
    REFUSED = "refused"
    REMOVAL = "removal"
    RETIREMENT = "retirement"
    ROLLOUT = "rollout"
    STALLED = "stalled"
    UNKNOWN = "unknown"
    UNTRUSTED = "untrusted"
    VERSIONS = "versions"
    VIEWS = "views"
    WEBHOOK = "webhook"


class Hold(msgspec.Struct, frozen=True):
    reason: str
    """A `Reason`, or in another replica's Lease one that only a later release knows."""
    message: str
    """What is wrong, and the way out."""
