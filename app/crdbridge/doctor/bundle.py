"""Whether a caBundle can vouch for anything, and for how long."""

import shlex
from collections.abc import Iterator
from datetime import UTC, datetime

from crdbridge.doctor.case import Case
from crdbridge.findings import Finding
from crdbridge.upgrade import stanza
from crdbridge_certs.inspecting import age, expires

_NOTICE = 28 * 24 * 3600
"""Just under the 30 days at which cert-manager renews by default."""
_ROTATION_OVERDUE = 0.95
_PATCH = '{"spec":{"conversion":{"webhook":{"clientConfig":{"caBundle":"', '"}}}}}'


def check_bundle(case: Case, now: float, rotated: bool, converts: bool) -> Iterator[Finding]:
    """`rotated`: live replicas keep it. `converts`: the apiserver was just seen to call the webhook."""
    if not case.crd.has_webhook:
        return
    advice, fix = _mend(case, rotated)
    # Old CAs linger in a bundle, and nothing but a handshake would tell which one is in use.
    last = max(stanza.trusted(case.crd), key=expires, default=None)
    if last is None and stanza.ca_bundle(case.crd).strip():
        message = f"the caBundle holds no PEM certificate. {advice}"
        yield case.finding("ca-bundle-invalid", case.outage, message, fix)
    elif last is None and converts:
        message = f"the caBundle is empty, and the apiserver's own roots trust the webhook. {advice}"
        yield case.finding("ca-bundle-empty", "info", message, fix)
    elif last is None:
        message = f"the caBundle is empty, so the apiserver trusts only its own roots. {advice}"
        yield case.finding("ca-bundle-empty", case.outage, message, fix)
    elif expires(last) <= now:
        message = f"the last certificate in the caBundle expired at {_when(last)}. {advice}"
        yield case.finding("ca-bundle-expired", case.outage, message, fix)
    elif expires(last) - now < _NOTICE and not (rotated and age(last, now) < _ROTATION_OVERDUE):
        message = f"the last certificate in the caBundle expires at {_when(last)}. {advice}"
        yield case.finding("ca-bundle-expiring", "warning", message, fix)


def _when(certificate: bytes) -> str:
    return f"{datetime.fromtimestamp(expires(certificate), UTC):%Y-%m-%d %H:%M} UTC"


def _mend(case: Case, rotated: bool) -> tuple[str, str]:
    """A bundle that someone keeps is mended at its source, or they would write over the mend."""
    source = case.crd.annotations.get("cert-manager.io/inject-ca-from", "")
    namespace, _, name = source.partition("/")
    if name and not name.startswith("-"):
        words = ["describe", "certificates.cert-manager.io", name, f"--namespace={namespace}"]
        return f"cert-manager writes it from the Certificate {source}", case.shell("kubectl", *words)
    if injector := stanza.injector(case.crd):
        return f"{injector} should write it: see that it is running", case.kubectl("describe")
    if case.owner and rotated:
        events = ["events", f"--namespace={case.owner[0]}", "--field-selector=reason=HeldBack"]
        return "Its replicas should write it: see what holds them back", case.shell("kubectl", "get", *events)
    before, after = map(shlex.quote, _PATCH)
    patch = f"""{before}"$(base64 < ca.crt | tr -d '\\n')"{after}"""
    return "Put the webhook's CA in ca.crt first", f"{case.kubectl('patch', '--type=merge')} --patch {patch}"
