"""Whether anything stands behind the Service that a stanza names."""

from collections.abc import Iterator

from crdbridge.catalogue import Id
from crdbridge.cluster import urls
from crdbridge.doctor.checked_crd import CheckedCrd, as_json
from crdbridge.doctor.reader import Reader
from crdbridge.findings import Finding
from crdbridge.state import stanza
from crdbridge_converters.values import Object, dig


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
