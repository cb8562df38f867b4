"""What a live CRD's `spec.conversion` says, and who else writes it."""

import base64

from crdbridge_certs.inspecting import certificates
from crdbridge_converters.crd import Crd
from crdbridge_converters.values import Object, dig

OLM = "OLM"
INJECTORS = {
    "cert-manager.io/inject-ca-from": "cert-manager",
    "cert-manager.io/inject-ca-from-secret": "cert-manager",
    "cert-manager.io/inject-apiserver-ca": "cert-manager",
    "service.beta.openshift.io/inject-cabundle": "OpenShift's service CA",
}


def client_config(crd: Crd) -> Object:
    """Where the webhook is, without its caBundle."""
    config = dig(crd.spec, "conversion", "webhook", "clientConfig") or {}
    return {key: value for key, value in config.items() if key != "caBundle"}


def target(config: Object) -> str:
    """A URL, or a Service as NAMESPACE/NAME."""
    return str(config.get("url") or f"{dig(config, 'service', 'namespace')}/{dig(config, 'service', 'name')}")


def points_at(crd: Crd, address: Object) -> bool:
    return crd.has_webhook and target(client_config(crd)) == target(address)


def ca_bundle(crd: Crd) -> bytes:
    return base64.b64decode(dig(crd.spec, "conversion", "webhook", "clientConfig", "caBundle") or "")


def trusted(crd: Crd) -> frozenset[bytes]:
    return frozenset(certificates(ca_bundle(crd)))


def injector(crd: Crd) -> str | None:
    """Who has been asked to write the caBundle."""
    by_olm = any(key.startswith("operatorframework.io/installed-alongside-") for key in crd.annotations)
    if crd.has_webhook and (by_olm or dig(crd.raw, "metadata", "labels", "olm.managed") == "true"):
        return OLM
    return next(iter(requested_injections(crd).values()), None)


def requested_injections(crd: Crd) -> dict[str, str]:
    """Each annotation that asks for a caBundle, and whom it asks."""
    return {key: who for key, who in INJECTORS.items() if crd.annotations.get(key, "false") != "false"}
