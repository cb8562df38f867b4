"""What a conversion with no carry loses."""

from collections.abc import Iterator

from crdbridge.convert.field_routes import followed
from crdbridge.convert.spellings import mean_the_same
from crdbridge.documents.reading import Document
from crdbridge.safety.views.value_changes import ABSENT, changes_between
from crdbridge_converters.errors import ConversionError
from crdbridge_converters.pipeline import Pipeline
from crdbridge_converters.schema.paths import generic, render
from crdbridge_converters.values import Object, clone, name_of, show


def dropped_fields(pipeline: Pipeline, original: Document, converted: Object) -> Iterator[str]:
    """A line for each value that converting back does not give again."""
    crd = pipeline.crd
    source, target = str(crd.version_of(original.value)), str(crd.version_of(converted))
    subject = f"{crd.kind} {name_of(original.value)}"
    try:
        returned = pipeline.convert(clone(converted), source)
    except ConversionError as error:
        yield f"warning: {original.where()}: cannot tell what is dropped, as converting back fails: {error}"
        return
    changes = changes_between(original.value, returned, pipeline.registry.inherited_annotations())
    added = {generic(change.place) for change in changes if change.is_addition}
    for change in changes:
        if change.is_addition or change.before is None:
            continue
        field = f"{original.where(change.place)}: {subject}, {render(change.place)}: {show(change.before)}"
        if change.after is not ABSENT:
            verb = "respelt" if mean_the_same(change.before, change.after) else "dropped"
            yield f"{verb} {field} would come back as {show(change.after)}"
        # A one-way move leaves the value in its new field.
        elif followed(pipeline, generic(change.place), source, target) not in added:
            yield f"dropped {field}"
