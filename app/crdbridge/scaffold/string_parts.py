"""Whether a string of one version is several fields of the other, and in what order."""

import re
from collections import defaultdict
from typing import NamedTuple

from crdbridge.scaffold.field import Field, words_in
from crdbridge.scaffold.rule_call import RuleCall
from crdbridge_converters.schema.paths import Path, Segment

_SPELT_OUT = re.compile(r"\b\w+([:/@=|,])\w+(?:\1\w+)*")


class _Format(NamedTuple):
    names: list[str]
    sep: str
    absent: str | None = None


_WELL_KNOWN = (
    _Format(["host", "port"], ":"),
    _Format(["minute", "hour", "dayofmonth", "month", "dayofweek"], " ", "*"),
)


class Parts(NamedTuple):
    whole: Field
    fields: list[Field]
    format: _Format

    def rule(self, *, splits: bool) -> RuleCall:
        paths, sep = [each.path for each in self.fields], {"sep": self.format.sep}
        options = {"absent": self.format.absent} if self.format.absent else {}
        if splits:
            return RuleCall("split", {"from_": self.whole.path, "into": paths}, sep, options)
        return RuleCall("join", {"from_": paths, "to": self.whole.path}, sep, options)


def parts_of(whole: Field, others: list[Field]) -> Parts | None:
    """The parts are beside the string, or in an object beside it or in its place."""
    if whole.type != "string" or not whole.path or not isinstance(whole.path[-1], str):
        return None
    by_parent: defaultdict[Path, dict[Segment, Field]] = defaultdict(dict)
    for each in others:
        if each.type in ("string", "integer") and whole.path[:-1] in (each.path[:-1], each.path[:-2]):
            by_parent[each.path[:-1]][str(each.path[-1]).lower()] = each
    for parent, fields in by_parent.items():
        replacing = set(fields) if parent == whole.path else None
        known = [
            each
            for each in _WELL_KNOWN
            if each.names == words_in(whole.path[-1]) or set(each.names) == replacing
        ]
        for format in (*_formats_in(whole.text), *known):
            if len(set(format.names) & set(fields)) == len(format.names):
                return Parts(whole, [fields[name] for name in format.names], format)
    return None


def _formats_in(description: str) -> list[_Format]:
    """Such as `host:port` and `<namespace>/<name>`."""
    bare = re.sub(r"[<>{}]", "", description.lower())
    return [_Format(found[0].split(found[1]), found[1]) for found in _SPELT_OUT.finditer(bare)]
