"""Each rule takes a field's manager along with its value."""

import pytest

from crdbridge.rules import fill, move
from tests.lifecycle.test_translation import owned, repair, tree
from tests.support.rule_samples import PAIR, SAMPLES
from tests.support.schemas import STRING, fields, keyed


def paths_of(name, value):
    """A list is owned whole, and an object field by field."""
    return [f"{name} {key}" for key in value] if isinstance(value, dict) else [name]


@pytest.mark.parametrize("sample", SAMPLES.values(), ids=SAMPLES)
def test_manager_of_the_old_field_gets_the_new_one_and_no_other(sample):
    old, new = sample.old_values[0], sample.new_values[0]
    result = repair(
        fields(a=sample.old, z=STRING),
        fields(b=sample.new, z=STRING),
        [sample.rule()],
        {"a": old, "z": "z"},
        mine=tree(*paths_of("a", old)),
        other=tree("z"),
    )
    assert [each["fieldsV1"] for each in result.entries] == [tree(*paths_of("b", new)), tree("z")]
    assert {each["apiVersion"] for each in result.entries} == {"test.io/v2"} and not result.dropped


def test_joined_value_belongs_to_the_managers_of_both_parts():
    rules, spec = [SAMPLES["join fields"].rule()], {"a": {"x": "p", "y": "q"}}
    result = repair(fields(a=PAIR), fields(b=STRING), rules, spec, first=tree("a x"), second=tree("a y"))
    assert owned(result) == {"first": ["spec.b"], "second": ["spec.b"]}


def test_computed_fill_belongs_to_the_manager_of_what_it_reads():
    result = repair(
        fields(a=STRING, z=STRING),
        fields(a=STRING, b=STRING, z=STRING),
        [fill("spec.b", "v2", expr="self.a + '!'")],
        {"a": "p", "z": "z"},
        mine=tree("a"),
        other=tree("z"),
    )
    assert owned(result) == {"mine": ["spec.a", "spec.b"], "other": ["spec.z"]}


@pytest.mark.parametrize(
    "options",
    [{"when": "object.spec.z == 'z'"}, {"up": "self + object.spec.z", "down": "self.substring(0, 1)"}],
)
def test_field_keeps_its_manager_where_the_rule_reads_another_managers_field(options):
    result = repair(
        fields(a=STRING, z=STRING),
        fields(b=STRING, z=STRING),
        [move("spec.a", "spec.b", **options)],
        {"a": "p", "z": "z"},
        mine=tree("a"),
        other=tree("z"),
    )
    assert {"spec.b", "spec.z"} & set(owned(result)["mine"]) == {"spec.b"}
    assert "spec.z" in owned(result)["other"] and not result.dropped


def test_field_moved_into_a_picked_item_keeps_its_manager():
    rules = [move("spec.a", "spec.l[name=p].x")]
    result = repair(fields(a=STRING), fields(l=keyed(x=STRING)), rules, {"a": "1"}, mine=tree("a"))
    assert "spec.l[].x" in owned(result)["mine"]
