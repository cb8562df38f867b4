"""What each rule of a step reads, as paths of the version that the step leaves."""

from dataclasses import dataclass

from crdbridge.verify.expression_reads import Read, reads_of
from crdbridge_converters.registry import Step
from crdbridge_converters.rules.base import Rule, Way
from crdbridge_converters.rules.fill import Fill
from crdbridge_converters.rules.scope import scope_of
from crdbridge_converters.schema.paths import Path


@dataclass(frozen=True)
class RuleReads:
    inputs: list[Read]
    in_expressions: list[Read]


def reads_of_rules(step: Step, version: str) -> list[RuleReads]:
    way, rules = step.way_from(version), step.rules_from(version)
    found = []
    for index, rule in enumerate(rules):
        inputs = [Read(path, list(examples)) for path, examples in rule.inputs(way)]
        if rule.inherited_annotation:
            inputs.append(Read(("metadata", "annotations", rule.inherited_annotation)))
        in_expressions = [
            read for each in rule.expressions(way) for read in reads_of(each.text, _variables(rule, way))
        ]
        for read in (*inputs, *in_expressions):
            read.path = _before(rules[:index], way, read.path)
        found.append(RuleReads(inputs, [read for read in in_expressions if read.path]))
    return found


def _variables(rule: Rule, way: Way) -> dict[str, Path]:
    paths = rule.paths()
    if not paths:
        return {"object": ()}
    inputs = rule.inputs(way)
    own = inputs[0].path if inputs else paths[0]
    return {"object": (), "item": scope_of(*paths), "self": own[:-1] if isinstance(rule, Fill) else own}


def _before(earlier: tuple[Rule, ...], way: Way, path: Path) -> Path:
    """Where a field was before the earlier rules moved it."""
    for rule in reversed(earlier):
        if rule.is_unconditional:
            path = rule.follow(path, not way.up)
    return path
