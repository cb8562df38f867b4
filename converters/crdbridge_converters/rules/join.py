"""`join`: several fields, or a list, become one string."""

from collections.abc import Sequence

from crdbridge_converters.rules.base import Rule, When
from crdbridge_converters.rules.split import splitting_rule


def join(
    from_: str | Sequence[str],
    to: str,
    sep: str,
    absent: str | None = None,
    optional: int = 0,
    *,
    when: When = None,
) -> Rule:
    """Join several fields, or the items of one list, into a string with `sep` between them.

    It is `split` the other way round, with the same `absent`, `optional` and limits: `from_` has the parts,
    and `to` is the string.
    """
    return splitting_rule("join", to, from_, sep, absent, optional, when)
