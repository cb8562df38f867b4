"""`crdbridge check`, from its files to its findings."""

from collections.abc import Callable, Iterator
from contextlib import nullcontext

from crdbridge.catalogue import Id
from crdbridge.cluster.client import Cluster
from crdbridge.documents.crd_objects import objects_by_crd
from crdbridge.documents.reading import read_objects
from crdbridge.findings import Finding, waive
from crdbridge.lifecycle.input_files import crds_by_name, crds_for, trees
from crdbridge.loader.apps import load_app
from crdbridge.loader.resource import registry_of
from crdbridge.safety.assess import assess
from crdbridge.safety.evidence import Evidence
from crdbridge.safety.proposal import Proposal
from crdbridge.safety.sandbox import sandbox
from crdbridge.state.live_crds import find_crd
from crdbridge_converters.crd import Crd
from crdbridge_converters.errors import InputError
from crdbridge_converters.pipeline import Pipeline


def check_files(
    file: str,
    against: str | Callable[[], Cluster],
    objects: list[str],
    app: str | None,
    exact: bool,
    allow: list[str],
) -> Iterator[Finding]:
    """`against` is an old file or connects to a cluster."""
    cluster = None
    if callable(against):
        news, cluster = crds_for([file], against)
        olds = {name: live for name in news if (live := find_crd(cluster, name))}
    else:
        news, olds = (crds_by_name(trees([each])[0]) for each in (file, against))
        if not olds.keys() & news.keys():
            raise InputError(
                f"no CRD to compare: {file} has {', '.join(news)}; {against} has {', '.join(olds)}"
            )
    pipelines = _pipelines(app, news) if app else {}
    wanted = ((new, {**olds.get(name, new).versions, **new.versions}) for name, new in news.items())
    given = objects_by_crd(objects, read_objects(objects), wanted)
    for name in (name for name in olds if name not in news):
        message = "is not in the new file. A tool that deletes what is left out deletes its objects too"
        yield from waive([Finding.of(Id.CRD_OMITTED, name, message)], allow)
    with sandbox(all(new.legacy for new in news.values())) if exact else nullcontext() as plane:
        for name, new in news.items():
            pipeline = pipelines.get(name)
            proposal = Proposal(
                olds.get(name),
                new,
                live=cluster is not None,
                pipeline=pipeline,
                changes_converters=pipeline is not None,
            )
            yield from assess(proposal, Evidence(cluster, given.get(name, []), plane, thorough=True), allow)


def _pipelines(app: str, crds: dict[str, Crd]) -> dict[str, Pipeline]:
    registries = {registry.crd.name: registry for registry in map(registry_of, load_app(app))}
    if not registries.keys() & crds.keys():
        raise InputError(f"{app} converts {', '.join(registries)}, not {', '.join(crds)}")
    for name in registries.keys() & crds.keys():
        if lacking := [each for each in crds[name].served if each not in registries[name].crd.versions]:
            raise InputError(f"{app} has no converters for {name} {', '.join(lacking)}")
    return {name: Pipeline(registries[name], crd) for name, crd in crds.items() if name in registries}
