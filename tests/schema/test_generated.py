"""Validation, pruning and defaulting of generated values, beside a real apiserver's dry runs."""

from random import Random

import pytest

from crdbridge_converters.schema.node import Schema
from crdbridge_converters.schema.paths import generic
from crdbridge_converters.schema.pruning import as_decoded, as_stored, pruned_places
from crdbridge_converters.schema.validation import violations
from crdbridge_converters.values import same
from tests.schema.generated import schema_from, value_from
from tests.support.api import CRDS, connect
from tests.support.schemas import crd, fields, widget
from tests.support.serving import unique, until

pytestmark = pytest.mark.apiserver
SCHEMAS, VALUES = 100, 8


def our_answer(schema, value):
    """What is stored, or None for a refusal.

    A create is refused for a malformed field of an embedded resource, which a stored object would lose.
    """
    stored = as_stored(schema, value)
    is_malformed = any(schema.at(generic(place)) for place in pruned_places(schema, value))
    return None if is_malformed or violations(schema, stored) else stored


def differences(api, seed):
    """Each schema is a field of one CRD."""
    random, group = Random(seed), f"{unique()}.generated.test"
    holders = {f"f{index}": fields(x=schema_from(random)) for index in range(SCHEMAS)}
    created = api.post(CRDS, json=crd(group=group, v1=fields(**holders)))
    assert created.is_success, created.text
    path = f"/apis/{group}/v1/namespaces/default/widgets"
    until(lambda: api.get(path).is_success)
    found, accepted = [], 0
    for name, holder in holders.items():
        schema = Schema(holder)
        for _ in range(VALUES):
            value = {"x": value_from(random, holder["properties"]["x"])}
            answer = api.post(path, json=widget("v1", {name: value}, group), params={"dryRun": "All"})
            assert answer.status_code in (201, 400, 422), answer.text
            accepted += answer.is_success
            theirs = as_decoded(None, answer.json()["spec"][name]) if answer.is_success else None
            if not same(theirs, ours := our_answer(schema, value)):
                found.append((holder["properties"]["x"], value, ours, theirs or answer.json().get("message")))
    api.delete(f"{CRDS}/widgets.{group}")
    assert 0.2 < accepted / (SCHEMAS * VALUES) < 0.8
    return found


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.soak) for seed in range(1, 60))])
def test_generated_values_are_judged_and_stored_as_by_the_apiserver(control_plane, seed):
    with connect(control_plane) as api:
        assert differences(api, seed) == []
