"""Format 2 of the carry annotations."""

import json

import pytest

from crdbridge.loader.resource import pipeline_of
from crdbridge_converters.carry.entry import INCOMPLETE, MARKER, TABLE, entries_in
from crdbridge_converters.errors import ConversionError
from crdbridge_converters.values import clone
from tests.support.schemas import INTEGER, STRING, array, fields, keyed, mapping, two_versions, widget

LEAVES = {"a": INTEGER, "b": STRING}
OLD = fields(size=INTEGER, keyed=keyed(), keyless=array(fields(name=STRING)))
NEW = fields(
    size=INTEGER,
    keyed=keyed(**LEAVES),
    keyless=array(fields(name=STRING, **LEAVES)),
    own=keyed(**LEAVES),
    map=mapping(INTEGER),
)


def items(count):
    return [{"name": f"item-{n}", "a": n, "b": f"b{n % 97}"} for n in range(count)]


def convert(obj, target, newest_format=3):
    pipeline = pipeline_of(two_versions(OLD, NEW))
    pipeline.newest_format = newest_format
    return pipeline.convert(clone(obj), target)


@pytest.fixture(scope="module")
def whole():
    return widget("v2", {"keyed": items(1000)})


@pytest.fixture
def away(whole):
    return convert(whole, "v1")


@pytest.mark.slow
@pytest.mark.parametrize("field", ["keyed", "keyless", "own", "map"])
def test_six_thousand_items_travel_whole(field):
    value = {f"key-{n}": n for n in range(6000)} if field == "map" else items(6000)
    obj = widget("v2", {"size": 1, field: value})
    away = convert(obj, "v1")
    assert TABLE in away["metadata"]["annotations"]
    assert convert(away, "v2") == obj


def test_bytes_do_not_depend_on_the_order_of_keys(whole, away):
    backwards = [dict(reversed(item.items())) for item in whole["spec"]["keyed"]]
    assert convert(widget("v2", {"keyed": backwards}), "v1") == away


def test_table_is_written_only_when_needed_and_readable(whole):
    assert TABLE not in convert(widget("v2", {"keyed": items(500)}), "v1")["metadata"]["annotations"]
    assert convert(whole, "v1", newest_format=1)["metadata"] == {"name": "w", "labels": {INCOMPLETE: "v2"}}


def test_table_is_read_while_an_old_replica_lives(whole, away):
    assert convert(away, "v2", newest_format=1) == whole


@pytest.mark.parametrize("newest_format", [1, 2])
def test_table_that_an_old_replica_passed_on_is_kept_and_format_1_wins(whole, away, newest_format):
    passed_on = away | {"apiVersion": "test.io/v2"}
    passed_on["spec"]["keyed"][0]["a"] = -1
    returned = convert(convert(passed_on, "v1", newest_format), "v2")
    assert returned["spec"]["keyed"] == [whole["spec"]["keyed"][0] | {"a": -1}, *whole["spec"]["keyed"][1:]]


def test_format_1_wins_over_the_table(away):
    edited = convert(widget("v2", {"keyed": [{"name": "item-0", "a": -1}]}), "v1", newest_format=1)
    away["metadata"]["annotations"] |= edited["metadata"]["annotations"]
    assert len(entries_in(away)) == 2000
    assert convert(away, "v2")["spec"]["keyed"][0] == {"name": "item-0", "a": -1, "b": "b0"}


def test_entry_goes_with_its_marker(away):
    annotations = away["metadata"]["annotations"]
    del annotations[next(key for key, text in annotations.items() if text == MARKER)]
    assert len(entries_in(away)) == 1999


def test_stored_marker_without_a_table_fails_no_read():
    stored = widget("v1", {"size": 1}, annotations={"carry.crdbridge/abc": MARKER})
    read = two_versions(OLD, NEW, storage="v1").convert(stored, "v2")
    assert read == widget("v2", {"size": 1}, labels={INCOMPLETE: "v1"})


def wide(count=500):
    """Its table leaves no room for markers."""
    return {"map": {"k": 1}, "keyed": [item | {"b": item["b"].ljust(480, "x")} for item in items(count)]}


def pruned(whole, staying, **options):
    """What the apiserver does to find what an apply keeps."""
    away, other = (convert(widget("v2", spec), "v1", **options) for spec in (whole, staying))
    kept = other["metadata"]["annotations"].keys() & away["metadata"]["annotations"].keys()
    away["metadata"]["annotations"] = {key: away["metadata"]["annotations"][key] for key in kept}
    return convert(away, "v2")


@pytest.mark.slow
def test_table_without_markers_shows_a_field_that_is_gone_and_refuses_a_part_of_one():
    assert pruned(wide(), wide())["spec"] == wide()
    without_map = {"keyed": wide()["keyed"]}
    assert pruned(wide(), without_map)["spec"] == without_map
    for count in (499, 350):
        with pytest.raises(ConversionError, match="with a patch or an update"):
            pruned(wide(), wide(count))


def test_table_has_no_checksums_while_a_replica_would_not_write_them():
    annotations = convert(widget("v2", wide()), "v1", newest_format=2)["metadata"]["annotations"]
    assert annotations.keys() == {TABLE} and annotations[TABLE].startswith('{"format":2,')


GROUP = {"rows": 1, "version": "v2", "path": [0, 1, 2], "parent": 1, "value": 3, "homeless": True}
SOUND = {
    "format": 2,
    "kind": "Widget.test.io",
    "marked": False,
    "groups": [GROUP],
    "columns": [["spec"], ["map"], ["k"], [7]],
}


def with_table(table):
    return widget("v1", {"size": 1}, annotations={TABLE: json.dumps(table)})


def test_stored_format_opens():
    assert convert(with_table(SOUND), "v2") == widget("v2", {"size": 1, "map": {"k": 7}})


@pytest.mark.parametrize(
    "damage",
    [
        {"kind": "Gadget.test.io"},
        {"unknown": 1},
        {"columns": [["spec"], ["map"], ["k"], []]},
        {"columns": [["spec"], ["map"], [5], [7]]},
        {"columns": [["spec"], ["map"], ["k"], ["not a number"]], "groups": [GROUP | {"op": "unset"}]},
        *({"groups": [GROUP | bad]} for bad in ({"value": 4}, {"value": -1}, {"parent": 9}, {"rows": 10**9})),
        {"groups": [GROUP | {"rows": 5000}]},
    ],
)
def test_garbage_is_dropped(damage):
    obj = with_table(SOUND | damage)
    assert entries_in(obj) == []
    assert convert(obj, "v2") == widget("v2", {"size": 1})


def test_later_format_is_passed_on():
    obj = with_table(SOUND | {"format": 3})
    assert convert(obj, "v2")["metadata"] == obj["metadata"]
