"""The rules that `Resource.between` takes."""

from crdbridge_converters.rules.declaration import fill, inherit, key, only
from crdbridge_converters.rules.index import index, wrap
from crdbridge_converters.rules.move import move
from crdbridge_converters.rules.narrowing import cap, omit_zero
from crdbridge_converters.rules.split import join, split
from crdbridge_converters.rules.typed_move import cast, duration, quantity, scale
from crdbridge_converters.rules.under import under

__all__ = [
    "cap",
    "cast",
    "duration",
    "fill",
    "index",
    "inherit",
    "join",
    "key",
    "move",
    "omit_zero",
    "only",
    "quantity",
    "scale",
    "split",
    "under",
    "wrap",
]
