"""Whether the apiserver would take a CRD, asked before the first of the writes that lead to it."""

from collections.abc import Iterator

from crdbridge.catalogue import Id
from crdbridge.cluster import urls
from crdbridge.cluster.api_errors import ApiError, Forbidden
from crdbridge.findings import Finding
from crdbridge.safety.proposal import Evidence, Proposal
from crdbridge_converters.crd import KIND, V1, Crd
from crdbridge_converters.values import canonical, dig


def refusals(proposal: Proposal, evidence: Evidence) -> Iterator[Finding]:
    new, cluster = proposal.new, evidence.cluster
    if reason := known_refusal(new):
        yield proposal.finding(Id.CRD_REFUSED, f"the apiserver refuses it: {reason}")
    if reason or not cluster or new.legacy or (evidence.unattended and not proposal.removed):
        return
    spec = dict.fromkeys(proposal.old.spec if proposal.old else ()) | new.spec
    spec.pop("conversion", None)
    body = {"apiVersion": V1, "kind": KIND, "metadata": {"name": new.name}, "spec": spec}
    try:
        if proposal.old:
            cluster.merge(urls.crds(new.name), {"spec": spec}, dryRun="All")
        else:
            cluster.create(urls.crds(), body, dryRun="All")
    except ApiError as error:
        fields = [dig(each, "field") for each in dig(error.status, "details", "causes") or [{}]]
        if isinstance(error, Forbidden) and error.by_rbac:
            message = f"it is not known whether the apiserver takes it: {error}"
            yield proposal.finding(Id.CRD_NOT_TRIED, message)
        elif error.code >= 500:
            raise
        # A migration comes first and trims storedVersions, or else `version-removed` is reported.
        elif not all(str(field).startswith("status.storedVersions") for field in fields):
            yield proposal.finding(Id.CRD_REFUSED, f"the apiserver refuses it: {error}")


def known_refusal(crd: Crd) -> str | None:
    """The apiserver's message hides this cause. It takes equal lists for one that all versions share."""
    entries = crd.spec.get("versions") or [{}]
    lists, schemas = (
        {canonical(each.get(key)) for each in entries} for key in ("selectableFields", "schema")
    )
    if entries[0].get("selectableFields") and len(lists) == 1 and len(schemas) > 1:
        return (
            f"{' and '.join(crd.versions)} have equal selectableFields and different schemas. "
            "The lists must differ: give one of them another field, or another order"
        )
    return None
