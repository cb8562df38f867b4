"""Converting one object along a route, with carry.

Each step restores what was carried for its target, and carries what the target cannot hold.
"""

from contextlib import suppress
from dataclasses import dataclass

from crdbridge_converters.carry.annotations import HAS_CHECKSUMS, Carried, take_prefixed
from crdbridge_converters.carry.detours import Detours, Route, combined
from crdbridge_converters.carry.entry import INCOMPLETE, Entry
from crdbridge_converters.carry.inheritance import run_inheriting
from crdbridge_converters.carry.items import AmbiguousItems, AutomaticFields, ItemContents
from crdbridge_converters.carry.losses import Losses
from crdbridge_converters.carry.managers import Managers
from crdbridge_converters.carry.outlines import FORMAT as OUTLINES_FORMAT
from crdbridge_converters.carry.outlines import Outlines
from crdbridge_converters.carry.placing import Locator
from crdbridge_converters.carry.restoring import TooManyConflicts, has_to_wait, restorable, restore
from crdbridge_converters.carry.short_cuts import SimpleCarry, Values, has_room, put_in, take_out
from crdbridge_converters.direction import Direction
from crdbridge_converters.errors import ConversionError
from crdbridge_converters.metadata import ANNOTATIONS_LIMIT, size_of
from crdbridge_converters.schema.paths import generic, walk
from crdbridge_converters.values import Object, clone, decode, dig, encode, encode_sorted, same, show

_NO_TABLE = (
    "carried values have lost their compact annotation. "
    "If this apply removes some of them, remove them with a patch or an update first"
)
_AMBIGUOUS = (
    "cannot tell which items of this list were edited, added or removed, and they differ in what they carry "
    "for {}. Write the list at that version, or say what identifies its items with a `key` rule"
)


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


