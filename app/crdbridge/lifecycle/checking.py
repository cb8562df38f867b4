"""`check`, from its files to its findings, and `apply`, which writes the files once they have passed."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from crdbridge.catalogue import Id
from crdbridge.cluster.api_errors import ApiError, Conflict, Forbidden, Unauthorized
from crdbridge.cluster.client import Cluster
from crdbridge.cluster.retrying import on_conflict
from crdbridge.documents.crd_objects import objects_by_crd
from crdbridge.documents.reading import Document, files_in, read_crds, read_objects
from crdbridge.findings import Finding, errors, waive
from crdbridge.lifecycle.actions import ApplyCrd, RollOut
from crdbridge.lifecycle.crd_bodies import conversion_after, replacement, without_versions
from crdbridge.lifecycle.loop import take_turn
from crdbridge.lifecycle.pruning_notice import after_notice
from crdbridge.loader.apps import load_app
from crdbridge.loader.importing import separate_imports
from crdbridge.loader.resource import registry_of
from crdbridge.safety import fixes
from crdbridge.safety.dry_run import known_refusal
from crdbridge.safety.proposal import Evidence, Proposal
from crdbridge.safety.sandbox import sandbox
from crdbridge.safety.views.comparison import Views
from crdbridge.state import versions
from crdbridge.state.crd_state import State
from crdbridge.state.live_crds import find_crd, serves_v1beta1, wait_established
from crdbridge.state.liveness import LiveLeases
from crdbridge.state.records import OWNER, installation
from crdbridge_converters.crd import V1, V1BETA1, Crd
from crdbridge_converters.errors import CrdbridgeError, InputError
from crdbridge_converters.pipeline import Pipeline
from crdbridge_converters.registry import Registry
from crdbridge_converters.values import Object, dig, same, show

Progress = Callable[[int, int], None]
Example = tuple[str | Object, Views]
"""A given object's name, or a generated object, with its views today."""
_STRICT = {"fieldValidation": "Strict"}
"""Or a misspelt keyword would be dropped unseen."""
_COMPARED = (("spec",), ("metadata", "labels"), ("metadata", "annotations"))


@dataclass(frozen=True)
class OldApp:
    app: str
    file: str | None
    """The old CRDs, if they are not the APP's own."""
    examples: Callable[[Crd, Pipeline, list[Object]], Iterable[Example]]
    """Of the given objects, and of generated ones."""
    converting: Callable[[Registry, Crd], Pipeline] = Pipeline
    """What converts today. A running webhook may stand in for the APP's own converters."""


@dataclass(frozen=True)
class _Today:
    """What the new release is compared with."""

    crds: dict[str, Crd]
    cluster: Cluster | None = None
    views: dict[str, list[Example]] = field(default_factory=dict)
    without_carry: frozenset[str] = frozenset()
    converted: dict[str, list[str]] = field(default_factory=dict)


@dataclass(frozen=True)
class Checked:
    """The goal that `check` asks about."""

    new: Crd
    registry: Registry | None = None
    offline: bool = True

    def plan(self, state: State, now: float) -> RollOut:
        new = self.new
        if state.crd and self.registry and not self.offline:
            # Replicas remove a version that has no step, once it is out of use.
            new = without_versions(new, set(versions.cleaned(state.crd)) - set(self.registry.versions))
        return RollOut("roll out the release", Proposal(state.crd, new, self.registry, self.offline))


