"""What one release carried, read and written by another."""

import json

import pytest

from crdbridge import Resource
from crdbridge.loader.resource import pipeline_of
from crdbridge.rules import duration, fill, move
from crdbridge_converters.schema.pruning import as_stored
from tests.support.schemas import INTEGER, STRING, array, crd, fields, two_versions, widget

SPEC = {"tier": "silver", "hooks": [{"run": "a", "shell": "sh"}, {"run": "b"}, {"run": "c", "shell": "bash"}]}


def release(added=None, rules=(), direct=False, tier=STRING):
    """v1 is stored. `added` is a further field of each hook, in every version."""
    more = {"mode": added} if added else {}
    poor = fields(hooks=array(fields(run=STRING, **more)))
    rich = fields(hooks=array(fields(run=STRING, shell=STRING, **more)), **{"tier": tier} if tier else {})
    resource = Resource.from_crd(crd("v1", v1=poor, v2=rich, v3=rich))
    resource.between("v1", "v2", *rules)
    resource.between("v2", "v3")
    if direct:
        resource.between("v1", "v3")
    return resource


def stored(resource, obj):
    return as_stored(pipeline_of(resource).schemas["v1"], resource.convert(obj, "v1"))


def read(resource, obj, version):
    return resource.convert(stored(resource, obj), version)


def without_mode(spec):
    hooks = [{key: value for key, value in hook.items() if key != "mode"} for hook in spec["hooks"]]
    return spec | {"hooks": hooks}


def annotations(obj):
    return obj["metadata"].get("annotations", {})


