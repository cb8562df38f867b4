"""Picking a CRD's objects out of files, so that none that was meant is passed over."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence

from crdbridge.documents.reading import Document, PathLike, holds_no
from crdbridge_converters.crd import Crd
from crdbridge_converters.errors import InputError
from crdbridge_converters.values import Object, show


def refuse_misspelt(obj: Document, crd: Crd) -> None:
    """Raise if the object's kind is missing, or is the CRD's misspelt. It would be skipped unnoticed."""
    kind = obj.value.get("kind")
    if kind == crd.kind or crd.version_of({**obj.value, "kind": crd.kind}) is None:
        return
    if not (kind and isinstance(kind, str)):
        raise InputError(f"{obj.where()}: not a Kubernetes object: it has no kind")
    if re.sub(r"\W", "", unicodedata.normalize("NFKC", kind)).lower() == crd.kind.lower():
        raise InputError(f"{obj.where(('kind',))}: the kind is spelt {crd.kind}, not {show(kind)}")


def objects_by_crd(
    sources: Sequence[PathLike], documents: list[Document], wanted: Iterable[tuple[Crd, Collection[str]]]
) -> dict[str, list[Object]]:
    """`wanted` has each CRD with the versions that its objects may be at.

    Other kinds are skipped. Finding none is an error: the command would seem to have judged them.
    """
    wanted = list(wanted)
    found: dict[str, list[Object]] = {}
    for obj in documents:
        for crd, known in wanted:
            refuse_misspelt(obj, crd)
            if (version := crd.version_of(obj.value)) is None:
                continue
            if version not in known:
                versions = f"no version {show(version)}; it has {', '.join(known)}"
                raise InputError(f"{obj.where(('apiVersion',))}: {crd.name} has {versions}")
            if not isinstance(obj.value.get("metadata") or {}, dict):
                raise InputError(f"{obj.where(('metadata',))}: metadata is not an object")
            found.setdefault(crd.name, []).append(obj.value)
    if sources and not found:
        raise holds_no(" or ".join(f"{crd.kind} of {crd.group}" for crd, _ in wanted), sources, documents)
    return found
