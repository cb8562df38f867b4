"""`minimum`, `maximum` and `multipleOf` as the apiserver applies them.

It holds each limit as a float. For a whole value, it first cuts the limit to an int64.
"""

import math

from crdbridge_converters.values import INT64

_LAST_EXACT = 2**53 - 1
_TOLERANCE = 1e-9


def cut(limit: float) -> int:
    """One that does not fit becomes the least int64, as on x86. So does the greatest, rounded to a float."""
    return int(float(limit)) if abs(limit) < 2**64 and int(float(limit)) in INT64 else INT64[0]


def is_exact(limit: float) -> bool:
    """Does cutting leave it as it is?"""
    return abs(limit) <= _LAST_EXACT and limit == int(limit)


def meets(value: float, keyword: str, limit: float, exclusive: bool, *, cuts: bool = True) -> bool:
    limit = float(limit)
    if cuts and type(value) is int and value in INT64:
        limit = cut(limit)
        if keyword == "multipleOf":
            return limit > 0 and value % limit == 0
    if keyword == "multipleOf":
        return limit > 0 and _is_nearly_whole(1 / limit * value if limit < 1 else value / limit)
    if value == limit:
        return not exclusive
    return value < limit if keyword == "maximum" else value > limit


def _is_nearly_whole(number: float) -> bool:
    """Only a little above a positive whole number counts: 3.0000000000000004, not 2.9999999999999996."""
    if abs(number) > _LAST_EXACT:
        return False
    below = math.floor(number)
    return number == below or (below > 0 and (number - below) / (number + below) < _TOLERANCE)
