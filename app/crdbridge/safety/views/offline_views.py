"""Today's views with no cluster: what an apiserver would give, with the old converters as its webhook."""

from contextlib import suppress

from crdbridge.safety.views.comparison import Views
from crdbridge_converters.carry.entry import INCOMPLETE
from crdbridge_converters.crd import Crd
from crdbridge_converters.errors import ConversionError
from crdbridge_converters.pipeline import Pipeline
from crdbridge_converters.schema.pruning import as_decoded, as_stored, prune
from crdbridge_converters.values import Object, clone


def views_once_written(crd: Crd, pipeline: Pipeline, obj: Object) -> Views:
    """There are none of an object that cannot be stored today."""
    version = crd.version_of(obj)
    if version not in crd.versions:
        return {}
    try:
        written = pipeline.convert(as_stored(crd.versions[version].schema, obj), crd.storage)
    except ConversionError:
        return {}
    stored = as_stored(crd.versions[crd.storage].schema, written)
    views = {}
    for name in crd.served:
        with suppress(ConversionError):
            schema = crd.versions[name].schema
            views[name] = as_decoded(schema, pipeline.convert(clone(stored), name))
            prune(schema, views[name])
    for view in views.values():
        _label_if_unwritable(view, pipeline)
    return views


def _label_if_unwritable(view: Object, pipeline: Pipeline) -> None:
    """As carry does where it is on, so that a write that fails today is not blamed on the release."""
    if pipeline.registry.carry:
        return
    try:
        pipeline.convert(clone(view), pipeline.storage)
    except ConversionError:
        metadata = view["metadata"]
        metadata["labels"] = (metadata.get("labels") or {}) | {INCOMPLETE: pipeline.storage}
