"""Finding the live replicas of every crdbridge installation."""

from collections import defaultdict

from crdbridge.cluster import urls
from crdbridge.doctor.reader import Reader
from crdbridge.upgrade.member import CLOCK_SKEW, LABEL, Member, members_of, overdue
from crdbridge_converters.values import dig

Installations = dict[tuple[str, str], list[Member]]
"""By namespace and name."""

_EVERYWHERE = "/apis/coordination.k8s.io/v1/leases"


def installations(reader: Reader, now: float, namespace: str | None = None) -> Installations:
    path = urls.leases(namespace) if namespace else _EVERYWHERE
    found: Installations = defaultdict(list)
    for lease in dig(reader.page("leases.coordination.k8s.io", path, labelSelector=LABEL), "items") or ():
        if overdue(lease, now) < CLOCK_SKEW:
            metadata = lease["metadata"]
            found[metadata["namespace"], metadata["labels"][LABEL]] += members_of([lease]).values()
    return dict(found)