CHANGES = {
    "default": lambda: release(STRING | {"default": "fast"}),
    "fill": lambda: release(STRING, [fill("spec.hooks[].mode", "v2", "fast")]),
    "direct step": lambda: release(direct=True),
    "all three": lambda: release(
        STRING | {"default": "x"}, [fill("spec.hooks[].mode", "v2", "y")], direct=True
    ),
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("written_at", ["v2", "v3"])
def test_harmless_change_loses_no_carried_value(change, written_at):
    first, second = release(), CHANGES[change]()
    obj = stored(first, widget(written_at, SPEC))
    for version in ("v3", "v2", "v3", "v2"):
        view = read(second, obj, version)
        assert without_mode(view["spec"]) == SPEC
        obj = stored(second, view)


EARLY_BUILD = {
    "carry.crdbridge/ca84b35c9dbb9bb4ada1": '{"format":1,"version":"v2",'
    '"path":["spec","hooks",["b61654bad1e62f2d",0,1],"shell"],"parent":3,"value":"sh","homeless":true}'
}
"""It names no kind, and its item's digest counts the filled value."""
LATER_BUILD = {
    "carry.crdbridge/ea1157865b250565dba7": '{"format":1,"version":"Widget.test.io","version":"v2",'
    '"path":["spec","hooks",["653a15c7b55227be",0,1],"shell"],"parent":3,"value":"sh","homeless":true}'
}


@pytest.mark.parametrize("written", [EARLY_BUILD, LATER_BUILD])
@pytest.mark.parametrize("newest_format", [1, 2])
def test_what_any_build_of_0_1_0_stored_opens_and_is_written_as_the_last_wrote_it(written, newest_format):
    resource = CHANGES["fill"]()
    pipeline_of(resource).newest_format = newest_format
    view = resource.convert(widget("v1", {"hooks": [{"run": "a"}]}, annotations=written), "v2")
    assert view == widget("v2", {"hooks": [{"run": "a", "mode": "fast", "shell": "sh"}]})
    assert annotations(stored(resource, view)) == LATER_BUILD


@pytest.mark.parametrize("change", ["fill", "direct step"])
@pytest.mark.parametrize("read_at", ["v2", "v3"])
def test_the_release_before_finds_what_the_next_wrote(change, read_at):
    """As in a rollout or a rollback, which leave the CRD as the later release has it."""
    earlier = release(STRING if change == "fill" else None)
    obj = stored(CHANGES[change](), widget("v3", SPEC))
    assert without_mode(read(earlier, obj, read_at)["spec"]) == SPEC


def test_edit_at_one_version_reaches_the_other_whichever_route_wrote_the_value():
    second = release(direct=True)
    view = read(second, stored(release(), widget("v3", SPEC)), "v3")
    del view["spec"]["tier"]
    view["spec"]["hooks"][0]["shell"] = "zsh"
    assert read(second, view, "v2")["spec"] == view["spec"]


def test_direct_step_keeps_its_own_meaning_beside_a_value_from_the_detour():
    def three(direct):
        resource = Resource.from_crd(
            crd(
                "v1",
                v1=fields(a=STRING, t=INTEGER),
                v2=fields(tier=STRING, t=STRING),
                v3=fields(b=STRING, tier=STRING, t=STRING),
            )
        )
        seconds = duration("spec.t", "spec.t")
        resource.between("v2", "v1", seconds)
        resource.between("v2", "v3")
        if direct:
            resource.between("v3", "v1", seconds, move("spec.b", "spec.a"))
        return resource

    obj = stored(three(False), widget("v3", {"tier": "gold", "t": "90s"}))
    obj["spec"]["a"] = "x"
    view = read(three(True), obj, "v3")
    assert view["spec"] == {"b": "x", "tier": "gold", "t": "90s"} and not annotations(view)
    assert stored(three(True), view)["spec"] == {"a": "x", "t": 90}


def test_item_that_differs_in_a_written_value_does_not_take_anothers():
    second = release(STRING | {"default": "fast"})
    obj = stored(release(), widget("v3", {"hooks": [{"run": "a", "shell": "sh"}]}))
    obj["spec"]["hooks"] = [{"run": "a", "mode": "slow"}, {"run": "a"}]
    assert read(second, obj, "v3")["spec"]["hooks"] == [
        {"run": "a", "mode": "slow"},
        {"run": "a", "mode": "fast", "shell": "sh"},
    ]


NARROWED = {"enum": lambda: release(tier=STRING | {"enum": ["gold"]}), "no field": lambda: release(tier=None)}


@pytest.mark.parametrize("narrowed", NARROWED)
@pytest.mark.parametrize("version", ["v2", "v3"])
def test_value_that_a_release_cannot_place_waits_for_one_that_can(narrowed, version):
    first, second = release(), NARROWED[narrowed]()
    view = read(second, stored(first, widget("v3", SPEC)), version)
    assert "tier" not in view["spec"]
    view["spec"]["hooks"].append({"run": "d"})
    assert read(first, stored(second, view), "v3")["spec"] == view["spec"] | {"tier": "silver"}


def test_waiting_value_gives_way_to_a_new_one_and_goes_with_its_parent():
    first, second = release(), NARROWED["enum"]()
    view = read(second, stored(first, widget("v3", SPEC)), "v2")
    replaced = view | {"spec": view["spec"] | {"tier": "gold"}}
    assert read(first, stored(second, replaced), "v3")["spec"]["tier"] == "gold"
    del view["spec"]
    assert not annotations(stored(second, view))


def test_annotations_of_another_kind_do_not_apply_and_leave_its_own_alone():
    old, new = fields(a=STRING), fields(a=STRING, b=STRING, c=STRING)
    gadgets = Resource.from_crd(crd("v1", kind="Gadget", v1=old, v2=new))
    gadgets.between("v1", "v2")
    copied = annotations(two_versions(old, new).convert(widget("v2", {"a": "1", "b": "theirs"}), "v1"))
    gadget = gadgets.convert(widget("v2", {"a": "1", "c": "own"}) | {"kind": "Gadget"}, "v1")
    gadget["metadata"]["annotations"] |= copied
    assert gadgets.convert(gadget, "v2")["spec"] == {"a": "1", "c": "own"}
    [text] = copied.values()
    assert json.loads(text)["version"] == "v2"
