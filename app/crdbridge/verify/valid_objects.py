"""Objects that a client could write, and their views, for `check --old-app` and `--old-webhook`."""

from collections.abc import Iterator

from crdbridge.lifecycle.checking import Example
from crdbridge.safety.views.comparison import Views
from crdbridge.safety.views.todays_views import views_once_written
from crdbridge.verify.field_values import FieldValues
from crdbridge.verify.samples import Generator, Sample
from crdbridge.verify.webhook_pipeline import GoFieldValues, WebhookPipeline
from crdbridge_converters.crd import Crd
from crdbridge_converters.pipeline import Pipeline
from crdbridge_converters.values import Object, encode, name_of


def examples(crd: Crd, pipeline: Pipeline, given: list[Object]) -> Iterator[Example]:
    """The given ones by name. Then generated ones, with the smallest of a version first."""
    yield from pipeline.map(lambda obj: (name_of(obj), views_once_written(crd, pipeline, obj)), given)

    def viewed(sample: Sample) -> tuple[Sample, Views]:
        return sample, views_once_written(crd, pipeline, sample.obj)

    field_values = (GoFieldValues if isinstance(pipeline, WebhookPipeline) else FieldValues)(seed=0)
    for version in crd.served:
        generator, found = Generator(pipeline, version, field_values, seed=0), []
        for sample, views in pipeline.map(viewed, (each for each in generator.samples() if each.whole)):
            found.append((sample.obj, views))
            if views:
                generator.builder.accept(sample.picked)
        yield from sorted(found, key=lambda each: len(encode(each[0])))
