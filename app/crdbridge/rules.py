"""The rules that `Resource.between` takes."""

from crdbridge_converters.rules.cast import cast
from crdbridge_converters.rules.duration import duration
from crdbridge_converters.rules.fill import fill
from crdbridge_converters.rules.index import index
from crdbridge_converters.rules.inherit import inherit
from crdbridge_converters.rules.join import join
from crdbridge_converters.rules.key import key
from crdbridge_converters.rules.move import move
from crdbridge_converters.rules.only import only
from crdbridge_converters.rules.quantity import quantity
from crdbridge_converters.rules.scale import scale
from crdbridge_converters.rules.split import split
from crdbridge_converters.rules.under import under
from crdbridge_converters.rules.wrap import wrap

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
