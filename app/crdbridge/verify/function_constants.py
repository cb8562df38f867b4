"""The names and values that a converter function mentions. They show which fields and values to try."""

import inspect
import re
from collections.abc import Callable, Iterator
from types import CodeType, FunctionType
from typing import Any

_MAX_VISITED = 10_000


def constants_of(function: Callable[..., Any]) -> Iterator[str | int]:
    """With those of the helpers and tables that it uses from its own module."""
    function = inspect.unwrap(function)
    names = getattr(function, "__globals__", {})
    queue: list[Any] = [function]
    seen: set[int] = set()
    for item in queue:
        if id(item) in seen or len(seen) > _MAX_VISITED:
            continue
        seen.add(id(item))
        if isinstance(item, FunctionType) and item.__globals__ is names:
            queue += [item.__code__, item.__defaults__, *inspect.getclosurevars(item).nonlocals.values()]
        elif isinstance(item, CodeType):
            queue += [*item.co_consts, *(names.get(name) for name in item.co_names)]
        elif isinstance(item, dict):
            queue += [*item, *item.values()]
        elif isinstance(item, list | tuple):
            queue += item
        elif isinstance(item, set | frozenset):
            queue += sorted(item, key=repr)
        elif type(item) is int and abs(item) < 2**31:
            yield item
        elif type(item) is str and re.fullmatch(r"([-.a-z0-9]{1,253}/)?[!-~]{1,63}", item):
            yield from dict.fromkeys((item, *item.split(".")))
