"""A CRD's learned steps, as the lines of a rules file."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import groupby

from crdbridge.learn.probing import Example, Observer
from crdbridge.learn.step import LearnedStep, OpenQuestion
from crdbridge.scaffold.suggestions import (
    RuleCall,
    Suggestion,
    as_yaml,
    grouped,
    remark,
    step_lines,
    wrapped_remark,
)
from crdbridge.verify.webhook_pipeline import WebhookPipeline, without_zeros
from crdbridge_converters.crd import in_version_order
from crdbridge_converters.schema.paths import Path, render
from crdbridge_converters.values import Object, same

_LOST = "The webhook loses this on a round trip, and crdbridge carries it."
_TAKE_LISTS = ("only", "omit_zero")
_DEPTH_OF_A_COMMENT = 3


@dataclass
class Learner:
    """It counts over all the CRDs that it is given."""

    seed: int
    given: list[Object]
    changed: int = 0
    left_open: int = 0
    lost: list[str] = field(default_factory=list)

    def steps(self, webhook: WebhookPipeline) -> Iterator[tuple[str, str, list[str]]]:
        observer = Observer(webhook, self.seed)
        for low, high in _ends(observer, in_version_order(webhook.versions), webhook):
            step = LearnedStep(observer, low, high, self.given)
            self.changed += len(step.changed)
            self.left_open += len(step.left_open)
            suggestions = [Suggestion(_LOST * step.loses(rule), rule) for rule in step.rules]
            self.lost += [render(each.rule.paths[0]) for each in suggestions if each.remark and each.rule]
            for annotation, version in observer.inherited.items():
                if any(rule.name == "only" and rule.arguments["version"] == version for rule in step.rules):
                    inherit = RuleCall("inherit", {}, {"annotation": annotation, "version": version})
                    suggestions.append(Suggestion("", inherit))
            lines = step_lines(list(_folded(suggestions)), as_yaml, commented=False)
            yield low, high, [*lines, *_questions(step.questions)]


def _ends(observer: Observer, versions: list[str], webhook: WebhookPipeline) -> Iterator[tuple[str, ...]]:
    """A chain, but a version whose neighbour would lose something on the way goes straight to storage."""
    hub = versions.index(storage := observer.crd.storage)
    for at, version in enumerate(versions):
        if at != hub:
            neighbour = versions[at + (1 if at < hub else -1)]
            is_detour = neighbour != storage and not all(
                _passes_through(observer, webhook, *route)
                for route in ((version, neighbour, storage), (storage, neighbour, version))
            )
            yield tuple(in_version_order([version, storage if is_detour else neighbour]))


def _passes_through(
    observer: Observer, webhook: WebhookPipeline, source: str, middle: str, target: str
) -> bool:
    def agrees(direct: Example) -> bool:
        first = observer.example(direct.obj, middle)
        second = first and observer.example(first.answer, target)
        return second is None or same(without_zeros(second.answer), without_zeros(direct.answer))

    firsts = (probe.examples[0] for probe in observer.probes(source, target).values() if probe.examples)
    return all(webhook.map(agrees, firsts))


def _folded(suggestions: list[Suggestion]) -> Iterator[Suggestion]:
    """Repeats as `under`, and neighbours that differ only in their path as one rule."""

    def alike(each: Suggestion) -> object:
        if each.rule and each.rule.name in _TAKE_LISTS:
            return each.remark, each.rule.name, each.rule.arguments
        return id(each)

    with_paths = [each for each in suggestions if each.rule and each.rule.paths]
    without_paths = [each for each in suggestions if each not in with_paths]
    for _, (first, *others) in groupby([*grouped(with_paths), *without_paths], alike):
        if first.rule and others:
            paths = [each.rule.paths[0] for each in (first, *others) if each.rule]
            first = replace(first, rule=replace(first.rule, places={"path": paths}))
        yield first


def _questions(questions: list[OpenQuestion]) -> Iterator[str]:
    """Those with one example, or deep in one field, are one comment."""
    groups: dict[tuple[str, Path], list[OpenQuestion]] = {}
    by_example: dict[Example | None, Path] = {}
    for each in questions:
        start: Path = tuple(name for name in each.paths[0] if isinstance(name, str))[:_DEPTH_OF_A_COMMENT]
        if each.example:
            start = by_example.setdefault(each.example, start)
        groups.setdefault((each.reason, start), []).append(each)
    for (reason, _), group in groups.items():
        first = next((each for each in group if each.nearest), group[0])
        paths = dict.fromkeys(render(path) for each in group for path in each.paths)
        yield from wrapped_remark(f"TO DO: {reason} {', '.join(paths)}")
        if example := first.example:
            yield remark(f"  sent at {example.source}: {_shown(example.obj)}")
            yield remark(f"  answer at {example.target}: {_shown(without_zeros(example.answer))}")
        if first.nearest:
            yield remark("  This comes nearest, but is wrong for that object:")
            yield from (f"# {line}" for rule in first.nearest for line in as_yaml(rule))


def _shown(obj: Object) -> str:
    return json.dumps({name: value for name, value in obj.items() if name not in ("apiVersion", "kind")})
