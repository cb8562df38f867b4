"""Admission hooks that are still registered, though nothing answers them."""

from collections.abc import Collection, Iterator

from crdbridge.catalogue import Id
from crdbridge.cluster import urls
from crdbridge.doctor.checked_crd import Shell
from crdbridge.doctor.reader import Installations, Reader
from crdbridge.findings import Finding
from crdbridge.state import hooks
from crdbridge.state.replicas import LABEL, READY


def check_hooks(
    reader: Reader, live: Installations, crds: Collection[str], shell: Shell
) -> Iterator[Finding]:
    """Of every CRD, unless some are named."""
    resource = "mutatingwebhookconfigurations.admissionregistration.k8s.io"
    for configuration in reader.labelled(resource, urls.mutating_webhooks(), LABEL):
        name, installation = configuration["metadata"]["name"], hooks.installation_of(configuration)
        if installation is None:
            continue
        if any(each.state == READY and each.admits for each in live.get(installation, {}).values()):
            continue
        message = (
            f"no ready replica of {'/'.join(installation)} answers the {hooks.KIND} {name}, so updates "
            "that would drop carried values or managedFields are refused. If it is gone for good, remove it"
        )
        fix = shell("kubectl", "delete", "mutatingwebhookconfiguration", name)
        for crd in hooks.entries_in(configuration):
            if crd in crds or not crds:
                yield Finding.of(Id.HOOK_UNANSWERED, crd, message, fix=fix)
