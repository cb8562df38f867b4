"""While the file's CRD differs from the live one, no field that either declares is lost."""

from itertools import product

import pytest

from crdbridge.loader.resource import registry_of
from crdbridge.rules import move
from crdbridge_converters.carry.entry import entries_in
from crdbridge_converters.crd import Crd
from crdbridge_converters.pipeline import Pipeline
from crdbridge_converters.schema.pruning import prune
from crdbridge_converters.values import clone
from tests.support.schemas import STRING, crd, fields, two_versions, widget


def converter(live, file, *rules):
    """`live` and `file` each give the names of v1's fields and of v2's."""
    old, new = (fields(**dict.fromkeys(names, STRING)) for names in file)
    resource = two_versions(old, new, *rules)
    old, new = (fields(**dict.fromkeys(names, STRING)) for names in live)
    crds = {"live": Crd(crd(v1=old, v2=new)), "file": registry_of(resource).crd}
    pipeline = Pipeline(registry_of(resource), crds["live"], True)
    return lambda obj, version: pipeline.convert(clone(obj), version), crds


@pytest.mark.parametrize(("live_v1", "file_v1"), list(product(["", "l", "f", "lf"], repeat=2)))
@pytest.mark.parametrize("names", ["l", "f", "lf"])
def test_field_of_either_crd_is_kept(live_v1, file_v1, names):
    convert, crds = converter((live_v1, "l"), (file_v1, "f"))
    obj = widget("v2", dict.fromkeys(names, "1"))
    away = convert(obj, "v1")
    if len(names) == 1:
        prune(crds["live" if names == "l" else "file"].versions["v1"].schema, away)
    back = convert(away, "v2")
    # A field that both CRDs have at v1, and only one at v2, may end up carried for v1.
    carried = {entry.path[-1]: entry.value for entry in entries_in(back) if entry.op == "set"}
    assert back["spec"] | carried == obj["spec"]
    assert set(carried) <= set(live_v1) & set(file_v1)


def test_carried_field_of_the_file_does_not_cost_a_field_of_the_live_crd():
    convert, _ = converter(("al", "bl"), ("a", "bf"), move("spec.a", "spec.b"))
    stored = convert(widget("v2", {"b": "1", "f": "2"}), "v1")
    stored["spec"]["l"] = "3"
    assert convert(stored, "v2") == widget("v2", {"b": "1", "f": "2", "l": "3"})


def test_field_that_the_file_drops_stays_visible_and_can_be_deleted():
    convert, _ = converter(("g", "g"), ("", "g"))
    away = convert(widget("v2", {"g": "1"}), "v1")
    assert away == widget("v1", {"g": "1"})
    assert convert(away | {"spec": {}}, "v2") == widget("v2", {})


def test_field_that_the_file_drops_is_carried_once_the_object_shows_the_files_crd():
    convert, crds = converter(("g", "g"), ("", "gf"))
    obj = widget("v2", {"g": "1", "f": "2"})
    away = convert(obj, "v1")
    prune(crds["file"].versions["v1"].schema, away)
    assert convert(away, "v2")["spec"] == obj["spec"]


def test_edit_of_a_field_that_the_file_adds_beats_its_carried_value():
    convert, _ = converter(("", "g"), ("g", "g"))
    away = convert(widget("v2", {"g": "old"}), "v1")
    assert len(entries_in(away)) == 1
    assert convert(away | {"spec": {"g": "new"}}, "v2") == widget("v2", {"g": "new"})
