"""What holds for every rule: both ways to write it, conditions, `under`, and round trips."""

import json
import random
from itertools import product

import pytest

from crdbridge.loader.apps import load_app
from crdbridge.loader.resource import pipeline_of
from crdbridge.rules import fill, key, under
from tests.support.as_webhook import convert_as_webhook
from tests.support.rule_samples import SAMPLES
from tests.support.schemas import STRING, array, crd, fields, two_versions, widget

ON, OFF = "object.metadata.name == 'w'", "object.metadata.name != 'w'"
every_sample = pytest.mark.parametrize("sample", SAMPLES.values(), ids=SAMPLES)


def from_file(folder, old, new, *rules):
    (folder / "crd.json").write_text(json.dumps(crd(v1=old, v2=new)))
    steps = [{"between": ["v1", "v2"], "rules": rules}]
    (folder / "rules.yaml").write_text(json.dumps({"crd": "crd.json", "carry": False, "steps": steps}))
    return load_app(str(folder / "rules.yaml"))[0]


def converted(resource, obj, target):
    """The webhook's short cut must agree."""
    result = resource.convert(obj, target)
    assert convert_as_webhook(pipeline_of(resource), obj, target) == result
    return result


def assert_round_trips(resource, random_spec):
    """An object returns as it was, and so does an edit at the other version."""
    for (source, target), _ in product([("v1", "v2"), ("v2", "v1")], range(15)):
        obj = widget(source, random_spec(source))
        view = converted(resource, obj, target)
        assert converted(resource, view, source) == obj
        edited = view | {"spec": random_spec(target)}
        assert converted(resource, converted(resource, edited, source), target)["spec"] == edited["spec"]


@every_sample
def test_condition_decides_each_direction_in_a_file_and_in_python(tmp_path, sample):
    both = fields(a=sample.old, b=sample.new)
    old, new = {"a": sample.old_values[0]}, {"b": sample.new_values[0]}
    for when, up, down in [
        (None, new, old),
        (ON, new, old),
        (OFF, old, new),
        ({"up": ON, "down": OFF}, new, new),
        ({"up": OFF}, old, old),
    ]:
        written = {sample.function.__name__: sample.options | {"when": when}}
        python = two_versions(both, both, sample.rule(when=when), carry=False)
        for resource in (from_file(tmp_path, both, both, written), python):
            assert resource.convert(widget("v1", old), "v2")["spec"] == up, when
            assert resource.convert(widget("v2", new), "v1")["spec"] == down, when


@every_sample
def test_round_trip_loses_nothing_and_an_edit_wins(sample):
    chance = random.Random(0)
    resource = two_versions(fields(a=sample.old, z=STRING), fields(b=sample.new, z=STRING), sample.rule())

    def random_spec(version):
        name, values = ("a", sample.old_values) if version == "v1" else ("b", sample.new_values)
        return {"z": chance.choice("pq")} | chance.choice([{}, *({name: value} for value in values)])

    assert_round_trips(resource, random_spec)


@every_sample
@pytest.mark.parametrize("path", ["spec.l[]", "spec.l[name=p]"])
def test_round_trip_of_list_items_loses_nothing(sample, path):
    chance = random.Random(0)
    items = fields(l=array(fields(name=STRING, spec=fields(a=sample.old, b=sample.new))))
    resource = two_versions(items, items, key("spec.l", "name"), under([path], sample.rule()))

    def random_spec(version):
        name, values = ("a", sample.old_values) if version == "v1" else ("b", sample.new_values)
        names = chance.sample("pqr", chance.randrange(4))
        return {"l": [{"name": each, "spec": {name: chance.choice(values)}} for each in names]}

    first = widget("v1", {"l": [{"name": "p", "spec": {"a": sample.old_values[0]}}]})
    assert resource.convert(first, "v2")["spec"]["l"][0]["spec"] == {"b": sample.new_values[0]}
    assert_round_trips(resource, random_spec)


@pytest.mark.parametrize("one_way", [False, True])
def test_round_trip_of_a_computed_fill_loses_nothing(one_way):
    chance, both = random.Random(0), fields(a=STRING, b=STRING, z=STRING)
    resource = two_versions(both, both, fill("spec.b", "v2", expr="self.a + '!'", one_way=one_way))

    def random_spec(_):
        values = {"a": chance.choice("pq"), "b": chance.choice(["p!", "q!", ""])}
        return {"z": "z"} | {name: value for name, value in values.items() if chance.random() < 0.7}

    assert_round_trips(resource, random_spec)
