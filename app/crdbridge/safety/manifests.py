"""CRDs that a tool installs from a manifest, and may write again at any time."""

from collections.abc import Iterator

from crdbridge.catalogue import Id
from crdbridge.findings import Finding
from crdbridge.safety.proposal import Proposal
from crdbridge.safety.without_webhook import unlike_storage
from crdbridge.state import records
from crdbridge.state.managed_fields import entries_of
from crdbridge_converters.crd import Crd
from crdbridge_converters.values import dig

_SIGNS = {
    "Argo CD": ("argocd.argoproj.io/tracking-id", "argocd.argoproj.io/instance", "argocd-controller"),
    "Flux": ("kustomize.toolkit.fluxcd.io/name", "helm.toolkit.fluxcd.io/name", "kustomize-controller"),
    "Helm": ("meta.helm.sh/release-name",),
}
"""The annotations, labels and field managers by which each tool is known. Helm never writes a CRD from a
chart's `crds` folder again, and gives that one no annotation."""


def undoes_unserving(live: Crd) -> str | None:
    """The tool that would serve again a version that needs the webhook, if there is one."""
    if records.RELEASE in live.annotations or not set(live.served) & set(unlike_storage(live)):
        return None
    labels = dig(live.raw, "metadata", "labels") or {}
    found = {*live.annotations, *labels, *(entry.get("manager") for entry in entries_of(live.raw))}
    return next((tool for tool, signs in _SIGNS.items() if found.intersection(signs)), None)


def manifest_would_undo(proposal: Proposal, live: Crd) -> Iterator[Finding]:
    if installer := undoes_unserving(live):
        message = (
            f"{installer} installs this CRD. If it does so again, {', '.join(proposal.withdrawn)} will be "
            "served with no webhook that works"
        )
        fix = "in its manifest, give those versions served: false and take spec.conversion out"
        yield proposal.finding(Id.MANIFEST_SERVES_AGAIN, message, fix=fix)
