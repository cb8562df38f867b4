"""Whose a CRD is, and what its stanza should say. The stanza is a CRD's `spec.conversion`."""

import base64
from collections.abc import Mapping
from dataclasses import dataclass, field

from crdbridge.state import stanza, versions
from crdbridge.state.holds import Hold, Reason
from crdbridge.state.records import CLEANED, DETACHED, OWNER, is_detached_for_good, rank
from crdbridge.state.replicas import READY, STARTING, Replica, Replicas
from crdbridge_converters.crd import Crd
from crdbridge_converters.errors import InputError
from crdbridge_converters.values import Object, dig

_REVIEW_VERSIONS = ["v1", "v1beta1"]


@dataclass(frozen=True)
class Installation:
    """What the replicas of one installation were told about their CRDs."""

    owner: str
    """NAMESPACE/NAME."""
    attach: bool = False
    adopt: bool = False
    has_given_certificate: bool = False
    extra_annotations: Mapping[str, str] = field(default_factory=dict)
    observe: bool = False
    """Another controller replaces the whole CRD. It implies `attach`."""

    def as_recorded(self, live: Crd, address: Object) -> Crd:
        """A record on an observed CRD would be wiped, so each reader works out what it would say."""
        if not self.observe or not stanza.points_at(live, address):
            return live
        # No record vouches for managedFields, so a replica looks for stale entries at each change.
        cleaned = ",".join(name for name in versions.idle(live) if name not in versions.stored(live))
        annotations = live.annotations | self.annotations | {CLEANED: cleaned}
        return Crd(live.raw | {"metadata": live.raw["metadata"] | {"annotations": annotations}})

    def leaves_stanza_of(self, live: Crd) -> bool:
        """That of a CRD from Crossplane is ours, and goes on its XRD."""
        return self.observe and not live.xrd

    @property
    def annotations(self) -> dict[str, str]:
        return {**self.extra_annotations, OWNER: self.owner}


def is_observed(mode: str, files: list[Crd]) -> bool:
    """`mode` is that of `--crds`. Only Crossplane writes the CRDs of an XRD, whatever the mode."""
    from_xrds = [bool(each.xrd) for each in files]
    if mode != "observe" and any(from_xrds) and not all(from_xrds):
        raise InputError("XRDs and CRDs are installed in different ways: give each sort an APP of its own")
    return mode == "observe" or any(from_xrds)


def barred(live: Crd, me: Replica, installation: Installation) -> Hold | None:
    """Why this installation must leave the CRD alone."""
    owner, injector = live.annotations.get(OWNER), stanza.injector(live)
    if is_detached_for_good(live):
        return Hold(
            Reason.DETACHED, f"it is detached. To attach it: kubectl annotate crd {live.name} {DETACHED}-"
        )
    if owner and owner != installation.owner:
        return Hold(
            Reason.OWNER,
            f"it belongs to {owner}, and this is {installation.owner}. Once that installation is gone: "
            f"kubectl annotate crd {live.name} {OWNER}-, and serve with --adopt",
        )
    if injector == stanza.OLM:
        return Hold(Reason.INJECTED, "OLM writes its spec.conversion. Serve with --crds observe")
    elsewhere = not owner and live.has_webhook and not stanza.points_at(live, me.address)
    if elsewhere and not installation.adopt:
        other = stanza.target(stanza.client_config(live))
        return Hold(Reason.WEBHOOK, f"it names another webhook, {other}. To take it over, serve with --adopt")
    if injector and not installation.has_given_certificate and not (installation.adopt and not owner):
        return Hold(
            Reason.INJECTED,
            f"{injector} writes its caBundle. Serve that certificate with --tls-cert, "
            "or remove the annotation that asks for the injection",
        )
    return None


def named_elsewhere(live: Crd, me: Replica) -> Hold | None:
    """Of a CRD whose stanza is another controller's to write."""
    if stanza.points_at(live, me.address):
        return None
    message = f"it does not name {stanza.target(me.address)}, and --crds observe leaves that to its owner"
    return Hold(Reason.WEBHOOK, message)


def is_ours(live: Crd, was_ours: bool, me: Replica, installation: Installation) -> bool:
    """Is the stanza ours to repair at once? `kubectl replace` takes the owner away along with it."""
    if installation.leaves_stanza_of(live) or barred(live, me, installation) or not live.prunes:
        return False
    if DETACHED in live.annotations:
        # Until `detach --unserve` has taken the webhook out, the apiserver must go on trusting it.
        return OWNER in live.annotations and live.has_webhook
    if OWNER in live.annotations:
        return True
    if stanza.injector(live) and not installation.has_given_certificate:
        return False
    return stanza.points_at(live, me.address) or (was_ours and not live.has_webhook)


def address_for(live: Crd | None, me: Replica, replicas: Replicas) -> Object:
    """Replicas that differ must agree, and a new address must have someone ready behind it."""
    current = stanza.client_config(live) if live else {}
    for replica in replicas.values():
        outranks = replica.state in (STARTING, READY) and rank(replica.release) >= rank(me.release)
        if current and replica.address == current and (outranks or me.state != READY):
            return current
    return me.address


@dataclass(frozen=True)
class WantedStanza:
    installation: Installation
    address: Object
    authorities: frozenset[bytes] | None
    """None where the caBundle is someone else's, and stays as it is."""

    def is_met_but_for_bundle(self, live: Crd) -> bool:
        return (
            stanza.client_config(live) == self.address
            and bool(_usable_review_versions(live))
            and self.installation.annotations.items() <= live.annotations.items()
        )

    def conversion(self, live: Crd | None) -> Object:
        theirs = stanza.ca_bundle(live) if live else b""
        bundle = theirs if self.authorities is None else b"".join(sorted(self.authorities))
        config = self.address | ({"caBundle": base64.b64encode(bundle).decode()} if bundle else {})
        # A manifest's own list stays, or whoever applies the manifest would write it back for ever.
        reviews = (live and _usable_review_versions(live)) or _REVIEW_VERSIONS
        return {
            "strategy": "Webhook",
            "webhook": {"clientConfig": config, "conversionReviewVersions": reviews},
        }

    def annotations(self) -> dict[str, str | None]:
        """As a merge patch. With our own CA, no injector may be asked for another."""
        uninjected = {} if self.authorities is None else dict.fromkeys(stanza.INJECTORS)
        return {**uninjected, **self.installation.annotations}

    def patch(self, live: Crd) -> Object:
        conversion = self.conversion(live)
        webhook = conversion["webhook"]
        webhook["clientConfig"] = {"url": None, "service": None} | webhook["clientConfig"]
        return {"metadata": {"annotations": self.annotations()}, "spec": {"conversion": conversion}}


def _usable_review_versions(live: Crd) -> list[str]:
    listed = dig(live.spec, "conversion", "webhook", "conversionReviewVersions") or []
    return listed if set(listed) & set(_REVIEW_VERSIONS) else []
