"""Comparing one object's views today with those that a release would give. Nothing here calls a cluster."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass

from crdbridge.catalogue import Id
from crdbridge.safety.views.candidate import Candidate
from crdbridge.safety.views.value_changes import ValueChange, with_changes
from crdbridge.state import versions
from crdbridge.state.managed_fields import without_entries
from crdbridge_converters.carry.entry import INCOMPLETE, entries_in
from crdbridge_converters.errors import ConversionError
from crdbridge_converters.values import Object, Place, dig

Views = Mapping[str, Object]
"""One object by version. A version at which the running webhook cannot convert it is left out."""

_MOST_TRIED_ALONE = 50


@dataclass(frozen=True)
class Mismatch:
    id: Id
    version: str
    """The one that a client reads, or writes."""
    change: ValueChange | None = None
    changed_at: str | None = None
    """The version whose field the change names."""
    error: ConversionError | None = None


def mismatches(candidate: Candidate, views: Views) -> list[Mismatch]:
    base = candidate.old.storage if candidate.old.storage in views else next(iter(views), None)
    return list(_OneObject(candidate, views, base).mismatches()) if base else []


class _OneObject:
    """`base` is the version whose view stands for what is stored."""

    def __init__(self, candidate: Candidate, views: Views, base: str) -> None:
        self._candidate, self._base = candidate, base
        self._old, self._new = candidate.old, candidate.new
        self._today = {name: without_entries(view) for name, view in views.items()}
        self._stored = candidate.stored(views[base], base)
        self._coming: dict[str, Object] = {}
        """The release's views."""

    def mismatches(self) -> Iterator[Mismatch]:
        if _is_incomplete(self._today[self._base]):
            return
        accepted: dict[str, Object] = {}
        for version, today in self._today.items():
            try:
                self._coming[version] = self._whole_view(self._stored, version)
            except ConversionError as error:
                yield Mismatch(Id.OBJECT_UNCONVERTIBLE, version, error=error)
                continue
            changes = self._harmful(self._candidate.changes(today, self._coming[version]), version)
            yield from (_of_reading(version, change) for change in changes)
            # A change in reading is reported once, and not again as a change in writing.
            accepted[version] = with_changes(today, changes) if changes else today
        if self._base not in self._coming:
            return
        if self._new.storage != self._base:
            yield from self._after_migration()
        for version, view in accepted.items():
            if version != self._base and version in self._new.served and not _is_incomplete(view):
                yield from self._writing_back(version, view)

    def _whole_view(self, stored: Object, version: str) -> Object:
        view = self._candidate.view(stored, version)
        if _is_incomplete(view) and not _is_incomplete(self._today[version]):
            reason = f"{version} could no longer hold all of it, so it could not be written there"
            raise ConversionError.plain(reason)
        return view

    def _harmful(self, changes: list[ValueChange], version: str) -> list[ValueChange]:
        """A new field is no harm."""
        changes = [change for change in changes if not change.is_addition]
        if changes and version != self._base and self._may_be_stored_elsewhere():
            return self._with_a_trace(changes, self._today[version], version, self._base)
        return changes

    def _may_be_stored_elsewhere(self) -> bool:
        """Before a migration ends, the base view may itself be a conversion, which need not have kept all."""
        for version in versions.stored(self._old):
            if version != self._base and version in self._today:
                with suppress(ConversionError):
                    view = self._candidate.view(self._today[version], self._base)
                    if all(
                        change.is_addition
                        for change in self._candidate.changes(self._today[self._base], view)
                    ):
                        return True
        return self._base not in versions.stored(self._old)

    def _after_migration(self) -> Iterator[Mismatch]:
        """Failing to convert to a new storage version holds the CRD back, and not the replica."""
        with suppress(ConversionError):
            migrated = self._candidate.written(self._stored)
            for version, before in self._coming.items():
                if version in self._new.served:
                    changes = self._candidate.changes(before, self._candidate.view(migrated, version))
                    yield from (_of_reading(version, change) for change in changes if not change.is_addition)

    def _writing_back(self, version: str, view: Object) -> Iterator[Mismatch]:
        try:
            written = self._candidate.written(view)
            changes = self._harmful_in_writing(version, written)
            lost_elsewhere = list(self._lost_from_carry(version, written, changes))
        except ConversionError as error:
            yield Mismatch(Id.WRITE_CHANGES, version, error=error)
            return
        yield from (Mismatch(Id.WRITE_CHANGES, version, change, self._base) for change in changes)
        yield from lost_elsewhere

    def _changes_in_store(self, written: Object) -> list[ValueChange]:
        after = self._candidate.with_defaults(self._candidate.view(written, self._base), self._base)
        return self._candidate.changes(self._coming[self._base], after)

    def _harmful_in_writing(self, version: str, written: Object) -> list[ValueChange]:
        candidate, base = self._candidate, self._base
        if not (changes := self._changes_in_store(written)):
            return []
        others = [change for change in changes if not change.is_addition]
        if self._reads_the_same(written, version):
            # A value may return in another field or spelling. Only carry can tell the two apart.
            traced = [each for each in others if candidate.carries(self._today[version], base, each.place)]
        else:
            traced = self._with_a_trace(others, self._stored, base, version)
        traced += [
            each for each in others if each not in traced and self._is_carried_on_the_way(each, version)
        ]
        inexact = [
            change for change in changes if change not in traced and candidate.is_inexact(base, change)
        ]
        if inexact:
            # The release may leave a field out of carry on purpose, and then its own views do the same.
            with suppress(ConversionError):
                on_purpose = self._changes_in_store(candidate.written(self._coming[version]))
                inexact = [
                    change
                    for change in inexact
                    if change not in on_purpose or self._should_be_restored(change, base, version)
                ]
        return [*traced, *inexact]

    def _should_be_restored(self, change: ValueChange, at: str, written_at: str) -> bool:
        """The release's own view carries the value, so it is not left out of carry on purpose."""
        candidate = self._candidate
        return candidate.is_inexact(at, change) and candidate.carries(
            self._coming[written_at], at, change.place
        )

    def _is_carried_on_the_way(self, change: ValueChange, version: str) -> bool:
        """A view carries a value for the last version that could hold it, which need not be the base."""
        candidate, today = self._candidate, self._today[version]
        on_the_way = {entry.version for entry in entries_in(today)} - {version, self._base}
        for other in on_the_way & self._coming.keys():
            with suppress(ConversionError):
                changed = candidate.view(with_changes(self._stored, [change]), other)
                shown = candidate.changes(self._coming[other], changed)
                if any(candidate.carries(today, other, each.place) for each in shown):
                    return True
        return False

    def _reads_the_same(self, written: Object, version: str) -> bool:
        try:
            changes = self._candidate.changes(self._coming[version], self._candidate.view(written, version))
        except ConversionError:
            return False
        return all(change.is_addition for change in changes)

    def _lost_from_carry(
        self, version: str, written: Object, in_store: list[ValueChange]
    ) -> Iterator[Mismatch]:
        """What the stored object or the written view carries for a third version shows in its view."""
        entries = (*entries_in(self._stored), *entries_in(self._today[version]))
        carried_for = {entry.version for entry in entries} - {version, self._base}
        for other in sorted(carried_for & self._coming.keys()):
            changes = self._candidate.changes(self._coming[other], self._candidate.view(written, other))
            changes = [change for change in changes if not change.is_addition and change not in in_store]
            if changes:
                made_up = self._made_up_by_the_release(other)
                changes = [change for change in changes if not (change.is_loss and change.place in made_up)]
            traced = self._with_a_trace(changes, self._coming[other], other, version)
            for change in changes:
                if change in traced or self._should_be_restored(change, other, version):
                    yield Mismatch(Id.WRITE_CHANGES, version, change, other)

    def _made_up_by_the_release(self, version: str) -> set[Place]:
        """Where only the release's view has a value, as from a `fill`. Nobody wrote it, so none is lost."""
        return {
            change.place
            for change in self._candidate.changes(self._today[version], self._coming[version])
            if change.is_addition and not self._candidate.carries(self._stored, version, change.place)
        }

    def _with_a_trace(
        self, changes: list[ValueChange], obj: Object, at: str, seen_at: str
    ) -> list[ValueChange]:
        """Of changes to `obj`, those that today's view at `seen_at` has a trace of.

        The rest are lost on the way through that version today as well, as under `carry=False`.
        """

        def shows(some: list[ValueChange]) -> bool:
            try:
                before, after = (
                    self._candidate.view(each, seen_at) for each in (obj, with_changes(obj, some))
                )
            except ConversionError:
                return True
            return bool(self._candidate.changes(before, after))

        carried = [
            change for change in changes if self._candidate.carries(self._today[seen_at], at, change.place)
        ]
        rest = [change for change in changes if change not in carried]
        if not rest or not shows(rest):
            return carried
        if len(rest) == 1 or len(rest) > _MOST_TRIED_ALONE:
            return changes
        return carried + ([change for change in rest if shows([change])] or rest)


def _of_reading(version: str, change: ValueChange) -> Mismatch:
    return Mismatch(Id.VALUE_DISAPPEARS if change.is_loss else Id.VALUE_CHANGES, version, change, version)


def _is_incomplete(view: Object) -> bool:
    return dig(view, "metadata", "labels", INCOMPLETE) is not None
