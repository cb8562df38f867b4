"""Converting one object along a route, with carry."""

from functools import partial
from typing import Any

from crdbridge_converters.carry.emptied import reopen_emptied
from crdbridge_converters.carry.entry import INCOMPLETE, PREFIX, Entry, is_from_later_release, read
from crdbridge_converters.carry.inheritance import run_inheriting
from crdbridge_converters.carry.items import DefaultedLists
from crdbridge_converters.carry.losses import Losses
from crdbridge_converters.carry.restoring import Restorer, TooManyConflicts, restorable
from crdbridge_converters.carry.simple_carry import SimpleCarry, Values, has_room, put_in, take_out
from crdbridge_converters.direction import Direction
from crdbridge_converters.errors import ConversionError
from crdbridge_converters.metadata import ANNOTATIONS_LIMIT, size_of
from crdbridge_converters.schema.paths import render
from crdbridge_converters.values import Object, clone, decode, encode, encode_sorted, show


class Conversion:
    """`notes` gets "ignored" for each annotation that is dropped, and "incomplete" for a labelled object."""

    def __init__(
        self,
        route: list[Direction],
        simple_carry: dict[Direction, SimpleCarry],
        storage: str,
        live: bool,
        notes: list[str],
    ) -> None:
        self._simple_carry = simple_carry
        self._route, self._storage, self._live, self._notes = route, storage, live, notes
        self._carried: dict[str, tuple[Entry | None, str]] = {}
        self._error: ConversionError | None = None

    def run(self, obj: Object) -> Object:
        self._read_annotations(obj["metadata"])
        for direction in self._route:
            if direction.inherits:
                obj = self._convert_inheriting(direction, obj)
            else:
                obj = self._convert_step(direction, obj)
        if self._carried or self._error:
            self._write_annotations(obj["metadata"])
        return obj

    def _read_annotations(self, metadata: Object) -> None:
        """Converters never see carry's annotations."""
        source = self._route[0].source
        for _, version in _take(metadata, "labels", INCOMPLETE):
            # No conversion puts the label on a stored object, and honouring it there would fail every list.
            if source not in (self._storage, version):
                raise ConversionError(
                    f"{source} could not hold all of this object, so it has the label {INCOMPLETE}. "
                    f"Read and write it at {show(version)}"
                )
            self._notes.append("ignored")
        for key, text in _take(metadata, "annotations", PREFIX):
            entry = read(key, text)
            if entry or is_from_later_release(text):
                self._carried[key] = (entry, text)
            else:
                self._notes.append("ignored")

    def _take_entries(self, version: str) -> list[Entry]:
        keys = sorted(key for key, (entry, _) in self._carried.items() if entry and entry.version == version)
        return [entry for key in keys if (entry := self._carried.pop(key)[0])]

    def _convert_inheriting(self, direction: Direction, obj: Object) -> Object:
        outdated = any(entry and entry.version == direction.target for entry, _ in self._carried.values())
        step = partial(self._convert_step, direction)
        return run_inheriting(direction, obj, step, self._notes, outdated=outdated)

    def _convert_step(self, direction: Direction, obj: Object) -> Object:
        """Restore what was carried for the target, and carry what the target cannot hold.

        `leaving` and `returning` are SimpleCarry's values, or None where the general way is needed.
        """
        incoming = encode_sorted(obj)
        entries: list[Entry] = []
        if self._carried:
            # The object is at the source version, so what is carried for that version is stale.
            self._notes += ["ignored"] * len(self._take_entries(direction.source))
            entries = self._take_entries(direction.target)
            if entries and b"null" in incoming:
                reopen_emptied(direction, obj, entries)
                incoming = encode_sorted(obj)
        leaving = self._simple_carry[direction].values_in(obj)
        returning = None
        if entries and leaving == []:
            returning = self._simple_carry[direction.back].values_of(entries, obj)
        converted, proven = direction.attempt(obj)
        if returning and has_room(converted, returning):
            put_in(converted, returning)
            if proven or _returns(direction, converted, [], incoming):
                return converted
            take_out(converted, returning)
        if entries:
            restorer, proven = Restorer(direction, incoming, converted), False
            try:
                converted, restored = restorer.restore(entries)
            except TooManyConflicts:
                self._fail(direction, ConversionError("too many carried values conflict with its edits"))
                return converted
            self._notes += ["ignored"] * (len(entries) - restored)
            if restorer.exact:
                return converted
        if leaving and not has_room(converted, leaving):
            leaving = None
        if leaving is not None and (proven or _returns(direction, converted, leaving, incoming)):
            self._keep_simple(direction, leaving)
        else:
            self._carry_by_round_trip(direction, incoming, converted)
        return converted

    def _carry_by_round_trip(self, direction: Direction, incoming: bytes, converted: Object) -> None:
        """Converting back shows what is lost."""
        outgoing = encode(converted)
        try:
            returned = direction.back.run(decode(outgoing))
        except ConversionError as error:
            self._fail(direction, error.on_the_way_back())
            return
        if encode_sorted(returned) != incoming:
            self._keep_losses(
                direction, incoming, returned, converted, DefaultedLists(direction.back, outgoing)
            )

    def _keep_simple(self, direction: Direction, values: Values) -> None:
        for field, value in values:
            if not (self._gets_defaults(direction) and field.schema.is_default(value)):
                entry = field.entry(value)
                self._carried[field.key] = (entry, entry.text())

    def _gets_defaults(self, direction: Direction) -> bool:
        """The apiserver puts the storage version's defaults back by itself."""
        return self._live and direction.source == self._storage

    def _keep_losses(
        self,
        direction: Direction,
        incoming: bytes,
        returned: Object,
        converted: Object,
        defaulted: DefaultedLists,
    ) -> None:
        losses = Losses(direction, converted, defaulted, skip_defaults=self._gets_defaults(direction))
        for entry in losses.between(incoming, returned):
            if restorable(direction.back, entry):
                self._carried[entry.key] = (entry, entry.text())
            elif entry.value is not None and direction.schemas.declare(direction.source, entry.field):
                source, target = direction.source, direction.target
                reason = f"{target} cannot hold this value, and it breaks the schema of {source}"
                self._fail(
                    direction, ConversionError(f"{reason}, so it cannot be carried", render(entry.field))
                )

    def _fail(self, direction: Direction, error: ConversionError) -> None:
        error.versions = (direction.source, direction.target)
        self._error = self._error or error

    def _write_annotations(self, metadata: Object) -> None:
        carried = {key: self._carried[key][1] for key in sorted(self._carried)}
        annotations = (metadata.get("annotations") or {}) | carried
        size = size_of(annotations)
        if size > ANNOTATIONS_LIMIT:
            last = self._route[-1]
            reason = (
                f"what {last.target} cannot hold needs {size} bytes of annotations, and the limit is 256 KiB"
            )
            self._fail(last, ConversionError(reason))
        if self._error is None:
            metadata["annotations"] = annotations
        elif self._route[-1].target == self._storage:
            raise self._error
        else:
            self._notes.append("incomplete")
            metadata["labels"] = (metadata.get("labels") or {}) | {INCOMPLETE: self._route[0].source}


def _returns(direction: Direction, converted: Object, removed: Values, incoming: bytes) -> bool:
    """Does the way back give the incoming object, but for these values?"""
    returned = direction.back.run_unchecked(clone(converted))
    if returned is None or not has_room(returned, removed):
        return False
    put_in(returned, removed)
    try:
        return encode_sorted(returned) == incoming
    except (TypeError, ValueError, RecursionError, OverflowError):
        return False
    finally:
        take_out(returned, removed)


def _take(metadata: Object, part: str, prefix: str) -> list[tuple[str, Any]]:
    entries = metadata.get(part)
    if type(entries) is not dict or prefix not in "".join(entries):
        return []
    taken = [(key, entries.pop(key)) for key in [key for key in entries if key.startswith(prefix)]]
    if taken and not entries:
        del metadata[part]
    return taken
