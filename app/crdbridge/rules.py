"""The rules that `Resource.between` takes."""

from crdbridge_converters.rules.declaration import inherit, key
from crdbridge_converters.rules.fill import fill
from crdbridge_converters.rules.index import index
from crdbridge_converters.rules.list_rule import wrap
from crdbridge_converters.rules.only import only
from crdbridge_converters.rules.plain_move import move
from crdbridge_converters.rules.split import join, split
from crdbridge_converters.rules.typed_move import cast, duration, quantity, scale
from crdbridge_converters.rules.under import under

__all__ = [
    "cast",
    "duration",
    "fill",
    "index",
    "inherit",
    "join",
    "key",
    "move",
    "only",
    "quantity",
    "scale",
    "split",
    "under",
    "wrap",
]
