"""Generated objects that a client could write, for `check --old-app`."""

from collections.abc import Iterator
from contextlib import suppress

from crdbridge.verify.field_values import FieldValues
from crdbridge.verify.samples import Generator
from crdbridge_converters.errors import ConversionError
from crdbridge_converters.pipeline import Pipeline
from crdbridge_converters.values import Object, clone, encode


def valid_objects(pipeline: Pipeline, versions: list[str], seed: int = 0) -> Iterator[Object]:
    """Each once, and the smallest of a version first."""
    field_values = FieldValues(seed)
    for version in versions:
        generator = Generator(pipeline, version, field_values, seed)
        objects = []
        for sample in generator.samples():
            if sample.whole:
                objects.append(sample.obj)
                with suppress(ConversionError):
                    pipeline.convert(clone(sample.obj), pipeline.storage)
                    generator.builder.accept()
        yield from sorted(objects, key=lambda obj: len(encode(obj)))
