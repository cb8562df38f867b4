"""What to do about each finding of `verify`, in the order in which they are reported."""

from crdbridge.catalogue import Id

_NARROW = "rule the value out in the schema, with a pattern or a CEL rule, or convert it"
FIXES = {
    Id.CONVERTER_CRASH: "handle this object, in which any field may be absent, or raise ConversionError",
    Id.NOT_DETERMINISTIC: "use nothing but the object: no clock, random value or state between calls",
    Id.UNDECLARED_FIELD: "write a field that the schema declares, or declare this one",
    Id.WRONG_TYPE: "convert the value to the type that the schema declares",
    Id.ROUND_TRIP_DIFFERS: "make each direction undo the other, or declare the loss with only()",
    Id.GOLDEN_DIFFERS: "correct the converter or the golden, or say which way it holds with --golden-from",
    Id.STORED_OBJECT_REFUSED: f"one such object makes the kind unlistable: {_NARROW}",
    Id.CEL_NOT_EVALUATED: "if the rule keeps out an object that is reported, waive that finding",
    Id.OBJECT_REFUSED: _NARROW,
    Id.PARTIAL_OBJECT_REFUSED: "skip what is absent: server-side apply sends parts of objects",
    Id.INVALID_OUTPUT: "map the value, or give both versions the same limits",
    Id.CARRIED_ONLY: "map the field, or say with only() that it has no counterpart",
    Id.DIRECTIONS_DISAGREE: "make each direction undo the other",
    Id.EDIT_IGNORED: "refuse such an object, in the converter or the schema, or let the edit take effect",
    Id.KEYLESS_CARRY: "say what identifies the items, with key() or x-kubernetes-list-map-keys",
    Id.DEFAULT_DIFFERS: "give both versions the same default",
    Id.INVALID_OBJECT: "correct the object: the apiserver would not store it as it is",
    Id.UNUSED_WAIVER: "remove the waiver, or correct its id or path",
    Id.NOT_GENERATED: "pass objects that have this field with --objects",
}