def check_files(
    file: str | None,
    against: str | OldApp | Callable[[], Cluster],
    objects: list[str],
    app: str | None,
    exact: bool,
    allow: list[str],
    progress: Progress = lambda done, total: None,
    is_for_olm: bool = False,
) -> list[Finding]:
    """`against` is an old file, an old APP, or connects to a cluster. `file` defaults to `app`'s CRDs."""
    documents = read_objects(objects)
    # The old APP is done with before the new one is loaded, since their modules have the same names.
    today = _of_old_app(against, documents) if isinstance(against, OldApp) else None
    with separate_imports() if today else nullcontext():
        registries = registries_in(app) if app else {}
        news = {name: registry.crd for name, registry in registries.items()}
        if callable(against):
            news, cluster = crds_for([file], against) if file else (news, against())
            today = _Today({name: live for name in news if (live := find_crd(cluster, name))}, cluster)
        else:
            news = _crds_in(file) if file else news
            today = today or _Today(_crds_in(str(against)))
            if not today.crds.keys() & news.keys():
                old = (against.file or against.app) if isinstance(against, OldApp) else against
                olds = ", ".join(today.crds)
                raise InputError(f"no CRD to compare: {file or app} has {', '.join(news)}; {old} has {olds}")
        registries = _converting(app, registries, news) if app else {}
        if isinstance(against, OldApp) and not today.views.keys() & registries.keys():
            raise InputError(
                f"no converters to compare: {app} converts {', '.join(registries)}; "
                f"{against.app} converts {', '.join(today.views)}"
            )
        wanted = ((new, {**today.crds.get(name, new).versions, **new.versions}) for name, new in news.items())
        given = objects_by_crd(objects, documents, wanted)
        message = "is not in the new file. A tool that deletes what is left out deletes its objects too"
        omitted = [Finding.of(Id.CRD_OMITTED, name, message) for name in today.crds if name not in news]
        findings = waive(omitted, allow)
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
                    is_for_olm=is_for_olm,
                    converted_today=today.converted.get(name),
                )
                goal = Checked(new, registries.get(name), offline=today.cluster is None)
                turn = take_turn(State(name, today.crds.get(name)), goal, 0, evidence)
                findings += _each_unconvertible_once(turn.findings)
        return findings


def _of_old_app(old: OldApp, documents: list[Document]) -> _Today:
    with separate_imports():
        registries = registries_in(old.app)
        crds = _crds_in(old.file) if old.file else {name: each.crd for name, each in registries.items()}
        pipelines = {
            name: old.converting(registry, crds[name])
            for name, registry in _converting(old.app, registries, crds).items()
        }
        views = {}
        for name, pipeline in pipelines.items():
            given = [each.value for each in documents if _is_object_of(crds[name], each.value)]
            views[name] = list(old.examples(crds[name], pipeline, given))
    without_carry = frozenset(name for name, pipeline in pipelines.items() if not pipeline.registry.carry)
    converted = {name: pipeline.versions for name, pipeline in pipelines.items()}
    return _Today(crds, views=views, without_carry=without_carry, converted=converted)


def _is_object_of(crd: Crd, obj: Object) -> bool:
    """One with unusable metadata is refused later, with its file and line."""
    return crd.version_of(obj) is not None and isinstance(obj.get("metadata") or {}, dict)


def _with_progress(examples: list[Example], progress: Progress) -> Iterator[Example]:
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
    return _crds_by_name(_without_tree([file], "v1beta1"))


def registries_in(*apps: str) -> dict[str, Registry]:
    """By CRD."""
    return {registry.crd.name: registry for registry in map(registry_of, load_app(*apps))}


def _converting(app: str, registries: dict[str, Registry], crds: dict[str, Crd]) -> dict[str, Registry]:
    """Those of the registries that are for these CRDs."""
    if not registries.keys() & crds.keys():
        raise InputError(f"{app} converts {', '.join(registries)}, not {', '.join(crds)}")
    for name in registries.keys() & crds.keys():
        if lacking := [each for each in crds[name].served if each not in registries[name].versions]:
            raise InputError(f"{app} has no converters for {name} {', '.join(lacking)}")
    return {name: registries[name] for name in crds if name in registries}


@dataclass(frozen=True)
class FileApplied:
    """The goal of `apply`. It takes one write. Only the apiserver can say if that changes anything."""

    file: Crd

    def plan(self, state: State, now: float) -> ApplyCrd:
        if state.is_being_deleted:
            raise CrdbridgeError(f"{state.name} is being deleted. Apply it once it has gone")
        body = replacement(self.file, state.crd)
        body["spec"]["conversion"] = conversion_after(self.file, state.crd)
        return ApplyCrd("write the CRD", Proposal(state.crd, Crd(body)), body)


@dataclass(frozen=True)
class Applied:
    findings: list[Finding]
    outcome: Literal["created", "configured", "unchanged"]


