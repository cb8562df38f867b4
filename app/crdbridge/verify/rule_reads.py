"""What each rule of a step reads, as paths of the version that the step leaves."""

from dataclasses import dataclass

from crdbridge.verify.expression_reads import Read, reads_of
from crdbridge_converters.registry import Step
from crdbridge_converters.rules.base import Rule, Way
from crdbridge_converters.rules.expression_fields import variables_of
from crdbridge_converters.rules.plain_move import Move
from crdbridge_converters.schema.paths import Path


@dataclass(frozen=True)
class RuleReads:
    rule: Rule
    inputs: list[Read]
    deciding: list[Read]
    """What else decides what the rule does: the fields in its CEL, and those that it gives way to."""
    gives_way: bool
    """Does it drop its input where its target is set?"""


def reads_of_rules(step: Step, version: str) -> list[RuleReads]:
    way, rules = step.way_from(version), step.rules_from(version)
    found = []
    for index, rule in enumerate(rules):
        inputs = [Read(path, list(examples)) for path, examples in rule.inputs(way)]
        if rule.inherited_annotation:
            inputs.append(Read(("metadata", "annotations", rule.inherited_annotation)))
        deciding = [
            read for each in rule.expressions(way) for read in reads_of(each.text, variables_of(rule, way))
        ]
        rivals = _rivals(rule, rules[:index], way)
        deciding += map(Read, rivals)
        for read in (*inputs, *deciding):
            read.path = _before(rules[:index], way, read.path)
        found.append(
            RuleReads(rule, inputs, [read for read in deciding if read.path], gives_way=bool(rivals))
        )
    return found


def _rivals(rule: Rule, earlier: tuple[Rule, ...], way: Way) -> list[Path]:
    """Of a move with `on_conflict="keep"`: its target, and the fields that earlier moves put there."""
    if not isinstance(rule, Move) or not rule.keep_occupied or (rule.one_way and not way.up):
        return []
    target = rule.ends(way.up)[1]
    moves = [each.ends(way.up) for each in earlier if isinstance(each, Move)]
    return [target, *(old for old, new in moves if new == target)]


def _before(earlier: tuple[Rule, ...], way: Way, path: Path) -> Path:
    """Where a field was before the earlier rules moved it."""
    for rule in reversed(earlier):
        if rule.is_unconditional:
            path = rule.follow(path, not way.up)
    return path
