"""What the apiserver's decoder changes in an object."""

import pytest

from crdbridge_converters.schema.node import Schema
from crdbridge_converters.schema.pruning import as_decoded
from crdbridge_converters.values import encode


@pytest.mark.parametrize(
    ("given", "decoded"),
    [
        (90.0, 90),
        (-1e18, -(10**18)),
        (1.5e17, 15 * 10**16),
        (1.5, 1.5),
        (2**63, 2.0**63),
        (-(2**63), -(2**63)),
        (-(2**63) - 1, -(2.0**63)),
        ("[null]", "[null]"),
    ],
)
def test_number_is_decoded_wherever_it_stands(given, decoded):
    for holding in (lambda v: {"a": v}, lambda v: {"a": v, "b": "c"}, lambda v: {"a": [1, v]}):
        assert encode(as_decoded(None, holding(given))) == encode(holding(decoded))


def test_null_is_dropped_or_defaulted_and_the_result_is_a_copy():
    schema = Schema({"properties": {"a": {"type": "string"}, "b": {"default": 1}}})
    assert as_decoded(schema, {"a": None, "b": None}) == {"b": 1}
    plain = {"c": [1]}
    assert as_decoded(schema, plain)["c"] is not plain["c"]
