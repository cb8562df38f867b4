"""Each rule that converts values, with its options and with values for both of its ends."""

from typing import NamedTuple

from crdbridge.rules import cast, duration, index, join, move, quantity, scale, split, wrap
from tests.support.schemas import BOOLEAN, INTEGER, STRING, array, fields, mapping

A, B = "spec.a", "spec.b"
NUMBER = {"type": "number"}
ENDS = {"from": A, "to": B}
PAIR = fields(x=STRING, y=STRING)


class Sample(NamedTuple):
    """The rule takes spec.a at v1 to spec.b at v2. The first old value gives the first new one."""

    function: object
    options: dict
    old: dict
    new: dict
    old_values: list
    new_values: list

    def rule(self, **more):
        """The options that the function requires are given by position."""
        options = list(self.options.items())
        by_position = [
            value for key, value in options if key in ("from", "to", "into", "sep", "by", "factor")
        ]
        return self.function(*by_position, **dict(options[len(by_position) :]), **more)


SAMPLES = {
    "cast text": Sample(cast, ENDS, STRING, INTEGER, ["80", "080", "-0", "+1"], [80, 0, -(2**63)]),
    "cast boolean": Sample(cast, ENDS, BOOLEAN, STRING, [True, False], ["true", "T", "0", "False"]),
    "cast number": Sample(cast, ENDS, NUMBER, INTEGER, [2, 2.5, -0.1], [2, 2**62 + 1]),
    "cast object": Sample(
        cast, ENDS, PAIR, STRING, [{"x": "é"}, {}], ['{"x":"é"}', '{ "y":"", "x":"1" }', "{}"]
    ),
    "scale": Sample(
        scale, ENDS | {"factor": 100}, NUMBER, INTEGER, [0.07, 0.075, -3, 1e-9], [7, 0, 2**53 + 1]
    ),
    "scale down": Sample(scale, ENDS | {"factor": 0.001}, INTEGER, INTEGER, [2000, 1999, -1], [2, 0, -7]),
    "quantity": Sample(
        quantity, ENDS | {"unit": "Mi"}, STRING, INTEGER, ["2Gi", "1G", "1e3", "0"], [2048, 0, 1]
    ),
    "to quantity": Sample(
        quantity, ENDS | {"unit": "m"}, INTEGER, STRING, [500, 0, 2000], ["500m", "0.5", "1n"]
    ),
    "duration": Sample(duration, ENDS, STRING, INTEGER, ["1m30s", "90s", "1.5s"], [90, 0, -1]),
    "wrap": Sample(wrap, ENDS, STRING, array(STRING), ["p", ""], [["p"], [], ["p", "q"]]),
    "unwrap": Sample(wrap, ENDS, array(STRING), STRING, [["p"], [], ["p", "q"]], ["p", ""]),
    "index": Sample(
        index,
        ENDS | {"by": "x", "value": "y"},
        array(PAIR),
        mapping(STRING),
        [[{"x": "p", "y": "1"}], [{"x": "q", "y": "1"}, {"x": "p"}], []],
        [{"p": "1"}, {}, {"q": "", "p": "2"}],
    ),
    "split": Sample(
        split,
        {"from": A, "into": B, "sep": ","},
        STRING,
        array(STRING),
        ["p,q", "", ","],
        [["p", "q"], ["p,q"], [""]],
    ),
    "join": Sample(
        join, ENDS | {"sep": ","}, array(STRING), STRING, [["p", "q"], ["p,q"], [""]], ["p,q", "", ","]
    ),
    "join fields": Sample(
        join,
        {"from": [f"{A}.x", f"{A}.y"], "to": B, "sep": ":", "optional": 1},
        PAIR,
        STRING,
        [{"x": "p", "y": "q"}, {"x": "p"}, {"x": "p", "y": ""}],
        ["p:q", "p", ":"],
    ),
    "CEL": Sample(
        move, ENDS | {"up": "self / 2", "down": "self * 2"}, INTEGER, INTEGER, [8, 7, -1, 0], [4, 0, -3]
    ),
    "CEL on a list": Sample(
        move,
        ENDS | {"up": "self.map(x, {'x': x})", "down": "self.map(pair, pair.x)"},
        array(STRING),
        array(PAIR),
        [["p"], []],
        [[{"x": "p"}], [{"x": "p", "y": "q"}], []],
    ),
    "CEL on the object": Sample(
        move,
        ENDS | {"up": "object.metadata.name + '.' + self", "down": "self.substring(self.indexOf('.') + 1)"},
        STRING,
        STRING,
        ["p", "p.q", ""],
        ["w.p", "other.p", "w.p.q"],
    ),
}
