"""Whether a stanza leads to a webhook: its Service, its caBundle, and whether those who write it fight."""

import shlex
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime

import msgspec

from crdbridge.catalogue import Id
from crdbridge.cluster import urls
from crdbridge.cluster.client import MANAGER
from crdbridge.doctor.checked_crd import CheckedCrd
from crdbridge.doctor.reader import Reader
from crdbridge.findings import Finding
from crdbridge.state import records, stanza
from crdbridge.state.holds import Reason
from crdbridge.state.managed_fields import LAST_APPLIED, entries_of
from crdbridge.state.replicas import Replica
from crdbridge_certs.inspecting import age, expires
from crdbridge_converters.crd import Crd
from crdbridge_converters.values import Object, dig, encode, show

_NOTICE = 28 * 24 * 3600
"""Just under the 30 days at which cert-manager renews by default."""
_ROTATION_OVERDUE = 0.95
_PATCH = '{"spec":{"conversion":{"webhook":{"clientConfig":{"caBundle":"', '"}}}}}'
_STRATEGY = ("spec", "conversion", "strategy")
_CA_BUNDLE = ("spec", "conversion", "webhook", "clientConfig", "caBundle")
_INSTALLERS = ("helm", "argocd", "kustomize-controller", "kubectl-client-side-apply")


def check_service(checked: CheckedCrd) -> Iterator[Finding]:
    reference = stanza.client_config(checked.crd).get("service")
    if not reference:
        return
    namespace, name, number = reference["namespace"], reference["name"], reference.get("port", 443)
    title = f"the webhook's Service {namespace}/{name}"
    service = checked.reader.get("services", urls.core("services", namespace, name))
    if service is None:
        message = f"{title} does not exist. Install the webhook again. {checked.leaving.advice}"
        listing = checked.shell("kubectl", "get", "services,deployments", f"--namespace={namespace}")
        fix = checked.leaving.command or listing
        yield checked.finding(Id.SERVICE_MISSING, message, fix, checked.outage)
        return
    if dig(service, "spec", "type") == "ExternalName":
        return
    ports = {port["port"]: port.get("name", "") for port in dig(service, "spec", "ports") or ()}
    if number not in ports:
        message = f"{title} has no port {number}. It has: {', '.join(map(str, ports)) or 'none'}"
        fix = _repoint(checked, *ports) if len(ports) == 1 else checked.kubectl("edit")
        yield checked.finding(Id.SERVICE_PORT_MISSING, message, fix, checked.outage)
    elif ports[number] not in _ready_ports(checked.reader, namespace, name):
        selector = ",".join(f"{key}={text}" for key, text in (dig(service, "spec", "selector") or {}).items())
        subject = ["pods", f"--selector={selector}"] if selector else ["service", name]
        fix = checked.shell("kubectl", "describe", *subject, f"--namespace={namespace}")
        message = f"{title} has no ready endpoint for port {number}. Start its pods, or mend what ails them"
        yield checked.finding(Id.NO_READY_ENDPOINT, message, fix, checked.outage)


def _repoint(checked: CheckedCrd, port: int) -> str:
    return checked.patch({"spec": {"conversion": {"webhook": {"clientConfig": {"service": {"port": port}}}}}})


def _ready_ports(reader: Reader, namespace: str, name: str) -> set[str]:
    """By name. Endpoints stand in on a cluster that has no EndpointSlices, or makes none."""
    path = urls.grouped("discovery.k8s.io/v1", "endpointslices", namespace)
    selector = f"kubernetes.io/service-name={name}"
    if slices := reader.labelled("endpointslices.discovery.k8s.io", path, selector):
        ready = [each for each in slices if any(map(_is_ready, each.get("endpoints") or ()))]
    else:
        endpoints = reader.get("endpoints", urls.core("endpoints", namespace, name))
        ready = [subset for subset in dig(endpoints, "subsets") or () if subset.get("addresses")]
    return {port.get("name", "") for each in ready for port in each.get("ports") or ()}


def _is_ready(endpoint: Object) -> bool:
    """One that does not say counts as ready."""
    return dig(endpoint, "conditions", "ready") is not False


def check_bundle(checked: CheckedCrd, has_replicas: bool, converts: bool) -> Iterator[Finding]:
    """`converts`: the apiserver was just seen to call the webhook."""
    if not checked.crd.has_webhook:
        return
    now = checked.reader.clock.time()
    rotated = has_replicas and _bundle_is_ours(checked.crd)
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
        events = checked.shell.events(checked.owner[0])
        return "Its replicas should write it: see what holds them back", events
    before, after = map(shlex.quote, _PATCH)
    patch = f"""{before}"$(base64 < ca.crt | tr -d '\\n')"{after}"""
    fix = f"{checked.kubectl('patch', '--type=merge')} --patch {patch}"
    return "Put the webhook's CA in ca.crt first", fix


