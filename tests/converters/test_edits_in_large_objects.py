"""An edit undoes only what it touches, however large the object is."""

import pytest

from crdbridge import Resource
from crdbridge.rules import key
from tests.support.schemas import INTEGER, STRING, array, crd, fields, keyed, mapping, widget

UNITS = {"Ki": 1024, None: 1}
OLD_DISK = {"size": INTEGER, "unit": STRING, "note": STRING, "quota": INTEGER, "quotaUnit": STRING}
NEW_DISK = {"bytes": INTEGER, "quotaBytes": INTEGER}
SHAPES = {
    "keyed": lambda disk: keyed(**disk),
    "keyless": lambda disk: array(fields(name=STRING, **disk)),
    "map": lambda disk: mapping(fields(name=STRING, **disk)),
}


def each_disk(obj):
    disks = obj["spec"]["disks"]
    return list(disks.values()) if isinstance(disks, dict) else disks


def disks_resource(shape, calls):
    old, new = (fields(disks=SHAPES[shape](disk)) for disk in (OLD_DISK, NEW_DISK))
    resource = Resource.from_crd(crd("v1", v1=old, v2=new))

    @resource.converter("v1", "v2")
    def up(obj):
        calls.append("up")
        for disk in each_disk(obj):
            disk["bytes"] = disk.pop("size", 0) * UNITS[disk.pop("unit", None)]
            disk["quotaBytes"] = disk.pop("quota", 0) * UNITS[disk.pop("quotaUnit", None)]

    @resource.converter("v2", "v1")
    def down(obj):
        for disk in each_disk(obj):
            disk["size"], disk["quota"] = disk.pop("bytes"), disk.pop("quotaBytes")

    return resource


def edit_every_second(shape, count):
    """What was written, what reads back, and how many conversions that took."""
    calls = []
    resource = disks_resource(shape, calls)
    disks = [
        {"name": f"d{n}", "size": 2, "unit": "Ki", "note": "n", "quota": 3, "quotaUnit": "Ki"}
        for n in range(count)
    ]
    view = resource.convert(
        widget("v1", {"disks": {d["name"]: d for d in disks} if shape == "map" else disks}), "v2"
    )
    for disk in each_disk(view)[::2]:
        disk["bytes"] = 4096
    calls.clear()
    return disks, each_disk(resource.convert(view, "v1")), len(calls)


@pytest.mark.parametrize("shape", SHAPES)
def test_untouched_items_get_their_values_back_in_about_as_many_conversions_at_any_size(shape):
    written, found, conversions = edit_every_second(shape, 200)
    assert found[1::2] == written[1::2]
    for was, now in zip(written[::2], found[::2], strict=True):
        assert now == {"name": was["name"], "size": 4096, "note": "n", "quota": 3, "quotaUnit": "Ki"}
    assert conversions <= 1.1 * edit_every_second(shape, 20)[2]


def merging(lists, item, *rules):
    resource = Resource.from_crd(
        crd("v1", v1=fields(main=array(item), extra=lists(item)), v2=fields(all=array(item)))
    )
    resource.between("v1", "v2", *rules)

    @resource.converter("v1", "v2")
    def up(obj):
        spec = obj["spec"]
        spec["all"] = spec.pop("main", []) + spec.pop("extra", [])

    @resource.converter("v2", "v1")
    def down(obj):
        obj["spec"]["main"] = obj["spec"].pop("all")

    return resource


def as_set(item):
    return array(item) | {"x-kubernetes-list-type": "set"}


@pytest.mark.parametrize("lists", [array, as_set])
@pytest.mark.parametrize(
    ("edited", "main", "extra"),
    [
        ("abcd", "ab", "cd"),
        ("abxd", "abx", "d"),
        ("abcx", "ab", "cx"),
        ("xbcd", "xb", "cd"),
        ("abd", "ab", "d"),
        ("abdc", "ab", "dc"),
        ("abcxd", "ab", "cxd"),
        ("abcdx", "ab", "cdx"),
        ("ab", "ab", ""),
    ],
)
def test_edit_of_a_merged_list_moves_no_untouched_item(lists, edited, main, extra):
    resource = merging(lists, STRING)
    view = resource.convert(widget("v1", {"main": ["a", "b"], "extra": ["c", "d"]}), "v2")
    view["spec"]["all"] = list(edited)
    back = resource.convert(view, "v1")
    assert (back["spec"]["main"], back["spec"].get("extra", [])) == (list(main), list(extra))
    assert resource.convert(back, "v2")["spec"] == view["spec"]


@pytest.mark.parametrize("lists", [array, lambda item: keyed(n=INTEGER)])
def test_edited_item_with_a_key_stays_in_its_list(lists):
    resource = merging(lists, fields(name=STRING, n=INTEGER), key("spec.main", "name"))
    a, c, d = ({"name": name, "n": 1} for name in "acd")
    view = resource.convert(widget("v1", {"main": [a], "extra": [c, d]}), "v2")
    view["spec"]["all"][1]["n"] = 2
    assert resource.convert(view, "v1")["spec"] == {"main": [a], "extra": [c | {"n": 2}, d]}


def test_merged_list_that_had_only_the_second_part_keeps_it():
    resource = merging(array, STRING)
    view = resource.convert(widget("v1", {"extra": ["c", "d"]}), "v2")
    view["spec"]["all"][0] = "x"
    assert resource.convert(view, "v1")["spec"] == {"extra": ["x", "d"]}
