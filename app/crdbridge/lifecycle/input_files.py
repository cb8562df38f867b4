"""The files that `check` and `apply` are given."""

from collections.abc import Callable, Iterator
from pathlib import Path

from crdbridge.cluster.client import Cluster
from crdbridge.documents.reading import files_in, read_crds
from crdbridge.state.live_crds import serves_v1beta1
from crdbridge_converters.crd import Crd
from crdbridge_converters.errors import InputError
from crdbridge_converters.values import same


def trees(files: list[str]) -> tuple[list[str], list[str]]:
    """The files for a cluster without v1beta1, and for one with it. They differ for a bundle."""

    def without(tree: str) -> Iterator[str]:
        for file in files:
            if all(Path(file, each).is_dir() for each in ("v1", "v1beta1")):
                yield from (
                    each for each in files_in([file]) if not Path(each).is_relative_to(Path(file, tree))
                )
            else:
                yield file

    return list(without("v1beta1")) or files, list(without("v1")) or files


def crds_for(files: list[str], connect: Callable[[], Cluster]) -> tuple[dict[str, Crd], Cluster]:
    """A bad file is named before a missing cluster is."""
    modern, legacy = trees(files)
    crds, cluster = crds_by_name(modern), connect()
    return crds_by_name(legacy) if legacy != modern and serves_v1beta1(cluster) else crds, cluster


def crds_by_name(files: list[str]) -> dict[str, Crd]:
    found: dict[str, Crd] = {}
    for crd in map(_with_singular_version, read_crds(files)):
        if not same(found.setdefault(crd.name, crd).raw, crd.raw):
            raise InputError(f"{', '.join(files)}: two different CRDs are named {crd.name}: keep one")
    return found


def _with_singular_version(crd: Crd) -> Crd:
    """`spec.version` counts even where `spec.versions` leaves it out."""
    singular = crd.spec.get("version")
    if not singular or singular in crd.versions:
        return crd
    return Crd(crd.raw | {"spec": crd.spec | {"versions": [*crd.spec["versions"], {"name": singular}]}})
