"""Rules with a condition that no object met, as when its literal is misspelt."""

from collections.abc import Iterable, Iterator
from contextlib import suppress

from crdbridge.catalogue import Id
from crdbridge.verify.fault import Fault
from crdbridge.verify.samples import Sample
from crdbridge_converters.errors import ConversionError
from crdbridge_converters.pipeline import Pipeline
from crdbridge_converters.registry import Step
from crdbridge_converters.schema.paths import render
from crdbridge_converters.values import clone, encode


def idle_rules(pipeline: Pipeline, step: Step, samples: Iterable[Sample]) -> Iterator[Fault]:
    """A rule is known by its line, so one in `under` need act at only one of its paths."""
    stages = {end: pipeline.directions[end, step.other(end)].stages() for end in (step.low, step.high)}
    running = {stage.origin for each in stages.values() for stage in each}
    idle = {
        rule.origin: rule for rule in step.rules or () if not rule.is_unconditional and rule.origin in running
    }
    for sample in samples:
        if not idle:
            return
        obj = clone(sample.obj)
        with suppress(ConversionError):
            for origin, run in stages.get(sample.version, ()):
                rule = idle.pop(origin, None)  # A rule that refuses the object has acted too.
                before = encode(obj) if rule else None
                obj = run(obj)
                if rule and encode(obj) == before:
                    idle[origin] = rule
    for origin, rule in idle.items():
        message = "this rule changed no generated object, so it was not tested: can its condition hold?"
        yield Fault(Id.NOT_GENERATED, step.low, render(rule.paths()[0]), str(origin), message, origin)
