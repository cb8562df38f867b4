"""Objects as another webhook left them, for the `inherit` rules that take over from it."""

from collections.abc import Iterator

from crdbridge.verify.samples import Sample
from crdbridge_converters.direction import Direction
from crdbridge_converters.errors import ConversionError
from crdbridge_converters.schema.pruning import as_stored
from crdbridge_converters.schema.validation import violations
from crdbridge_converters.values import clone, encode

_OBJECTS = 200


def inherited_objects(direction: Direction, samples: list[Sample]) -> Iterator[Sample]:
    """Each sample converted without carry, with the original as JSON in the other webhook's annotation."""
    keys = [rule.inherited_annotation for rule in direction.inherits if rule.version == direction.source]
    if not keys:
        return
    for sample in samples[:: 1 + len(samples) // _OBJECTS]:
        try:
            obj = as_stored(direction.target_schema, direction.run(clone(sample.obj)))
        except ConversionError:
            continue
        kept = encode({name: value for name, value in sample.obj.items() if name != "metadata"}).decode()
        annotations = obj["metadata"].get("annotations") or {}
        obj["metadata"]["annotations"] = annotations | dict.fromkeys(keys, kept)
        if not violations(direction.target_schema, obj):
            yield Sample(obj, direction.target)
