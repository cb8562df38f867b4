"""An entry is `homeless` only if the other version holds its value in no form."""

import json

import pytest

from crdbridge.rules import fill, only, split
from crdbridge_converters.carry.entry import entries_in
from crdbridge_converters.durations import SECOND, format_duration, parse_duration
from tests.support.schemas import INTEGER, STRING, array, fields, mapping, two_versions, widget

OLD, NEW = fields(timeout=STRING, note=STRING), fields(seconds=INTEGER)


def homeless(resource, spec):
    away = resource.convert(widget("v1", spec), "v2")
    assert resource.convert(away, "v1") == widget("v1", spec)
    return sorted((entry.path[-1], entry.homeless) for entry in entries_in(away))


def with_functions(up, down, old=OLD, new=NEW, holders=lambda spec: [spec]):
    def on_each(change):
        def convert(obj):
            for holder in holders(obj["spec"]):
                change(holder)

        return convert

    resource = two_versions(old, new)
    resource.converter("v1", "v2")(on_each(up))
    resource.converter("v2", "v1")(on_each(down))
    return resource


def needing(holder):
    holder["seconds"] = parse_duration(holder.pop("timeout")) // SECOND


def skipping(holder):
    if "timeout" in holder:
        needing(holder)


def assuming(holder):
    holder.setdefault("timeout", "2m")
    needing(holder)


def spelling(holder):
    holder["timeout"] = format_duration(holder.pop("seconds") * SECOND)


@pytest.mark.parametrize("up", [skipping, needing, assuming])
def test_value_that_a_function_moves_is_not_the_only_copy(up):
    found = homeless(with_functions(up, spelling), {"timeout": "2m", "note": "n"})
    assert found == [("note", True), ("timeout", False)]


@pytest.mark.parametrize("up", [lambda spec: spec.pop("timeout", None), lambda spec: spec.pop("timeout")])
def test_constant_from_a_function_leaves_the_only_copy(up):
    resource = with_functions(up, lambda spec: spec.update(timeout="30s"))
    assert homeless(resource, {"timeout": "2m"}) == [("timeout", True)]


@pytest.mark.parametrize("rules", [[], [only("spec.timeout", "v1")]])
def test_constant_from_fill_leaves_the_only_copy(rules):
    resource = two_versions(OLD, NEW, fill("spec.timeout", "v1", "30s"), *rules)
    assert homeless(resource, {"timeout": "2m"}) == [("timeout", True)]


def test_value_that_the_way_back_does_not_give_is_the_only_copy():
    assert homeless(with_functions(skipping, dict.clear), {"timeout": "2m"}) == [("timeout", True)]


def test_spelling_of_a_split_value_is_not_the_only_copy():
    rule = split("spec.at", ["spec.host", "spec.port"], ":")
    resource = two_versions(fields(at=STRING), fields(host=STRING, port=INTEGER), rule)
    assert homeless(resource, {"at": "db:080"}) == [("at", False)]


@pytest.mark.parametrize("container", [array, mapping])
def test_cost_does_not_grow_with_items(container):
    calls = []

    def holders(spec):
        calls.append(1)
        return spec["jobs"] if container is array else spec["jobs"].values()

    resource = with_functions(
        skipping, spelling, fields(jobs=container(OLD)), fields(jobs=container(NEW)), holders
    )

    def cost(count):
        jobs = {str(n): {"timeout": f"{n + 1}m"} for n in range(count)}
        calls.clear()
        away = resource.convert(
            widget("v1", {"jobs": list(jobs.values()) if container is array else jobs}), "v2"
        )
        assert [entry.homeless for entry in entries_in(away)] == [False] * count
        return len(calls)

    assert cost(1) == cost(50)


def test_entry_that_an_earlier_release_marked_homeless_restores_and_yields_to_an_edit():
    resource = with_functions(skipping, spelling)
    away = resource.convert(widget("v1", {"timeout": "2m"}), "v2")
    ((name, text),) = away["metadata"]["annotations"].items()
    away["metadata"]["annotations"][name] = json.dumps(json.loads(text) | {"homeless": True})
    assert resource.convert(away, "v1")["spec"] == {"timeout": "2m"}
    assert resource.convert(away | {"spec": {"seconds": 5}}, "v1")["spec"] == {"timeout": "5s"}
