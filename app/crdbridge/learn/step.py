"""One step's rules. They are tried on fresh objects, and those that the webhook contradicts are dropped."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from crdbridge.learn.links import Link, Links
from crdbridge.learn.planning import Plan, Trial
from crdbridge.learn.presence import Results, presence_rules
from crdbridge.learn.probing import KEY, Example, Observer, Probe, values_at
from crdbridge.scaffold.suggestions import RuleCall
from crdbridge.verify.differing_fields import ABSENT, differences, edited, leaves
from crdbridge.verify.field_values import size
from crdbridge.verify.samples import Sample, shrink
from crdbridge.verify.webhook_pipeline import without_zeros
from crdbridge_converters.direction import Direction
from crdbridge_converters.errors import ConversionError
from crdbridge_converters.schema.field_paths import path_of
from crdbridge_converters.schema.paths import Every, Path, Where, select, without_picks
from crdbridge_converters.values import Object, Place, same

NO_RULE = "no rule explains what the webhook does with"
DROPPED = "the webhook drops what both versions can hold, and with no rule crdbridge keeps it:"
OWN_ANNOTATION = "no rule reads or writes what the webhook keeps in"
UNTESTED = "no object that converts could be made with"


@dataclass
class OpenQuestion:
    """Fields that are left to a person."""

    reason: str
    paths: list[Path]
    example: Example | None = None
    nearest: list[RuleCall] = field(default_factory=list)
    """Rules that hold for most objects, but not for the example."""


class LearnedStep:
    def __init__(self, observer: Observer, low: str, high: str, given: list[Object]) -> None:
        self._observer, self.low, self.high = observer, low, high
        self._links = Links(observer, low, high)
        self._probes = {low: self._links.up, high: self._links.down}
        self._contradicted: dict[Link, OpenQuestion] = {}
        self._unruled: list[OpenQuestion] = []
        self._plan_rules()
        self._all_probes = [*self._links.up.values(), *self._links.down.values()]
        self._examples = [each for probe in self._all_probes for each in probe.examples[:1]]
        for source, target in ((low, high), (high, low)):
            self._examples += observer.generated(Trial(self._links, self.rules).pipeline, source, target)
            changed = [each for each in self._probes[source].values() if each.is_changed]
            self._examples += observer.in_context(changed, source, target)
            self._examples += observer.at_zero(self._probes[source].values(), source, target)
            self._examples += observer.examples(
                (each for each in given if self._links.crd.version_of(each) == source), target
            )
        self._examples.sort(key=lambda each: size(each.obj))
        while not self._holds():
            self._plan_rules()

    @property
    def changed(self) -> set[Path]:
        """The leaves, of either version, that the webhook does not simply copy."""
        return {probe.path for probe in self._all_probes if probe.is_changed} | self.left_open

    @property
    def left_open(self) -> set[Path]:
        return {path for each in self.questions for path in each.paths}

    def loses(self, rule: RuleCall) -> bool:
        """Is it an `only`, with a value that does not come back from the webhook?"""
        probes = self._probes[rule.arguments["version"]].values() if rule.name == "only" else ()
        return any(not each.survives and _overlap(each.path, rule.paths[0]) for each in probes)

    def _plan_rules(self) -> None:
        usable = [each for each in self._links.all if each not in self._contradicted]
        self._plan = plan = Plan(self._links, usable)
        self.questions = [*self._contradicted.values(), *self._unruled]
        for link, best in plan.unexplained.items():
            example = best.wrong[0] if best else [*link.up, *link.down, None][0]
            if holders := [end for end in (link.lows, link.highs) if _are_annotations(end)]:
                self.questions.append(OpenQuestion(OWN_ANNOTATION, holders[0], example))
                continue
            self.questions.append(
                OpenQuestion(NO_RULE, link.lows + link.highs, example, best.outer + best.own if best else [])
            )
        only = {
            each.source: list(self._only_rules(each))
            for each in Trial(self._links, plan.rules).pipeline.directions.values()
        }
        self.rules = [*only[self.low], *plan.rules, *only[self.high]]

    def _only_rules(self, direction: Direction) -> Iterator[RuleCall]:
        """For the outermost fields that have no effect on the other version. It also notes open questions."""
        version, probes = direction.source, self._probes[direction.source]
        is_low = version == self.low
        linked = {path for link in self._plan.of for path in (link.lows if is_low else link.highs)}
        keys = {(Every.ITEM, rule.arguments["by"]) for rule in self._plan.rules if rule.name == "index"}
        linked |= {path for path in probes if path[-2:] in keys and direction.follow(path)[-1] is Every.VALUE}
        picked = (
            path[: at + 1] for rule in self._plan.rules for path in rule.paths for at in range(len(path))
        )
        linked |= {(*without_picks(path), path[-1].field) for path in picked if isinstance(path[-1], Where)}
        named = linked | self.left_open
        above_named = {path[:length] for path in named for length in range(len(path) + 1)}
        taken = {path for link in self._plan.of for path in (link.highs if is_low else link.lows)}
        alone: list[Probe] = []
        for path, probe in probes.items():
            if path in above_named or any(path[:length] in named for length in range(1, len(path))):
                continue
            there = direction.target_schema.at(direction.follow(path))
            has_place = (
                there and there.type_name == probe.node.type_name and direction.follow(path) not in taken
            )
            example = next(iter(probe.examples), None)
            if not _are_annotations(probe.effects):
                effects = [each for each in probe.effects if KEY not in each]
                self.questions.append(OpenQuestion(NO_RULE, [path, *effects], example))
            elif has_place and example and values_at(example.obj, path):
                self.questions.append(OpenQuestion(DROPPED, [path], example))
            elif not has_place and not example:
                self.questions.append(OpenQuestion(UNTESTED, [path]))
            elif not has_place:
                alone.append(probe)
        kept = named | (probes.keys() - {each.path for each in alone})
        above_kept = {path[:length] for path in kept for length in range(len(path) + 1)}
        outermost = []
        for probe in alone:
            parents = (probe.path[:length] for length in range(1, len(probe.path)))
            gone = (path for path in parents if path not in above_kept and not direction.has_place_for(path))
            outermost.append(next(gone, probe.path))
        for path in dict.fromkeys(outermost):
            while not isinstance(path[-1], str):
                path = path[:-1]
            yield RuleCall("only", {"path": path}, {"version": version})

    def _is_open(self, path: Path) -> bool:
        return any(_overlap(path, each) for question in self.questions for each in question.paths)

    def _holds(self) -> bool:
        """If not, what is wrong has been noted, and the next plan does without it."""
        trial = Trial(self._links, self.rules)
        results = self._results(trial)
        if more := list(presence_rules(trial.pipeline, results, self._is_open)):
            # A parent is filled before its fields, and the rules run backwards going down.
            more.sort(key=lambda each: len(each.paths[0]))
            first, last = (
                [each for each in more if each.arguments["version"] == end] for end in (self.low, self.high)
            )
            self.rules = [*first[::-1], *self.rules, *last]
            results = self._results(trial := Trial(self._links, self.rules))
        holds = len(results) == len(self._examples)
        for example, result in results:
            if result == example.answer:
                continue
            for place, ours, _ in differences(without_zeros(result), without_zeros(example.answer)):
                path = self._leaf_at(example.target, place)
                is_written_wrongly = (
                    ours is not ABSENT and not isinstance(ours, list) and self._writing(example, path)
                )
                if is_written_wrongly or not self._is_open(path):
                    holds = False
                    self._note_difference(trial, example, path)
        return holds

    def _results(self, trial: Trial) -> Results:
        """A rule contradicts the webhook if it refuses what the webhook converts."""
        results = []
        for example in self._examples:
            try:
                results.append((example, trial.result(example)))
            except ConversionError as error:
                blamed = trial.rules[error.origin.line :][:1] if error.origin else []
                links = [link for link, rules in self._plan.of.items() if blamed and blamed[0] in rules]
                if not any(link in self._contradicted for link in links):
                    self._contradict(
                        links or [link for link, rules in self._plan.of.items() if rules], example
                    )
        return results

    def _leaf_at(self, version: str, place: Place) -> Path:
        """Its path, but nothing inside what the schema leaves open."""
        path = path_of(self._links.crd.schemas[version], place)
        return next(
            (path[:length] for length in range(len(path)) if path[:length] in self._probes[version]), path
        )

    def _writing(self, example: Example, path: Path) -> list[Link]:
        """The links whose rules bring a value of the example to this path."""
        found = []
        for link, rules in self._plan.of.items():
            sources, targets = (link.lows, link.highs)[:: 1 if example.source == self.low else -1]
            is_there = (
                rules and link not in self._contradicted and any(_overlap(path, each) for each in targets)
            )
            if is_there and any(select(example.obj, each) for each in sources):
                found.append(link)
        return found

    def _note_difference(self, trial: Trial, example: Example, path: Path) -> None:
        def differs(sample: Sample) -> bool:
            smaller = self._observer.example(sample.obj, example.target)
            return (
                smaller is not None
                and not trial.agrees(smaller, [path])
                and bool(self._writing(smaller, path) or not self._is_open(path))
            )

        schema = self._links.crd.schemas[example.source]
        smallest = shrink(
            Sample(example.obj, example.source), schema, self._observer.field_values, differs
        ).obj
        example = self._observer.example(smallest, example.target) or example
        causes = []
        for place, _ in leaves(smallest):
            if place[0] in ("apiVersion", "kind", "metadata"):
                continue
            other = self._observer.example(edited(smallest, place, ABSENT), example.target)
            if other and not same(values_at(other.answer, path), values_at(example.answer, path)):
                causes.append(self._leaf_at(example.source, place))
        causes = [each for each in causes if each in self._probes[example.source]]
        question = OpenQuestion(NO_RULE, list(dict.fromkeys([*causes, path])), example)
        self._unruled.append(question)
        self.questions.append(question)
        for link in self._writing(example, path):
            self._contradict(
                [link, *self._sharing_a_skipped_rule(trial, example, self._plan.of[link])], example
            )

    def _sharing_a_skipped_rule(
        self, trial: Trial, example: Example, rules: list[RuleCall]
    ) -> Iterator[Link]:
        """If the webhook puts nothing at all where a rule does, the rule is wrong for every link in there."""
        for rule in rules:
            written = rule.paths[0 if example.target == self.low else -1]
            with suppress(ConversionError):
                if values_at(trial.result(example), written) and not values_at(example.answer, written):
                    yield from (link for link, others in self._plan.of.items() if rule in others)

    def _contradict(self, links: list[Link], example: Example) -> None:
        for link in links:
            self._contradicted.setdefault(
                link, OpenQuestion(NO_RULE, link.lows + link.highs, example, self._plan.of[link])
            )


def _are_annotations(paths: list[Path]) -> bool:
    return all(path[:2] == ("metadata", "annotations") for path in paths)


def _overlap(one: Path, other: Path) -> bool:
    return one[: len(other)] == other[: len(one)]