class Conversion:
    """`notes` gets "ignored" for each carried value that is not restored, and "incomplete" for a label."""

    def __init__(
        self,
        route: Route,
        setup: CarrySetup,
        newest_format: int,
        notes: list[str],
        managers: Managers | None = None,
    ) -> None:
        self._route, self._setup, self._notes = route, setup, notes
        self._stepper = Stepper(
            setup, Carried(setup.kind, newest_format, managers), Outlines(setup.kind), notes
        )
        self._may_outline = newest_format >= OUTLINES_FORMAT

    def run(self, obj: Object) -> Object:
        stepper = self._stepper
        self._take_carried(obj["metadata"])
        if stepper.carried:
            stepper.carried.drop_given_up(obj.get("status"))
        if stepper.carried and (off_route := self._versions_off_route()):
            obj = self._run_with_detours(obj, off_route)
        else:
            for direction in self._route:
                obj = stepper.convert(direction, obj)
        if stepper.carried.lacks_table:
            stepper.fail(self._route[-1], ConversionError.plain(_NO_TABLE))
            if self._setup.live:
                # An undeclared field fails an apply, which would ignore the label. A read prunes it.
                obj[_NO_TABLE] = True
        if stepper.carried or stepper.error:
            self._put_carried(obj["metadata"])
        return obj

    def passed_outlines_on(self) -> bool:
        """Then their lists may have been edited, and nothing has looked."""
        outlines = self._stepper.outlines
        return bool(outlines) and not outlines.versions().isdisjoint(self._versions_off_route())

    def expect_unambiguous(self, obj: Object) -> None:
        """The argument is used up. Any other failure is for the conversion that a client asks for."""
        with suppress(ConversionError):
            self.run(obj)
        if isinstance(self._stepper.error, AmbiguousItems):
            raise self._stepper.error

    def _take_carried(self, metadata: Object) -> None:
        """Converters never see carry's annotations."""
        source = self._route[0].source
        for _, version in take_prefixed(metadata, "labels", INCOMPLETE):
            # No conversion puts the label on a stored object, and honouring it there would fail every list.
            if source not in (self._setup.storage, version):
                reason = (
                    f"{source} could not hold all of this object, so it has the label {INCOMPLETE}. "
                    "Read and write it at"
                )
                is_version = str(version) in self._route[0].schemas.first
                public = f"{reason} {show(version) if is_version else 'the version that the label names'}"
                raise ConversionError(f"{reason} {show(version)}", public=public)
            self._notes.append("ignored")
        # An object that has outlines keeps them beside a replica that only passes them on.
        self._may_outline |= self._stepper.outlines.take_from(metadata)
        if dropped := self._stepper.carried.take_from(metadata):
            self._notes += ["ignored"] * dropped

    def _put_carried(self, metadata: Object) -> None:
        stepper, last = self._stepper, self._route[-1]
        annotations = self._with_carried(metadata.get("annotations") or {})
        if (size := size_of(annotations)) > ANNOTATIONS_LIMIT:
            reason = (
                f"what {last.target} cannot hold needs {size} bytes of annotations, and the limit is 256 KiB"
            )
            stepper.fail(last, ConversionError.plain(reason))
        if stepper.error is None:
            metadata["annotations"] = annotations
        elif last.target == self._setup.storage:
            raise stepper.error
        else:
            self._notes.append("incomplete")
            metadata["labels"] = (metadata.get("labels") or {}) | {INCOMPLETE: self._route[0].source}
            own = metadata.get("annotations") or {}
            if markers := stepper.carried.markers_beside(own):
                metadata["annotations"] = own | markers

    def _with_carried(self, annotations: dict[str, str]) -> dict[str, str]:
        """Outlines give way to values, and to markers: if an object has them all, so must each part of it."""
        carried, unmarked = self._stepper.carried, None
        has_outlines = self._may_outline and self._stepper.outlines
        for outlines in self._stepper.outlines.choices(carried.entries) if has_outlines else ():
            if size_of(result := carried.added_to(annotations | outlines)) <= ANNOTATIONS_LIMIT:
                # Only an apply needs markers, and only a cluster has applies.
                if HAS_CHECKSUMS not in result or not self._setup.live:
                    return result
                unmarked = unmarked or result
        return unmarked or carried.added_to(annotations)

    def _versions_off_route(self) -> set[str]:
        versions = {entry.version for entry in self._stepper.carried.entries()}
        for direction in self._route:
            versions -= {direction.source, direction.target}
        return versions

    def _run_with_detours(self, obj: Object, off_route: set[str]) -> Object:
        stepper, detours = self._stepper, self._setup.detours
        for direction in self._route:
            if detour := detours.around(direction, off_route):
                obj = self._step_and_detour(direction, detour, obj)
                off_route -= {each.target for each in detour}
            else:
                obj = stepper.convert(direction, obj)
        entries = [entry for entry in stepper.carried.entries() if entry.version in off_route]
        beyond = detours.beyond(self._route[-1].target, entries)
        if beyond and (taken := self._try_route(beyond, obj)):
            obj = stepper.adopt(*taken)
        return obj

    def _step_and_detour(self, direction: Direction, detour: Route, obj: Object) -> Object:
        stepper, incoming = self._stepper, encode_sorted(obj)
        taken = self._try_route(detour, obj)
        plain_direct, plain_around = _without_carry([direction], obj), _without_carry(detour, obj)
        direct = stepper.convert(direction, obj)
        if taken is None or plain_direct is None or plain_around is None:
            return direct
        around = stepper.adopt(*taken)
        result: Object = combined(direct, plain_direct, around, plain_around)
        if not (same(result, around) and same(plain_direct, plain_around)):
            # The step does something that the detour does not, so it also loses other things.
            stepper.carried.take(direction.source)
            stepper.outlines.take(direction.source)
            stepper.carry_by_round_trip(direction, incoming, result)
        return result

    def _try_route(self, route: Route, obj: Object) -> tuple["Stepper", Object] | None:
        """None if it fails. A version that the client did not ask for must not fail its request."""
        fork, obj = self._stepper.fork(), clone(obj)
        try:
            for direction in route:
                obj = fork.convert(direction, obj)
        except ConversionError:
            return None
        return None if fork.error else (fork, obj)


def _without_carry(route: Route, obj: Object) -> Object | None:
    obj = clone(obj)
    try:
        for direction in route:
            obj = direction.run(obj)
    except ConversionError:
        return None
    return obj