def check_writers(checked: CheckedCrd, replicas: list[Replica]) -> Iterator[Finding]:
    """`replicas` are the owner's live ones."""
    crd = checked.crd
    asking = stanza.requested_injections(crd)
    keepers = list(dict.fromkeys(filter(None, [stanza.injector(crd), *asking.values()])))
    holds = [each.held(crd.name) for each in replicas]
    displaced = any(hold and hold.reason == Reason.INJECTED for hold in holds)
    if checked.owner and (_bundle_is_ours(crd) or displaced or stanza.OLM in keepers):
        keepers.insert(0, f"crdbridge ({'/'.join(checked.owner)})")
    if len(keepers) > 1:
        dropped = [key for key, who in asking.items() if who != keepers[0]] or [records.OWNER]
        message = (
            f"{' and '.join(keepers)} each write the caBundle, and will undo each other. "
            f"Keep one: take {', '.join(dropped)} off the CRD, and out of its manifest"
        )
        fix = checked.kubectl("annotate", *(f"{key}-" for key in dropped))
        yield checked.finding(Id.TWO_WRITERS, message, fix)
    yield from _check_manifest(checked, keepers)
    yield from _check_writers_of_versions(checked)


def _bundle_is_ours(crd: Crd) -> bool:
    """Not so where replicas serve someone else's certificate."""
    return MANAGER in _managers(crd, _CA_BUNDLE)


def _check_manifest(checked: CheckedCrd, keepers: list[str]) -> Iterator[Finding]:
    crd, applied = checked.crd, _last_applied(checked.crd)
    attached = checked.owner and records.RELEASE not in crd.annotations
    if applied is None:
        # Our patch takes the strategy from whoever installed the CRD only if it changes it.
        lacks_stanza = _managers(crd, _STRATEGY) == [MANAGER]
    else:
        lacks_stanza = dig(applied, *_STRATEGY) != "Webhook"
    if attached and crd.has_webhook and lacks_stanza:
        message = (
            "its manifest has no webhook stanza. Whenever that is installed afresh or replaces the CRD, "
            "writes lose fields until a replica puts the webhook back. Add it, without caBundle"
        )
        yield checked.finding(Id.MANIFEST_WITHOUT_STANZA, message, _mend_manifest(crd))
    holders = [entry["manager"] for entry in _entries(crd, _CA_BUNDLE) if _installs(crd, entry)]
    if "caBundle" in (dig(applied, *_CA_BUNDLE[:-1]) or {}):
        holders.append("kubectl apply")
    managers = _managers(crd, _CA_BUNDLE)
    if holders and keepers:
        message = (
            f"the manifest that {show(holders[-1])} installs has a caBundle, which will overwrite the one "
            f"that {keepers[0]} writes. Take the key out altogether"
        )
        yield checked.finding(Id.MANIFEST_HAS_CA_BUNDLE, message, _mend_manifest(crd))
    elif len(managers) > 1:
        message = f"{' and '.join(map(show, managers))} each set the caBundle. Leave it to one of them"
        yield checked.finding(Id.TWO_WRITERS, message, _mend_manifest(crd), "warning")


def _check_writers_of_versions(checked: CheckedCrd) -> Iterator[Finding]:
    crd = checked.crd
    entries = _entries(crd, ("spec", "versions"))
    if checked.owner and records.RELEASE in crd.annotations:
        # Whoever installed the CRD before we took it over keeps the fields that we never changed.
        ours = max((e.get("time", "") for e in _entries(crd, ()) if e.get("manager") == MANAGER), default="")
        later = [e.get("manager", "") for e in entries if e.get("time", "") > ours]
        rivals = [MANAGER, *later] if later else []
        advice = "Take the CRD out of the other's manifests, or serve with --crds attach"
    else:
        rivals = [entry.get("manager", "") for entry in entries if entry.get("operation") == "Apply"]
        advice = "Take the CRD out of all but one's manifests"
    if len(names := sorted(set(rivals))) > 1:
        message = f"{' and '.join(map(show, names))} each write spec.versions, and will disagree. {advice}"
        fix = checked.kubectl("get", "--show-managed-fields", "--output=yaml")
        yield checked.finding(Id.TWO_WRITERS, message, fix, "warning", path="spec.versions")


def _installs(crd: Crd, entry: Object) -> bool:
    """An injector may apply too, but only a manifest has the versions."""
    manager = entry.get("manager", MANAGER)
    is_installer = entry.get("operation") == "Apply" or manager.startswith(_INSTALLERS)
    return manager != MANAGER and is_installer and entry in _entries(crd, ("spec", "versions"))


def _entries(crd: Crd, place: tuple[str, ...]) -> list[Object]:
    """The managedFields entries that own a field."""
    entries = entries_of(crd.raw)
    return [each for each in entries if dig(each, "fieldsV1", *(f"f:{key}" for key in place)) is not None]


def _managers(crd: Crd, place: tuple[str, ...]) -> list[str]:
    return sorted({entry.get("manager", "") for entry in _entries(crd, place)})


def _last_applied(crd: Crd) -> Object | None:
    with suppress(msgspec.DecodeError):
        applied = msgspec.json.decode(crd.annotations.get(LAST_APPLIED, ""), type=dict)
        return applied if isinstance(dig(applied, *_CA_BUNDLE[:-1]), dict | None) else None
    return None


def _mend_manifest(crd: Crd) -> str:
    """Prints crd.yaml with the live stanza and no caBundle."""
    config = stanza.client_config(crd) | {"caBundle": None}
    webhook = (dig(crd.spec, "conversion", "webhook") or {}) | {"clientConfig": config}
    patch = encode({"spec": {"conversion": {"strategy": "Webhook", "webhook": webhook}}}).decode()
    words = ["--local", "--filename=crd.yaml", "--output=yaml", "--type=merge", "--patch", patch]
    return shlex.join(["kubectl", "patch", *words])
