"""Writing every object of a kind again, and recording on the CRD that it was done."""

from collections import Counter, deque
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import dataclass, field
from typing import Protocol

from crdbridge.catalogue import Id
from crdbridge.cluster import urls
from crdbridge.cluster.api_errors import (
    ApiError,
    Conflict,
    ConversionFailed,
    Forbidden,
    NotFound,
    Unauthorized,
)
from crdbridge.cluster.client import MANAGER, Cluster
from crdbridge.cluster.retrying import on_conflict
from crdbridge.findings import Finding, errors
from crdbridge.lifecycle.actions import Rewrite
from crdbridge.lifecycle.rewriting.repair import Repair, Repairer
from crdbridge.safety.time_limit import in_time
from crdbridge.state import records, versions
from crdbridge.state.live_crds import count_objects, read_crd
from crdbridge.state.managed_fields import NO_FIELD, entries_of, is_of_a_migration, version_in
from crdbridge_converters.crd import Crd
from crdbridge_converters.errors import CrdbridgeError
from crdbridge_converters.pipeline import Pipeline
from crdbridge_converters.registry import Registry
from crdbridge_converters.values import Object, clone, name_of

_PAGE = 100
AT_ONCE = 8


@dataclass(frozen=True)
class RewriteOptions:
    rate: float = 200
    """Objects a second, at most."""
    registry: Registry | None = None
    """Converters, which translate the paths in managedFields."""
    dry_run: bool = False
    shows_values: bool = True
    """What is reported goes only to someone who may read the objects."""
    annotates: bool = True
    """Record on the CRD which versions are cleaned."""


class Refused(CrdbridgeError):
    """This object cannot be written, though others may be."""


class Rewriter:
    """Writes one object again, without losing a concurrent write or its managedFields."""

    def __init__(self, cluster: Cluster, repairer: Repairer, options: RewriteOptions) -> None:
        self._cluster, self._repairer = cluster, repairer
        self._live, self._version = repairer.live, repairer.version
        self._dry_run, self._shows_values = "All" if options.dry_run else None, options.shows_values

    def rewrite(self, listed: Object) -> Repair:
        """Raises Refused, or an error that would fail every other object too."""
        obj = listed

        def attempt() -> Repair:
            nonlocal obj
            repair = in_time(obj, self._repairer.repair, obj)
            if repair.must_wait:
                return Repair([], deferred=True)
            if repair.harmed:
                raise Refused(_harm(repair.harmed))
            if obj is not listed and not repair.changed:
                return repair  # The other write has stored it anew.
            try:
                return self._write(obj, repair)
            except (Conflict, NotFound) as error:
                newer = self._cluster.get(self._path(obj))
                if newer is None:
                    return Repair([])
                # An admission webhook can answer with these codes too.
                if newer["metadata"]["resourceVersion"] == obj["metadata"]["resourceVersion"]:
                    raise Refused(error.text(self._shows_values)) from None
                obj = newer
                raise Conflict(409, error.status) from None

        try:
            return on_conflict(self._cluster.clock, attempt)
        except ApiError as error:
            is_denied = isinstance(error, Forbidden) and error.by_rbac
            if is_denied or isinstance(error, Unauthorized | ConversionFailed):
                raise
            raise Refused(error.text(self._shows_values)) from None

    def _write(self, obj: Object, repair: Repair) -> Repair:
        """While conversion fails, a patch erases managedFields that name another version, and answers 200.

        An empty apply is refused instead, and owns none of the defaults that it fills in, but it cannot set
        managedFields. So it goes first, wherever a patch could do either harm.
        """
        reply = obj
        if repair.entries and (not repair.changed or {*map(version_in, repair.entries)} != {self._version}):
            reply = self._apply_nothing(obj)
        elif repair.changed and self._live.schemas[self._version].apply_defaults(clone(obj)):
            with suppress(ConversionFailed):  # An entry names a version that nothing converts.
                reply = self._apply_nothing(obj)
        applied = reply
        if repair.changed or not repair.entries:
            reply = self._patch(reply, repair)
            if any(map(is_of_a_migration, entries_of(reply))) and not self._dry_run:
                reply = self._patch(reply, repair)
        if repair.entries and not entries_of(reply):
            raise Refused("it does not fit its schema's types, so any write drops its managedFields")
        first = reply if applied is obj else applied
        repair.has_new_generation = first["metadata"].get("generation") != obj["metadata"].get("generation")
        return repair

    def _apply_nothing(self, obj: Object) -> Object:
        # With the uid, it cannot create an object that has been deleted meanwhile.
        metadata = {key: obj["metadata"][key] for key in ("name", "uid", "resourceVersion")}
        nothing = {"apiVersion": obj["apiVersion"], "kind": obj["kind"], "metadata": metadata}
        return self._cluster.apply(self._path(obj), nothing, dryRun=self._dry_run)

    def _patch(self, obj: Object, repair: Repair) -> Object:
        metadata = {"resourceVersion": obj["metadata"]["resourceVersion"]}
        if repair.changed:
            no_owner = {"manager": MANAGER, "operation": "Update", "apiVersion": obj["apiVersion"]}
            metadata["managedFields"] = repair.entries or [
                no_owner | {"fieldsType": "FieldsV1", "fieldsV1": NO_FIELD}
            ]
        return self._cluster.merge(self._path(obj), {"metadata": metadata}, dryRun=self._dry_run)

    def _path(self, obj: Object) -> str:
        return urls.one_object(self._live, self._version, obj)


def _harm(harmed: Iterable[tuple[str, str]]) -> str:
    named = ", ".join(f"{manager} at {version}" for manager, version in sorted(harmed))
    return (
        f"its managedFields can only move all at once, and nothing translates those of {named}. "
        "Give --app, or have those managers write at the storage version, or stop serving theirs"
    )


