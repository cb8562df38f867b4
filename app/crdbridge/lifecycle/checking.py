"""`crdbridge check`, from its files to its findings."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass, field

from crdbridge.catalogue import Id
from crdbridge.cluster.client import Cluster
from crdbridge.documents.crd_objects import objects_by_crd
from crdbridge.documents.reading import Document, read_objects
from crdbridge.findings import Finding, waive
from crdbridge.lifecycle.actions import RollOut
from crdbridge.lifecycle.input_files import crds_by_name, crds_for, trees
from crdbridge.lifecycle.loop import take_turn
from crdbridge.loader.apps import load_app
from crdbridge.loader.importing import separate_imports
from crdbridge.loader.resource import registry_of
from crdbridge.safety.proposal import Evidence, Proposal
from crdbridge.safety.sandbox import sandbox
from crdbridge.safety.views.comparison import Views
from crdbridge.safety.views.todays_views import views_once_written
from crdbridge.state.crd_state import State
from crdbridge.state.live_crds import find_crd
from crdbridge_converters.crd import Crd
from crdbridge_converters.errors import InputError
from crdbridge_converters.pipeline import Pipeline
from crdbridge_converters.registry import Registry
from crdbridge_converters.values import Object, name_of

Progress = Callable[[int, int], None]
_Examples = list[tuple[str | Object, Views]]


@dataclass(frozen=True)
class OldApp:
    app: str
    file: str | None
    """The old CRDs, if they are not the APP's own."""
    generate: Callable[[Pipeline, list[str]], Iterable[Object]]
    """Makes valid objects of these versions."""


@dataclass(frozen=True)
class _Today:
    """What the new release is compared with."""

    crds: dict[str, Crd]
    cluster: Cluster | None = None
    views: dict[str, _Examples] = field(default_factory=dict)
    without_carry: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Checked:
    """The goal that `check` asks about."""

    new: Crd
    registry: Registry | None = None
    offline: bool = True

    def plan(self, state: State, now: float) -> RollOut:
        return RollOut("roll out the release", Proposal(state.crd, self.new, self.registry, self.offline))


def check_files(
    file: str | None,
    against: str | OldApp | Callable[[], Cluster],
    objects: list[str],
    app: str | None,
    exact: bool,
    allow: list[str],
    progress: Progress = lambda done, total: None,
) -> list[Finding]:
    """`against` is an old file, an old APP, or connects to a cluster. `file` defaults to `app`'s CRDs."""
    documents = read_objects(objects)
    # The old APP is done with before the new one is loaded, since their modules have the same names.
    today = _of_old_app(against, documents) if isinstance(against, OldApp) else None
    with separate_imports() if today else nullcontext():
        registries = _registries(app) if app else {}
        news = {name: registry.crd for name, registry in registries.items()}
        if callable(against):
            news, cluster = crds_for([file], against) if file else (news, against())
            today = _Today({name: live for name in news if (live := find_crd(cluster, name))}, cluster)
        else:
            news = _crds_in(file) if file else news
            today = today or _Today(_crds_in(str(against)))
            _expect_shared(file or app, news, against, today.crds)
        registries = _converting(app, registries, news) if app else {}
        if isinstance(against, OldApp) and not today.views.keys() & registries.keys():
            raise InputError(
                f"no converters to compare: {app} converts {', '.join(registries)}; "
                f"{against.app} converts {', '.join(today.views)}"
            )
        wanted = ((new, {**today.crds.get(name, new).versions, **new.versions}) for name, new in news.items())
        given = objects_by_crd(objects, documents, wanted)
        return list(_findings(today, news, registries, given, exact, allow, progress))


def _findings(
    today: _Today,
    news: dict[str, Crd],
    registries: dict[str, Registry],
    given: dict[str, list[Object]],
    exact: bool,
    allow: list[str],
    progress: Progress,
) -> Iterator[Finding]:
    for name in (name for name in today.crds if name not in news):
        message = "is not in the new file. A tool that deletes what is left out deletes its objects too"
        yield from waive([Finding.of(Id.CRD_OMITTED, name, message)], allow)
    with sandbox(all(new.legacy for new in news.values())) if exact else nullcontext() as plane:
        for name, new in news.items():
            evidence = Evidence(
                today.cluster,
                allow,
                shows_values=True,
                given=given.get(name, []),
                sandbox=plane,
                thorough=True,
                offline_views=_with_progress(today.views.get(name, []), progress),
                old_converters_carry=name not in today.without_carry,
                progress=progress,
            )
            goal = Checked(new, registries.get(name), offline=today.cluster is None)
            turn = take_turn(State(name, today.crds.get(name)), goal, 0, evidence)
            yield from _each_unconvertible_once(turn.findings)


def _of_old_app(old: OldApp, documents: list[Document]) -> _Today:
    with separate_imports():
        registries = _registries(old.app)
        crds = _crds_in(old.file) if old.file else {name: each.crd for name, each in registries.items()}
        views: dict[str, _Examples] = {}
        for name, registry in _converting(old.app, registries, crds).items():
            crd, pipeline = crds[name], Pipeline(registry, crds[name])
            given = [each.value for each in documents if _is_object_of(crd, each.value)]
            views[name] = [(name_of(obj), views_once_written(crd, pipeline, obj)) for obj in given]
            for obj in old.generate(pipeline, crd.served):
                views[name].append((obj, views_once_written(crd, pipeline, obj)))
    without_carry = frozenset(name for name, registry in registries.items() if not registry.carry)
    return _Today(crds, views=views, without_carry=without_carry)


def _is_object_of(crd: Crd, obj: Object) -> bool:
    """One with unusable metadata is refused later, with its file and line."""
    return crd.version_of(obj) is not None and isinstance(obj.get("metadata") or {}, dict)


def _with_progress(examples: _Examples, progress: Progress) -> Iterator[tuple[str | Object, Views]]:
    for done, example in enumerate(examples, 1):
        yield example
        progress(done, len(examples))


def _each_unconvertible_once(findings: list[Finding]) -> Iterator[Finding]:
    """The comparison of views says more than the check of one object does: that it converts today."""
    counted = {(each.version, name) for each in findings for name in each.counted_objects}
    for each in findings:
        is_of_one_object = each.id == Id.OBJECT_UNCONVERTIBLE and each.is_of_one_object
        if not (is_of_one_object and isinstance(each.object, str) and (each.version, each.object) in counted):
            yield each


def _crds_in(file: str) -> dict[str, Crd]:
    return crds_by_name(trees([file])[0])


def _expect_shared(new: str | None, news: dict[str, Crd], old: str | OldApp, olds: dict[str, Crd]) -> None:
    if not olds.keys() & news.keys():
        source = (old.file or old.app) if isinstance(old, OldApp) else old
        raise InputError(f"no CRD to compare: {new} has {', '.join(news)}; {source} has {', '.join(olds)}")


def _registries(app: str) -> dict[str, Registry]:
    return {registry.crd.name: registry for registry in map(registry_of, load_app(app))}


def _converting(app: str, registries: dict[str, Registry], crds: dict[str, Crd]) -> dict[str, Registry]:
    """Those of the registries that are for these CRDs."""
    if not registries.keys() & crds.keys():
        raise InputError(f"{app} converts {', '.join(registries)}, not {', '.join(crds)}")
    for name in registries.keys() & crds.keys():
        if lacking := [each for each in crds[name].served if each not in registries[name].versions]:
            raise InputError(f"{app} has no converters for {name} {', '.join(lacking)}")
    return {name: registries[name] for name in crds if name in registries}
