"""Where the variables of a rule's expressions are, and whether the fields that they name exist."""

from crdbridge_converters.errors import RegistryError
from crdbridge_converters.rules.base import Rule, Way
from crdbridge_converters.rules.expression import Expression
from crdbridge_converters.rules.fields import Fields
from crdbridge_converters.rules.shape import Shape, UnknownPath
from crdbridge_converters.schema.paths import Path


def variables_of(rule: Rule, way: Way) -> dict[str, Path]:
    """The paths of `self`, `item` and `object`, before the rule runs."""
    return rule.variables(way)


class NamedFields:
    """A misspelt field would count as absent, and skip its rule without a word.

    One expression may serve both directions and several paths, so a field needs to exist in only one of them.
    """

    def __init__(self) -> None:
        self._found: set[tuple[Expression, str, Fields]] = set()
        self._missed: dict[tuple[Expression, str, Fields], UnknownPath] = {}

    def look_up(self, rule: Rule, way: Way, shape: Shape) -> None:
        if rule.inherited_annotation:
            return  # Its conditions see the converted object, not this shape.
        for expression in rule.expressions(way):
            variables = rule.variables(way)
            for variable, named in expression.certain_reads().items():
                for fields in filter(None, named):
                    try:
                        shape.find((*variables[variable], *fields))
                    except UnknownPath as unknown:
                        self._missed.setdefault((expression, variable, fields), unknown)
                    else:
                        self._found.add((expression, variable, fields))

    def check(self) -> None:
        """Raises RegistryError."""
        for read, unknown in self._missed.items():
            if read not in self._found:
                expression = read[0]
                reason = f"{expression} reads {unknown}, which is no field at this point in the rules"
                raise RegistryError(reason + unknown.hint, expression.origin)
