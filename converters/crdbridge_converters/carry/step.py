"""One step with carry: restore what was carried for its target, and carry what the target cannot hold."""

from contextlib import suppress
from dataclasses import dataclass

from crdbridge_converters.carry.annotations import Carried
from crdbridge_converters.carry.automatic_fields import AutomaticFields
from crdbridge_converters.carry.detours import Detours
from crdbridge_converters.carry.emptied import reopen_emptied
from crdbridge_converters.carry.entry import Entry
from crdbridge_converters.carry.inheritance import run_inheriting
from crdbridge_converters.carry.item_contents import ItemContents
from crdbridge_converters.carry.locating import Locator
from crdbridge_converters.carry.losses import Losses
from crdbridge_converters.carry.restoring import has_to_wait, restorable, restore
from crdbridge_converters.carry.simple_carry import SimpleCarry, Values, has_room, put_in, take_out
from crdbridge_converters.carry.trials import TooManyConflicts
from crdbridge_converters.direction import Direction
from crdbridge_converters.errors import ConversionError
from crdbridge_converters.values import Object, clone, decode, encode, encode_sorted


@dataclass(frozen=True)
class CarrySetup:
    """What carry knows of a resource before any object arrives."""

    kind: str
    """As `Widget.example.com`."""
    storage: str
    live: bool
    simple: dict[Direction, SimpleCarry]
    automatic: AutomaticFields
    detours: Detours


class Stepper:
    """Takes one object through steps. `notes` gets "ignored" for each carried value that is not restored."""

    def __init__(self, setup: CarrySetup, carried: Carried, notes: list[str]) -> None:
        self._setup, self._notes = setup, notes
        self.carried = carried
        self.error: ConversionError | None = None
        """Why the object is not carried whole. The conversion goes on, since a read must not fail."""

    def fork(self) -> "Stepper":
        """One that can be thrown away, with all that it did."""
        return Stepper(self._setup, self.carried.copy(), [])

    def convert(self, direction: Direction, obj: Object) -> Object:
        """The argument is used up."""
        if not direction.inherits:
            return self._convert(direction, obj)
        outdated = any(entry.version == direction.target for entry in self.carried.entries())
        return run_inheriting(
            direction, obj, lambda each: self._convert(direction, each), self._notes, outdated=outdated
        )

    def carry_by_round_trip(self, direction: Direction, incoming: bytes, converted: Object) -> None:
        """Converting back shows what is lost."""
        outgoing = encode(converted)
        try:
            returned = direction.back.run(decode(outgoing))
        except ConversionError as error:
            self.fail(direction, error.on_the_way_back())
            return
        if encode_sorted(returned) == incoming:
            return
        contents = self._contents(direction.back, outgoing)
        losses = Losses(direction, converted, contents, skip_defaults=self._gets_defaults(direction))
        for entry in losses.between(incoming, returned):
            if restorable(direction.back, entry):
                self.carried.add(entry)
            elif entry.value is not None and direction.schemas.declare(direction.source, entry.field):
                source, target = direction.source, direction.target
                reason = f"{target} cannot hold this value, and it breaks the schema of {source}"
                self.fail(
                    direction, ConversionError.plain(f"{reason}, so it cannot be carried").at(*entry.field)
                )

    def fail(self, direction: Direction, error: ConversionError) -> None:
        direction.place(error)
        self.error = self.error or error

    def _convert(self, direction: Direction, obj: Object) -> Object:
        if not self.carried:
            return self._convert_with(direction, obj, [])
        # The object is at the source version, so what is carried for that is stale, unless it had to wait.
        at_source = self.carried.take(direction.source)
        self._notes += ["ignored"] * len(at_source)
        converted = self._convert_with(direction, obj, self.carried.take(direction.target))
        waiting = [
            entry
            for entry in at_source
            if self.carried.came_in_table(entry) or has_to_wait(direction.back, entry)
        ]
        if waiting:
            self._keep_waiting(direction.back, converted, waiting)
        return converted

    def _convert_with(self, direction: Direction, obj: Object, entries: list[Entry]) -> Object:
        """`leaving` and `returning` are SimpleCarry's values, or None where the general way is needed."""
        incoming = encode_sorted(obj)
        if entries and b"null" in incoming:
            reopen_emptied(direction, obj, entries)
            incoming = encode_sorted(obj)
        leaving = self._setup.simple[direction].values_in(obj)
        returning = None
        if entries and leaving == []:
            returning = self._setup.simple[direction.back].values_of(entries, obj)
        converted, proven = direction.attempt(obj)
        if returning and has_room(converted, returning):
            put_in(converted, returning)
            if proven or comes_back(direction, converted, [], incoming):
                return converted
            take_out(converted, returning)
        if entries:
            try:
                restored = restore(
                    direction, incoming, converted, self._contents(direction, incoming), entries
                )
            except TooManyConflicts:
                self.fail(direction, ConversionError.plain("too many carried values conflict with its edits"))
                return converted
            self._notes += ["ignored"] * (len(entries) - restored.entries_used)
            for entry in restored.waiting:
                self.carried.add(entry)
            converted, proven = restored.obj, False
            if restored.exact:
                return converted
        if leaving and not has_room(converted, leaving):
            leaving = None
        if leaving is not None and (proven or comes_back(direction, converted, leaving, incoming)):
            self._keep_simple(direction, leaving)
        else:
            self.carry_by_round_trip(direction, incoming, converted)
        return converted

    def _keep_waiting(self, back: Direction, converted: Object, waiting: list[Entry]) -> None:
        """Each stays for as long as its parent does, and until a value of its own takes its place."""
        outgoing = encode(converted)
        with suppress(ConversionError):  # Then the step has failed already.
            locator = Locator(back, back.run(decode(outgoing)), self._contents(back, outgoing))
            for entry in waiting:
                if locator.locate(entry):
                    self.carried.add_unless_replaced(entry)

    def _keep_simple(self, direction: Direction, values: Values) -> None:
        for field, value in values:
            if not (self._gets_defaults(direction) and field.schema.is_default(value)):
                self.carried.add(field.entry(value), field.key)

    def _gets_defaults(self, direction: Direction) -> bool:
        """The apiserver puts the storage version's defaults back by itself."""
        return self._setup.live and direction.source == self._setup.storage

    def _contents(self, direction: Direction, source: bytes) -> ItemContents:
        return ItemContents(direction, source, self._setup.automatic)


def comes_back(direction: Direction, converted: Object, removed: Values, incoming: bytes) -> bool:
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
