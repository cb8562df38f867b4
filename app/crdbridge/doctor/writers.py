"""Who writes a CRD, from its managedFields and annotations, and whether they will fight."""

import shlex
from collections.abc import Iterator
from contextlib import suppress

import msgspec

from crdbridge.catalogue import Id
from crdbridge.cluster.client import MANAGER
from crdbridge.doctor.checked_crd import CheckedCrd, as_json
from crdbridge.findings import Finding
from crdbridge.lifecycle.crd_bodies import LAST_APPLIED
from crdbridge.state import records, stanza
from crdbridge.state.holds import Reason
from crdbridge.state.managed_fields import entries_of
from crdbridge.state.replicas import Replica
from crdbridge_converters.crd import Crd
from crdbridge_converters.values import Object, dig, show

_STRATEGY = ("spec", "conversion", "strategy")
_CA_BUNDLE = ("spec", "conversion", "webhook", "clientConfig", "caBundle")
_INSTALLERS = ("helm", "argocd", "kustomize-controller", "kubectl-client-side-apply")


def check_writers(checked: CheckedCrd, replicas: list[Replica]) -> Iterator[Finding]:
    """`replicas` are the owner's live ones."""
    crd = checked.crd
    asking = stanza.requested_injections(crd)
    keepers = list(dict.fromkeys(filter(None, [stanza.injector(crd), *asking.values()])))
    holds = [each.held(crd.name) for each in replicas]
    displaced = any(hold and hold.reason == Reason.INJECTED for hold in holds)
    if checked.owner and (bundle_is_ours(crd) or displaced or stanza.OLM in keepers):
        keepers.insert(0, f"crdbridge ({'/'.join(checked.owner)})")
    if len(keepers) > 1:
        dropped = [key for key, who in asking.items() if who != keepers[0]] or [records.OWNER]
        message = (
            f"{' and '.join(keepers)} each write the caBundle, and will undo each other. "
            f"Keep one: take {', '.join(dropped)} off the CRD, and out of its manifest"
        )
        yield checked.finding(
            Id.TWO_WRITERS, message, checked.kubectl("annotate", *(f"{k}-" for k in dropped))
        )
    yield from _check_manifest(checked, keepers)
    yield from _check_versions(checked)


def bundle_is_ours(crd: Crd) -> bool:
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
    holders = [
        entry["manager"]
        for entry in _entries(crd, _CA_BUNDLE)
        if entry.get("manager", MANAGER) != MANAGER and _installs(crd, entry)
    ]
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


def _check_versions(checked: CheckedCrd) -> Iterator[Finding]:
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
    installer = entry.get("operation") == "Apply" or entry["manager"].startswith(_INSTALLERS)
    return installer and entry in _entries(crd, ("spec", "versions"))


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
    patch = as_json({"spec": {"conversion": {"strategy": "Webhook", "webhook": webhook}}})
    words = ["--local", "--filename=crd.yaml", "--output=yaml", "--type=merge", "--patch", patch]
    return shlex.join(["kubectl", "patch", *words])
