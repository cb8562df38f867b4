"""The release's rules files and programs convert as they did, and what it carried comes back whole."""

import json
import re

import pytest

from crdbridge_converters.carry.outlines import OUTLINE
from tests.released.frozen import convert, last_build_inputs, run_convert, sample

ROUND_TRIPS, ONE_WAY = sample("conversions")["round trips"], sample("conversions")["one way"]


def without_kinds(objects):
    """Today's annotations name the kind in a first "version", which the release's reader passes over."""
    return json.loads(re.sub(r'\\"version\\":\\"[^\\]*\\",(?=\\"version\\")', "", json.dumps(objects)))


def without_outlines(objects):
    """They are of format 3, which the release passes on."""
    for obj in objects:
        annotations = obj["metadata"].get("annotations", {})
        for key in [key for key in annotations if key.startswith(OUTLINE)]:
            assert json.loads(annotations.pop(key))["format"] == 3
    return objects


@pytest.mark.parametrize("name", ROUND_TRIPS)
def test_what_the_release_carried_comes_back_whole(name):
    case = ROUND_TRIPS[name]
    version = case["given"][0]["apiVersion"]
    assert convert(case["app"], case["converted"], version) == case["given"]


@pytest.mark.parametrize("name", ROUND_TRIPS | ONE_WAY)
def test_conversion_gives_what_the_release_gave(name):
    """Annotations too, since the release's replicas read them during a rollout and after a rollback."""
    case = (ROUND_TRIPS | ONE_WAY)[name]
    converted = without_outlines(convert(case["app"], case["given"], case["to"]))
    assert without_kinds(converted) == case["converted"]


@pytest.mark.parametrize("name", last_build_inputs())
def test_what_the_last_build_carried_comes_back_whole(name):
    (app, given, _), stored = last_build_inputs()[name], sample("last-conversions")[name]
    table = json.loads(stored["metadata"]["annotations"].get("carry.crdbridge/compact", "{}"))
    assert table.get("marked") == {"table with markers": True, "table without markers": False}.get(name)
    assert convert(app, [stored], given["apiVersion"]) == [given]


def test_object_that_the_release_labelled_incomplete_is_not_written_back():
    case = ONE_WAY["incomplete"]
    done = run_convert(case["app"], case["converted"], "v2")
    assert done.returncode == 1 and "carry.crdbridge/incomplete" in done.stderr


def test_samples_have_every_kind_of_entry():
    entries = [
        json.loads(text)
        for case in ROUND_TRIPS.values()
        for obj in case["converted"]
        for key, text in obj["metadata"]["annotations"].items()
        if key.startswith("carry.crdbridge/")
    ]
    steps = [step for entry in entries for step in entry["path"]]
    assert {entry.get("op", "set") for entry in entries} == {"set", "unset", "order"}
    assert {entry.get("homeless", False) for entry in entries} == {True, False}
    assert {type(step) for step in steps} == {str, dict, list}
    assert {len(step) for step in steps if isinstance(step, list)} == {2, 3}
