"""Converting one object along a route, with carry."""

from crdbridge_converters.carry.annotations import Carried, take_prefixed
from crdbridge_converters.carry.detours import Route, combined
from crdbridge_converters.carry.entry import INCOMPLETE
from crdbridge_converters.carry.step import CarrySetup, Stepper
from crdbridge_converters.direction import Direction
from crdbridge_converters.errors import ConversionError
from crdbridge_converters.metadata import ANNOTATIONS_LIMIT, size_of
from crdbridge_converters.values import Object, clone, encode_sorted, same, show

_NO_TABLE = (
    "carried values have lost their compact annotation. "
    "If this apply removes many of them, remove them with a patch or an update first"
)


class Conversion:
    """`notes` gets "ignored" for each carried value that is not restored, and "incomplete" for a label."""

    def __init__(self, route: Route, setup: CarrySetup, newest_format: int, notes: list[str]) -> None:
        self._route, self._setup, self._notes = route, setup, notes
        self._stepper = Stepper(setup, Carried(setup.kind, newest_format), notes)

    def run(self, obj: Object) -> Object:
        stepper = self._stepper
        self._take_carried(obj["metadata"])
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
        if dropped := self._stepper.carried.take_from(metadata):
            self._notes += ["ignored"] * dropped

    def _put_carried(self, metadata: Object) -> None:
        stepper, last = self._stepper, self._route[-1]
        annotations = stepper.carried.added_to(metadata.get("annotations") or {})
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
            obj, stepper.carried = taken
        return obj

    def _step_and_detour(self, direction: Direction, detour: Route, obj: Object) -> Object:
        stepper, incoming = self._stepper, encode_sorted(obj)
        taken = self._try_route(detour, obj)
        plain_direct, plain_around = _without_carry([direction], obj), _without_carry(detour, obj)
        direct = stepper.convert(direction, obj)
        if taken is None or plain_direct is None or plain_around is None:
            return direct
        around, stepper.carried = taken
        result: Object = combined(direct, plain_direct, around, plain_around)
        if not (same(result, around) and same(plain_direct, plain_around)):
            # The step does something that the detour does not, so it also loses other things.
            stepper.carried.take(direction.source)
            stepper.carry_by_round_trip(direction, incoming, result)
        return result

    def _try_route(self, route: Route, obj: Object) -> tuple[Object, Carried] | None:
        """None if it fails. A version that the client did not ask for must not fail its request."""
        fork, obj = self._stepper.fork(), clone(obj)
        try:
            for direction in route:
                obj = fork.convert(direction, obj)
        except ConversionError:
            return None
        return None if fork.error else (obj, fork.carried)


def _without_carry(route: Route, obj: Object) -> Object | None:
    obj = clone(obj)
    try:
        for direction in route:
            obj = direction.run(obj)
    except ConversionError:
        return None
    return obj
