"""Converting one object along a route, with carry."""

from typing import Any

from crdbridge_converters.carry.entry import INCOMPLETE, PREFIX, Entry, is_from_later_release, read
from crdbridge_converters.carry.items import Settled
from crdbridge_converters.carry.losses import Losses
from crdbridge_converters.carry.restoring import Restorer, TooTangled, restorable
from crdbridge_converters.carry.simple_carry import SimpleCarry, Values, has_room, put_in, take_out
from crdbridge_converters.direction import Direction
from crdbridge_converters.errors import ConversionError
from crdbridge_converters.schema.paths import render, select
from crdbridge_converters.values import Object, clone, decode, encode, encode_sorted, show

ANNOTATIONS_LIMIT = 256 * 1024


class Conversion:
    """`notes` gets "ignored" for each annotation that is dropped, and "incomplete" for a labelled object."""

    def __init__(
        self,
        route: list[Direction],
        spares: dict[Direction, SimpleCarry],
        storage: str,
        live: bool,
        notes: list[str],
    ) -> None:
        self._spares = spares
        self._route, self._storage, self._live, self._notes = route, storage, live, notes
        self._held: dict[str, tuple[Entry | None, str]] = {}
        self._trouble: ConversionError | None = None

    def run(self, obj: Object) -> Object:
        self._unload(obj["metadata"])
        for leg in self._route:
            obj = self._cross(leg, obj)
        if self._held or self._trouble:
            self._load(obj["metadata"])
        return obj

    def _unload(self, metadata: Object) -> None:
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
                self._held[key] = (entry, text)
            else:
                self._notes.append("ignored")

    def _claim(self, version: str) -> list[Entry]:
        keys = sorted(key for key, (entry, _) in self._held.items() if entry and entry.version == version)
        return [entry for key in keys if (entry := self._held.pop(key)[0])]

    def _cross(self, leg: Direction, obj: Object) -> Object:
        incoming = encode_sorted(obj)
        leaving = self._spares[leg].values_in(obj)
        entries: list[Entry] = []
        if self._held:
            # The object is at the source version, so what is carried for that version is stale.
            self._notes += ["ignored"] * len(self._claim(leg.source))
            entries = self._claim(leg.target)
        returning = self._spares[leg.back].values_of(entries, obj) if entries and leaving == [] else None
        converted, proven = leg.attempt(obj)
        if returning and has_room(converted, returning):
            put_in(converted, returning)
            if proven or _returns(leg, converted, [], incoming):
                return converted
            take_out(converted, returning)
        if entries:
            restorer, proven = Restorer(leg, incoming, converted), False
            try:
                converted, restored = restorer.restore(entries)
            except TooTangled:
                self._fail(leg, ConversionError("too many carried values conflict with its edits"))
                return converted
            self._notes += ["ignored"] * (len(entries) - restored)
            if restorer.exact:
                return converted
        if leaving and not has_room(converted, leaving):
            leaving = None
        if leaving is not None and (proven or _returns(leg, converted, leaving, incoming)):
            self._keep_spares(leg, leaving)
        else:
            self._go_back(leg, incoming, converted)
        return converted

    def _go_back(self, leg: Direction, incoming: bytes, converted: Object) -> None:
        """Converting back shows what is lost."""
        outgoing = encode(converted)
        try:
            returned = leg.back.run(decode(outgoing))
        except ConversionError as error:
            error.reason = f"the result would not convert back: {error.reason}"
            self._fail(leg, error)
            return
        if encode_sorted(returned) != incoming:
            self._keep_losses(leg, decode(incoming), returned, converted, Settled(leg.back, outgoing))

    def _keep_spares(self, leg: Direction, values: Values) -> None:
        for spare, value in values:
            if not (self._gets_defaults(leg) and spare.schema.is_default(value)):
                entry = spare.entry(value)
                self._held[spare.key] = (entry, entry.text())

    def _gets_defaults(self, leg: Direction) -> bool:
        """The apiserver puts the storage version's defaults back by itself."""
        return self._live and leg.source == self._storage

    def _keep_losses(
        self, leg: Direction, original: Object, returned: Object, converted: Object, settled: Settled
    ) -> None:
        for path in leg.uncarried:
            for holder in select(original, path[:-1]) + select(returned, path[:-1]):
                if type(holder) is dict:
                    holder.pop(path[-1], None)
        losses = Losses(leg, converted, settled, skip_defaults=self._gets_defaults(leg))
        for entry in losses.between(original, returned):
            if restorable(leg.back, entry):
                self._held[entry.key] = (entry, entry.text())
            elif entry.value is not None and leg.source_schema.at(entry.field):
                reason = f"{leg.target} cannot hold this value, and it breaks the schema of {leg.source}"
                self._fail(leg, ConversionError(f"{reason}, so it cannot be carried", render(entry.field)))

    def _fail(self, leg: Direction, error: ConversionError) -> None:
        error.step = leg.name
        self._trouble = self._trouble or error

    def _load(self, metadata: Object) -> None:
        carried = {key: self._held[key][1] for key in sorted(self._held)}
        annotations = (metadata.get("annotations") or {}) | carried
        size = len("".join([*annotations, *annotations.values()]).encode())
        if size > ANNOTATIONS_LIMIT:
            last = self._route[-1]
            reason = (
                f"what {last.target} cannot hold needs {size} bytes of annotations, and the limit is 256 KiB"
            )
            self._fail(last, ConversionError(reason))
        if self._trouble is None:
            metadata["annotations"] = annotations
        elif self._route[-1].target == self._storage:
            raise self._trouble
        else:
            self._notes.append("incomplete")
            metadata["labels"] = (metadata.get("labels") or {}) | {INCOMPLETE: self._route[0].source}


def _returns(leg: Direction, converted: Object, spared: Values, incoming: bytes) -> bool:
    """Does the way back give the incoming object, but for these values?"""
    returned = leg.back.hasty(clone(converted))
    if returned is None or not has_room(returned, spared):
        return False
    put_in(returned, spared)
    try:
        return encode_sorted(returned) == incoming
    except (TypeError, ValueError, RecursionError, OverflowError):
        return False
    finally:
        take_out(returned, spared)


def _take(metadata: Object, part: str, prefix: str) -> list[tuple[str, Any]]:
    entries = metadata.get(part)
    if type(entries) is not dict or prefix not in "".join(entries):
        return []
    taken = [(key, entries.pop(key)) for key in [key for key in entries if key.startswith(prefix)]]
    if taken and not entries:
        del metadata[part]
    return taken
