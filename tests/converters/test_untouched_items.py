"""Seeded edits at v2 to lists and maps of many shapes. What they did not touch returns to v1 as it was."""

import copy
import random
from collections.abc import Callable
from dataclasses import dataclass

import pytest

from crdbridge import ConversionError, Resource
from tests.support.schemas import INTEGER, STRING, array, crd, fields, keyed, mapping, widget

INCOMPLETE = "carry.crdbridge/incomplete"


def seconds(text):
    return int(text[:-1]) * {"m": 60, "s": 1}[text[-1]]


def job_up(job):
    limit = job.pop("limit", None)
    job.pop("note", None)
    job["wait"] = seconds(job["wait"])
    return job, limit


def job_within_limit(job):
    job, limit = job_up(job)
    if limit is not None and job["wait"] > limit:
        raise ValueError("it waits past its limit")
    return job


@dataclass(frozen=True)
class Item:
    """`make` gives the nth item at v1, and `edit` changes one at v2."""

    old: dict
    new: dict
    make: Callable
    up: Callable
    down: Callable
    edit: Callable


DURATION = Item(STRING, INTEGER, lambda n: f"{n + 1}m", seconds, lambda s: f"{s}s", lambda s: s + 1)


def job(up):
    return Item(
        fields(name=STRING, wait=STRING, note=STRING, limit=INTEGER),
        fields(name=STRING, wait=INTEGER),
        lambda n: {"name": f"j{n}", "wait": "2m", "note": f"n{n}", "limit": 120},
        up,
        lambda job: job | {"wait": f"{job['wait']}s"},
        lambda job: job | {"wait": 121},
    )


JOB, STRICT_JOB = job(lambda each: job_up(each)[0]), job(job_within_limit)


def as_list(item):
    return array(item)


def as_keyed(item):
    return keyed(**{name: schema for name, schema in item["properties"].items() if name != "name"})


@dataclass(frozen=True)
class Shape:
    item: Item
    container: Callable
    name_at_v2: str = "items"
    outer: Callable | None = None
    """A list of groups, each of which has a container of items."""


SHAPES = {
    "durations": Shape(DURATION, as_list),
    "map of scalars": Shape(DURATION, mapping),
    "keyed": Shape(JOB, as_keyed),
    "keyless": Shape(JOB, as_list),
    "moved keyed": Shape(JOB, as_keyed, "elsewhere"),
    "moved keyless": Shape(JOB, as_list, "elsewhere"),
    "moved map": Shape(DURATION, mapping, "elsewhere"),
    "nested keyed": Shape(JOB, as_keyed, outer=as_keyed),
    "nested durations": Shape(DURATION, as_list, outer=as_keyed),
    "nested and moved": Shape(JOB, as_keyed, "elsewhere", outer=as_keyed),
    "raises": Shape(STRICT_JOB, as_keyed),
}


def holders(spec):
    return spec.get("groups", [spec])


def resource_of(shape, storage):
    def spec(name, item):
        own = {name: shape.container(item)}
        return fields(groups=shape.outer(fields(name=STRING, **own))) if shape.outer else fields(**own)

    def convert(obj, source, target, function):
        for holder in holders(obj["spec"]):
            items = holder.pop(source)
            if isinstance(items, dict):
                holder[target] = {key: function(item) for key, item in items.items()}
            else:
                holder[target] = [function(item) for item in items]

    item, moved = shape.item, shape.name_at_v2
    resource = Resource.from_crd(crd(storage, v1=spec("items", item.old), v2=spec(moved, item.new)))
    resource.converter("v1", "v2")(lambda obj: convert(obj, "items", moved, item.up))
    resource.converter("v2", "v1")(lambda obj: convert(obj, moved, "items", item.down))
    return resource


def spec_of(shape, count):
    def items(numbers):
        made = {f"k{n}": shape.item.make(n) for n in numbers}
        return made if shape.container is mapping else list(made.values())

    if not shape.outer:
        return {"items": items(range(count))}
    return {"groups": [{"name": f"g{n}", "items": items(range(n, n + 6))} for n in range(0, count, 6)]}


def edit(shape, written, view, chance, share):
    """Edits, deletes and reorders the view's items. Returns each untouched one by where it is now."""
    untouched = {}
    for group, (old, new) in enumerate(zip(holders(written), holders(view), strict=True)):
        items = new[shape.name_at_v2]
        is_map = isinstance(items, dict)
        kept = [key for key in (items if is_map else range(len(items))) if chance.random() > share / 4]
        if chance.random() < 0.5:
            chance.shuffle(kept)
        edited = {}
        for position, key in enumerate(kept):
            if chance.random() < share:
                edited[key] = shape.item.edit(items[key])
            else:
                edited[key] = items[key]
                untouched[group, key if is_map else position] = old["items"][key]
        new[shape.name_at_v2] = edited if is_map else list(edited.values())
    return untouched


def edited_view(name, count, seed, share, storage="v2"):
    shape = SHAPES[name]
    resource, written = resource_of(shape, storage), spec_of(shape, count)
    view = resource.convert(widget("v1", copy.deepcopy(written)), "v2")
    return resource, view, edit(shape, written, view["spec"], random.Random(seed), share)


def assert_restored(resource, view, untouched):
    back = resource.convert(view, "v1")
    assert INCOMPLETE not in back["metadata"].get("labels", {})
    assert {(group, key): holders(back["spec"])[group]["items"][key] for group, key in untouched} == untouched
    assert resource.convert(back, "v2")["spec"] == view["spec"]


@pytest.mark.slow
@pytest.mark.parametrize("name", SHAPES)
def test_untouched_items_return_as_written_and_every_edit_holds(name):
    for seed in range(15):
        assert_restored(*edited_view(name, 12, seed, share=0.4))


@pytest.mark.slow
@pytest.mark.parametrize("name", SHAPES)
def test_so_do_those_of_300_items(name):
    assert_restored(*edited_view(name, 300, seed=0, share=0.01 if name == "raises" else 0.5))


@pytest.mark.slow
def test_function_that_raises_for_too_many_items_drops_nothing_silently():
    """An exception does not say which item caused it, so each costs conversions of its own."""
    resource, view, _ = edited_view("raises", 300, seed=0, share=0.9)
    assert resource.convert(view, "v1")["metadata"]["labels"] == {INCOMPLETE: "v2"}
    with pytest.raises(ConversionError, match="too many carried values"):
        resource_of(SHAPES["raises"], "v1").convert(view, "v1")
