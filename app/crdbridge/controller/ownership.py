"""Whose a CRD is, and which address its stanza should name."""

from crdbridge.controller.settings import Settings
from crdbridge.upgrade import stanza
from crdbridge.upgrade.member import READY, STARTING, Hold, Member, Members
from crdbridge.upgrade.records import DETACHED, OWNER, version
from crdbridge_converters.crd import Crd
from crdbridge_converters.values import Object


def points_at(live: Crd, address: Object) -> bool:
    return live.has_webhook and stanza.target(stanza.client_config(live)) == stanza.target(address)


def barred(live: Crd, me: Member, settings: Settings) -> Hold | None:
    """Why this installation must leave the CRD alone."""
    owner, injector = live.annotations.get(OWNER), stanza.injector(live)
    if DETACHED in live.annotations:
        return Hold("detached", f"it is detached. To attach it: kubectl annotate crd {live.name} {DETACHED}-")
    if owner and owner != settings.owner:
        return Hold(
            "owner",
            f"it belongs to {owner}, and this is {settings.owner}. Once that installation is gone: "
            f"kubectl annotate crd {live.name} {OWNER}-, and serve with --adopt",
        )
    if injector == stanza.OLM:
        return Hold("injected", "OLM keeps its stanza. Serve OLM's certificate with --standalone")
    elsewhere = not owner and live.has_webhook and not points_at(live, me.address)
    if elsewhere and not settings.adopt:
        other = stanza.target(stanza.client_config(live))
        return Hold("webhook", f"it names another webhook, {other}. To take it over, serve with --adopt")
    if injector and not settings.tls_files and not (settings.adopt and not owner):
        return Hold(
            "injected",
            f"{injector} writes its caBundle. Serve that certificate with --tls-cert, "
            "or remove the annotation that asks for the injection",
        )
    return None


def is_kept(live: Crd, was_ours: bool, me: Member, settings: Settings) -> bool:
    """Is the stanza ours to repair at once? `kubectl replace` takes the owner away along with it."""
    if barred(live, me, settings) or not live.prunes:
        return False
    if OWNER in live.annotations:
        return True
    if stanza.injector(live) and not settings.tls_files:
        return False
    return points_at(live, me.address) or (was_ours and not live.has_webhook)


def address_for(live: Crd | None, me: Member, members: Members) -> Object:
    """Replicas that differ must agree, and a new address must have someone ready behind it."""
    current = stanza.client_config(live) if live else {}
    for member in members.values():
        outranks = member.state in (STARTING, READY) and version(member.release) >= version(me.release)
        if current and member.address == current and (outranks or me.state != READY):
            return current
    return me.address
