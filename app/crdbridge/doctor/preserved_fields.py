"""CRDs that were made through v1beta1, and still prune nothing."""

from collections.abc import Iterator

from crdbridge.catalogue import Id
from crdbridge.doctor.checked_crd import CheckedCrd
from crdbridge.doctor.listing import KindReader
from crdbridge.doctor.reader import Reader
from crdbridge.findings import Finding
from crdbridge.safety.unknown_fields import PreservedFields
from crdbridge.state import versions


def check_legacy(checked: CheckedCrd, reader: Reader) -> Iterator[Finding]:
    if checked.crd.prunes:
        return
    preserved, version = PreservedFields(checked.crd), versions.for_reading(checked.crd)
    unread = version is None or KindReader(reader, checked.crd).walk(version, preserved.add)
    message = f"preserveUnknownFields is true, which forbids a webhook and defaults. {preserved}"
    message += ", of the objects that could be read" if unread else ""
    export, apply = checked.kubectl("get", "--output=yaml"), checked.shell("crdbridge", "apply", "-")
    fix = f"{export} | crdbridge modernize - | {apply}"
    yield checked.finding(Id.PRESERVE_UNKNOWN_FIELDS, message, fix, path=min(preserved.holders, default=None))