def expect_applicable(file: Crd) -> None:
    if file.xrd:
        raise InputError(f"{file.name} is Crossplane's to write: run `crdbridge check`, then apply the XRD")
    if file.raw.get("apiVersion") not in (V1, V1BETA1):
        raise InputError(f"{file.name}: a CRD is {V1} or {V1BETA1}, not {show(file.raw.get('apiVersion'))}")
    if not dig(file.raw, "metadata", "name"):
        raise InputError(f"{file.name}: metadata.name is missing")
    if not isinstance(dig(file.raw, "metadata", "labels") or {}, dict):
        raise InputError(f"{file.name}: metadata.labels is not a map")


def apply(cluster: Cluster, file: Crd, allow: list[str], *, dry_run: bool) -> Applied:
    """If there are errors, nothing was written."""
    if file.legacy and not serves_v1beta1(cluster):
        raise CrdbridgeError(
            f"{file.name} is {V1BETA1}, which this cluster no longer serves. Changing only its apiVersion "
            "would prune fields: run `crdbridge modernize` on the file, and apply the result"
        )
    applied = on_conflict(cluster.clock, lambda: _take_turn(cluster, file, allow, dry_run))
    if not dry_run and not errors(applied.findings):
        wait_established(cluster, file.name, file.raw["apiVersion"])
    return applied


def _take_turn(cluster: Cluster, file: Crd, allow: list[str], dry_run: bool) -> Applied:
    live, goal = find_crd(cluster, file.name, file.raw["apiVersion"]), FileApplied(file)
    state, now = State(file.name, live), cluster.clock.monotonic()
    findings = waive(_notes(live, file), allow, file, live) if live else []
    action = goal.plan(state, now)
    try:
        result = action.write(cluster, dryRun="All", **_STRICT)
    except (Unauthorized, Forbidden, Conflict):
        raise
    except ApiError as error:
        findings.append(
            Finding.of(Id.CRD_REFUSED, file.name, f"the apiserver refuses it: {known_refusal(file) or error}")
        )
        result = action.body
    is_unchanged = live and all(same(dig(result, *place), dig(live.raw, *place)) for place in _COMPARED)

    def write(*_: object) -> list[Finding]:
        if not dry_run and not is_unchanged and not errors(findings):
            owner = live and installation(live)
            leases = owner and LiveLeases.of_installation(cluster, *owner)
            (after_notice(cluster, action, leases.replicas) if leases else action).write(cluster, **_STRICT)
        return []

    findings += take_turn(state, goal, now, Evidence(cluster, allow, shows_values=True), write).findings
    return Applied(findings, "unchanged" if is_unchanged else "configured" if live else "created")


def _notes(live: Crd, file: Crd) -> Iterator[Finding]:
    """Where the outcome is not what the file says."""
    if owner := live.annotations.get(OWNER):
        message = f"the installation {owner} serves it, and may write its own file's versions over these"
        yield Finding.of(Id.CRD_OWNED, live.name, message, fix="roll out the new CRD with the webhook")
    if live.has_webhook and dig(file.spec, "conversion", "strategy") == "None":
        message = "the file has strategy None, but the live webhook stays"
        fix = fixes.as_shell(fixes.command("detach", live))
        yield Finding.of(Id.STANZA_KEPT, live.name, message, fix=fix)


def _without_tree(files: list[str], tree: str) -> list[str]:
    """A bundle has the trees v1 and v1beta1, and a cluster takes only one of them."""
    kept = []
    for file in files:
        if all(Path(file, each).is_dir() for each in ("v1", "v1beta1")):
            kept += [each for each in files_in([file]) if not Path(each).is_relative_to(Path(file, tree))]
        else:
            kept.append(file)
    return kept or files


def crds_for(files: list[str], connect: Callable[[], Cluster]) -> tuple[dict[str, Crd], Cluster]:
    """A bad file is named before a missing cluster is."""
    modern, legacy = _without_tree(files, "v1beta1"), _without_tree(files, "v1")
    crds, cluster = _crds_by_name(modern), connect()
    return _crds_by_name(legacy) if legacy != modern and serves_v1beta1(cluster) else crds, cluster


def _crds_by_name(files: list[str]) -> dict[str, Crd]:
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