class Stepper:
    """Takes one object through steps. `notes` gets "ignored" for each carried value that is not restored."""

    def __init__(self, setup: CarrySetup, carried: Carried, outlines: Outlines, notes: list[str]) -> None:
        self._setup, self._notes = setup, notes
        self.carried, self.outlines = carried, outlines
        self.error: ConversionError | None = None
        """Why the object is not carried whole. The conversion goes on, since a read must not fail."""

    def fork(self) -> "Stepper":
        """One that can be thrown away, with all that it did."""
        return Stepper(self._setup, self.carried.copy(), self.outlines.copy(), [])

    def adopt(self, fork: "Stepper", obj: Object) -> Object:
        """Go on with the fork's result."""
        self.carried, self.outlines = fork.carried, fork.outlines
        return obj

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
        losses = Losses(direction, converted, contents, self.outlines, self._gets_defaults(direction))
        for entry in losses.between(incoming, returned):
            if restorable(direction.back, entry):
                self.carried.add(entry)
            elif entry.value is not None and direction.schemas.declare(direction.source, entry.field):
                source, target = direction.source, direction.target
                reason = f"{target} cannot hold this value, and it breaks the schema of {source}"
                unfit = ConversionError.plain(f"{reason}, so it cannot be carried")
                self.fail(direction, unfit.at(*entry.field))

    def fail(self, direction: Direction, error: ConversionError) -> None:
        direction.place(error)
        self.error = self.error or error

    def _convert(self, direction: Direction, obj: Object) -> Object:
        outlines = self.outlines.take(direction.source)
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
            self._keep_waiting(direction.back, converted, waiting, outlines)
        return converted

    def _convert_with(self, direction: Direction, obj: Object, entries: list[Entry]) -> Object:
        """`leaving` and `returning` are SimpleCarry's values, or None where the general way is needed."""
        incoming = encode_sorted(obj)
        if entries and b"null" in incoming:
            _reopen_emptied(direction, obj, entries)
            incoming = encode_sorted(obj)
        leaving = self._setup.simple[direction].values_in(obj)
        returning = None
        if entries and leaving == []:
            returning = self._setup.simple[direction.back].values_of(entries, obj)
        converted, proven = direction.attempt(obj, incoming)
        if returning and has_room(converted, returning):
            put_in(converted, returning)
            if proven or _comes_back(direction, converted, [], incoming):
                return converted
            take_out(converted, returning)
        if entries:
            locator = Locator(
                direction, converted, self._contents(direction, incoming), self.outlines, entries
            )
            try:
                restored = restore(direction, incoming, converted, locator, entries)
            except TooManyConflicts:
                self.fail(direction, ConversionError.plain("too many carried values conflict with its edits"))
                return converted
            self._fail_if_ambiguous(direction, locator)
            self._notes += ["ignored"] * (len(entries) - restored.entries_used)
            for entry in restored.waiting:
                self.carried.add(entry)
            converted, proven = restored.obj, False
            if restored.exact:
                return converted
        if leaving and not has_room(converted, leaving):
            leaving = None
        if leaving is not None and (proven or _comes_back(direction, converted, leaving, incoming)):
            self._keep_simple(direction, leaving)
        else:
            self.carry_by_round_trip(direction, incoming, converted)
        return converted

    def _keep_waiting(
        self, back: Direction, converted: Object, waiting: list[Entry], outlines: Outlines
    ) -> None:
        """Each stays for as long as its parent does, and until a value of its own takes its place."""
        outgoing = encode(converted)
        with suppress(ConversionError):  # Then the step has failed already.
            locator = Locator(
                back, back.run(decode(outgoing)), self._contents(back, outgoing), outlines, waiting
            )
            for entry in waiting:
                if placement := locator.locate(entry):
                    self.carried.add_unless_replaced(locator.renewed(placement, self.outlines))
            self._fail_if_ambiguous(back, locator)

    def _fail_if_ambiguous(self, direction: Direction, locator: Locator) -> None:
        if (place := locator.ambiguous) is not None:
            error = AmbiguousItems.plain(_AMBIGUOUS.format(direction.target))
            self.fail(direction, error.at(*direction.back.follow(generic(place))))

    def _keep_simple(self, direction: Direction, values: Values) -> None:
        for field, value in values:
            if not (field.schema.is_default(value) and self._gets_defaults(direction)):
                self.carried.add(field.entry(value), field.key)

    def _gets_defaults(self, direction: Direction) -> bool:
        """The apiserver puts the storage version's defaults back by itself.

        But only once it has stored the object, and an apply that crosses versions looks for conflicts before.
        """
        if not self._setup.live or direction.source != self._setup.storage:
            return False
        return not (self.carried.managers and self.carried.managers.may_span_versions)

    def _contents(self, direction: Direction, source: bytes) -> ItemContents:
        return ItemContents(direction, source, self._setup.automatic)


def _comes_back(direction: Direction, converted: Object, removed: Values, incoming: bytes) -> bool:
    """Does the way back give the incoming object, but for these values?"""
    returned = direction.back.run_unchecked(encode(converted))
    if returned is None or not has_room(returned, removed):
        return False
    put_in(returned, removed)
    try:
        return encode_sorted(returned) == incoming
    except (TypeError, ValueError, RecursionError, OverflowError):
        return False
    finally:
        take_out(returned, removed)


def _reopen_emptied(direction: Direction, obj: Object, entries: list[Entry]) -> None:
    """Make each null that an entry lies under an empty object, in place.

    Server-side apply leaves `null` where it has removed an object's last field. That object still holds what
    is carried under it, so it counts as empty and not as deleted. The null of an update or a patch never gets
    here: where a field is not nullable, the apiserver drops it before it calls.
    """
    fields = {direction.back.follow(entry.field) for entry in entries if entry.op == "set"}
    parents = {field[:length] for field in fields for length in range(1, len(field))}
    for place in [place for place, value in walk(obj) if value is None]:
        path = generic(place)
        schema = direction.source_schema.at(path) if path in parents else None
        if schema and schema.type == "object" and not schema.raw.get("nullable"):
            dig(obj, *place[:-1])[place[-1]] = {}