class Observer(Protocol):
    """Follows long work. It does the waiting too, and so can end the work by raising."""

    def advance(self, done: int, total: int) -> None: ...
    def wait(self, seconds: float) -> None: ...


@dataclass
class Outcome:
    objects: int = 0
    repaired: int = 0
    regenerated: int = 0
    """Those whose `generation` changed."""
    deferred: int = 0
    """Those with an entry that was left for converters to translate."""
    findings: list[Finding] = field(default_factory=list)


class VersionsChanged(CrdbridgeError):
    pass


class ConversionFails(CrdbridgeError):
    def __init__(self, crd: str, cause: object) -> None:
        super().__init__(
            f"conversion fails, so the migration of {crd} has stopped and storedVersions is as it was. "
            f"Run `crdbridge doctor {crd}`, mend the webhook, and migrate again. The cause: {cause}"
        )
        self.cause = cause


class AllObjects:
    def __init__(
        self, cluster: Cluster, action: Rewrite, options: RewriteOptions, observer: Observer
    ) -> None:
        self._cluster, self._options, self._observer = cluster, options, observer
        self._action, self._live = action, action.proposal.live
        self._outcome = Outcome()
        self._dropped: Counter[tuple[str, str, str]] = Counter()

    def rewrite(self) -> Outcome:
        """Raises VersionsChanged, after which nothing is recorded."""
        outcome = self._outcome
        try:
            self._rewrite_each()
        except ConversionFailed as error:
            raise ConversionFails(self._live.name, error.text(self._options.shows_values)) from None
        outcome.findings += [self._unowned(*key, count) for key, count in sorted(self._dropped.items())]
        if not errors(outcome.findings) and not self._options.dry_run:
            on_conflict(self._cluster.clock, self._record)
        return outcome

    def _rewrite_each(self) -> None:
        live, options, outcome = self._live, self._options, self._outcome
        version = versions.for_reading(live)
        if version is None:
            raise CrdbridgeError(f"{live.name} serves no version, so its objects cannot be rewritten")
        pipeline = Pipeline(options.registry, live) if options.registry else None
        repairer = Repairer(live, version, pipeline, self._action.may_drop, self._action.moves_every_manager)
        rewriter = Rewriter(self._cluster, repairer, options)
        total = count_objects(self._cluster, live, version)
        with closing(several_at_once(rewriter, self._paced(urls.objects(live, version)))) as writes:
            for obj, write in writes:
                self._count(obj, write)
                outcome.objects += 1
                self._observer.advance(outcome.objects, max(total, outcome.objects))

    def _paced(self, path: str) -> Iterator[Object]:
        clock, due = self._cluster.clock, 0.0
        for index, obj in enumerate(self._cluster.items(path, _PAGE)):
            if index % _PAGE == 0:
                self._read_crd_again()
            now = clock.monotonic()
            self._observer.wait(max(0, due - now))
            due = max(due, now) + 1 / self._options.rate
            yield obj

    def _count(self, obj: Object, write: Future[Repair]) -> None:
        outcome = self._outcome
        try:
            repair = write.result()
        except Refused as error:
            fix = "mend that, and migrate again"
            failure = Finding.of(Id.REWRITE_FAILED, self._live.name, str(error), object=name_of(obj), fix=fix)
            outcome.findings.append(failure)
            return
        outcome.repaired += repair.changed
        outcome.deferred += repair.deferred
        outcome.regenerated += repair.has_new_generation
        self._dropped.update(repair.dropped)

    def _unowned(self, version: str, manager: str, path: str, count: int) -> Finding:
        return Finding.of(
            Id.OWNERSHIP_DROPPED,
            self._live.name,
            f"no converter says where this went, so {manager} loses it (objects: {count})",
            version=version,
            path=path,
            fix=f"--app with converters for {version} keeps ownership; afterwards, {manager} can apply again",
        )

    def _read_crd_again(self) -> None:
        before, self._live = self._live, read_crd(self._cluster, self._live.name)
        if versions.may_have_changed(before, self._live):
            raise VersionsChanged(f"{before.name} changed during the migration")

    def _record(self) -> None:
        """Trims storedVersions. The idle versions are cleaned too, unless an entry was left."""
        self._read_crd_again()
        live, path = self._live, urls.crds(self._live.name)
        metadata: Object = {"resourceVersion": live.revision}
        idle, recorded = versions.idle(live), records.listed(live, records.CLEANED)
        if live.stored_versions != [live.storage]:
            patch = {"metadata": metadata, "status": {"storedVersions": [live.storage]}}
            metadata = {"resourceVersion": Crd(self._cluster.merge(f"{path}/status", patch)).revision}
        if self._options.annotates and not self._outcome.deferred and recorded != idle:
            annotations = {records.CLEANED: ",".join(idle) or None}
            self._cluster.merge(path, {"metadata": metadata | {"annotations": annotations}})


Write = tuple[Object, Future[Repair]]


def several_at_once(rewriter: Rewriter, objects: Iterable[Object]) -> Generator[Write, None, None]:
    """Each object with its write, in order. The first goes alone, in case every write fails.

    However it ends, it waits for the writes under way.
    """
    under_way: deque[Write] = deque()
    with ThreadPoolExecutor(AT_ONCE, thread_name_prefix="rewrite") as pool:
        for index, obj in enumerate(objects):
            under_way.append((obj, pool.submit(rewriter.rewrite, obj)))
            while under_way and (index == 0 or len(under_way) == AT_ONCE or under_way[0][1].done()):
                yield under_way.popleft()
        yield from under_way
