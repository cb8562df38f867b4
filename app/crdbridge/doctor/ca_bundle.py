"""Whether a caBundle can vouch for anything, and for how long."""

import shlex
from collections.abc import Iterator
from datetime import UTC, datetime

from crdbridge.catalogue import Id
from crdbridge.doctor.checked_crd import CheckedCrd
from crdbridge.findings import Finding
from crdbridge.state import stanza
from crdbridge_certs.inspecting import age, expires

_NOTICE = 28 * 24 * 3600
"""Just under the 30 days at which cert-manager renews by default."""
_ROTATION_OVERDUE = 0.95
_PATCH = '{"spec":{"conversion":{"webhook":{"clientConfig":{"caBundle":"', '"}}}}}'


def check_bundle(checked: CheckedCrd, now: float, rotated: bool, converts: bool) -> Iterator[Finding]:
    """`rotated`: live replicas keep it. `converts`: the apiserver was just seen to call the webhook."""
    if not checked.crd.has_webhook:
        return
    advice, fix = _mend(checked, rotated)
    # Old CAs linger in a bundle, and nothing but a handshake would tell which one is in use.
    last = max(stanza.trusted(checked.crd), key=expires, default=None)
    if last is None and stanza.ca_bundle(checked.crd).strip():
        message = f"the caBundle holds no PEM certificate. {advice}"
        yield checked.finding(Id.CA_BUNDLE_INVALID, message, fix, checked.outage)
    elif last is None and converts:
        message = f"the caBundle is empty, and the apiserver's own roots trust the webhook. {advice}"
        yield checked.finding(Id.CA_BUNDLE_EMPTY, message, fix, "info")
    elif last is None:
        message = f"the caBundle is empty, so the apiserver trusts only its own roots. {advice}"
        yield checked.finding(Id.CA_BUNDLE_EMPTY, message, fix, checked.outage)
    elif expires(last) <= now:
        message = f"the last certificate in the caBundle expired at {_when(last)}. {advice}"
        yield checked.finding(Id.CA_BUNDLE_EXPIRED, message, fix, checked.outage)
    elif expires(last) - now < _NOTICE and not (rotated and age(last, now) < _ROTATION_OVERDUE):
        message = f"the last certificate in the caBundle expires at {_when(last)}. {advice}"
        yield checked.finding(Id.CA_BUNDLE_EXPIRING, message, fix)


def _when(certificate: bytes) -> str:
    return f"{datetime.fromtimestamp(expires(certificate), UTC):%Y-%m-%d %H:%M} UTC"


def _mend(checked: CheckedCrd, rotated: bool) -> tuple[str, str]:
    """A bundle that someone keeps is mended at its source, or they would write over the mend."""
    source = checked.crd.annotations.get("cert-manager.io/inject-ca-from", "")
    namespace, _, name = source.partition("/")
    if name and not name.startswith("-"):
        words = ["describe", "certificates.cert-manager.io", name, f"--namespace={namespace}"]
        return f"cert-manager writes it from the Certificate {source}", checked.shell("kubectl", *words)
    if injector := stanza.injector(checked.crd):
        return f"{injector} should write it: see that it is running", checked.kubectl("describe")
    if checked.owner and rotated:
        events = ["events", f"--namespace={checked.owner[0]}", "--field-selector=reason=HeldBack"]
        return "Its replicas should write it: see what holds them back", checked.shell(
            "kubectl", "get", *events
        )
    before, after = map(shlex.quote, _PATCH)
    patch = f"""{before}"$(base64 < ca.crt | tr -d '\\n')"{after}"""
    return (
        "Put the webhook's CA in ca.crt first",
        f"{checked.kubectl('patch', '--type=merge')} --patch {patch}",
    )
