"""Whether a stanza leads to a webhook: its Service, and its caBundle."""

import shlex
from collections.abc import Iterator
from datetime import UTC, datetime

from crdbridge.catalogue import Id
from crdbridge.cluster import urls
from crdbridge.doctor.checked_crd import CheckedCrd, as_json
from crdbridge.doctor.reader import Reader
from crdbridge.findings import Finding
from crdbridge.state import stanza
from crdbridge_certs.inspecting import age, expires
from crdbridge_converters.values import Object, dig

_NOTICE = 28 * 24 * 3600
"""Just under the 30 days at which cert-manager renews by default."""
_ROTATION_OVERDUE = 0.95
_PATCH = '{"spec":{"conversion":{"webhook":{"clientConfig":{"caBundle":"', '"}}}}}'


def check_service(checked: CheckedCrd, reader: Reader) -> Iterator[Finding]:
    reference = stanza.client_config(checked.crd).get("service")
    if not reference:
        return
    namespace, name, number = reference["namespace"], reference["name"], reference.get("port", 443)
    title = f"the webhook's Service {namespace}/{name}"
    service = reader.get("services", urls.core("services", namespace, name))
    if service is None:
        leaving = checked.leaving
        message = f"{title} does not exist. Install the webhook again. {leaving.advice}"
        fix = leaving.command or checked.shell(
            "kubectl", "get", "services,deployments", f"--namespace={namespace}"
        )
        yield checked.finding(Id.SERVICE_MISSING, message, fix, checked.outage)
        return
    if dig(service, "spec", "type") == "ExternalName":
        return
    ports = {port["port"]: port.get("name", "") for port in dig(service, "spec", "ports") or ()}
    if number not in ports:
        message = f"{title} has no port {number}. It has: {', '.join(map(str, ports)) or 'none'}"
        fix = _repoint(checked, *ports) if len(ports) == 1 else checked.kubectl("edit")
        yield checked.finding(Id.SERVICE_PORT_MISSING, message, fix, checked.outage)
    elif ports[number] not in _ready_ports(reader, namespace, name):
        selector = ",".join(f"{key}={text}" for key, text in (dig(service, "spec", "selector") or {}).items())
        subject = ["pods", f"--selector={selector}"] if selector else ["service", name]
        fix = checked.shell("kubectl", "describe", *subject, f"--namespace={namespace}")
        message = f"{title} has no ready endpoint for port {number}. Start its pods, or mend what ails them"
        yield checked.finding(Id.NO_READY_ENDPOINT, message, fix, checked.outage)


def _repoint(checked: CheckedCrd, port: int) -> str:
    patch = {"spec": {"conversion": {"webhook": {"clientConfig": {"service": {"port": port}}}}}}
    return checked.kubectl("patch", "--type=merge", "--patch", as_json(patch))


def _ready_ports(reader: Reader, namespace: str, name: str) -> set[str]:
    """By name. Endpoints stand in on a cluster that has no EndpointSlices, or makes none."""
    path = urls.grouped("discovery.k8s.io/v1", "endpointslices", namespace)
    selector = f"kubernetes.io/service-name={name}"
    ready: list[Object]
    if slices := dig(reader.page("endpointslices.discovery.k8s.io", path, labelSelector=selector), "items"):
        # An endpoint that does not say whether it is ready counts as ready.
        ready = [
            each
            for each in slices
            if any(dig(end, "conditions", "ready") is not False for end in each.get("endpoints") or ())
        ]
    else:
        endpoints = reader.get("endpoints", urls.core("endpoints", namespace, name))
        ready = [subset for subset in dig(endpoints, "subsets") or () if subset.get("addresses")]
    return {port.get("name", "") for each in ready for port in each.get("ports") or ()}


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
        return "Its replicas should write it: see what holds them back", checked.shell.events(
            checked.owner[0]
        )
    before, after = map(shlex.quote, _PATCH)
    patch = f"""{before}"$(base64 < ca.crt | tr -d '\\n')"{after}"""
    return (
        "Put the webhook's CA in ca.crt first",
        f"{checked.kubectl('patch', '--type=merge')} --patch {patch}",
    )
