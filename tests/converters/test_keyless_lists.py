"""A client edits a list without a key at v1, which lacks each step's `shell`."""

import copy
import random

import pytest

from crdbridge import Resource
from crdbridge.convert.effects import without_entries
from crdbridge.loader.resource import pipeline_of
from crdbridge.rules import duration, key, move
from crdbridge_converters.carry.entry import INCOMPLETE, entries_in
from crdbridge_converters.carry.items import AmbiguousItems
from crdbridge_converters.carry.outlines import OUTLINE
from crdbridge_converters.schema.pruning import as_stored
from tests.support.schemas import INTEGER, STRING, array, crd, fields, two_versions, widget

BY_POSITION = key("spec.steps", by_position=True)


def steps_of(**more):
    return fields(steps=array(fields(run=STRING, image=STRING, **more)))


def resource_of(*rules, storage="v2", **more):
    return two_versions(steps_of(**more), steps_of(shell=STRING, **more), *rules, storage=storage)


def steps(text):
    """Each word is run/image/shell, or less."""
    words = [zip(("run", "image", "shell"), word.split("/"), strict=False) for word in text.split()]
    return [{name: value for name, value in word if value} for word in words]


def edited(resource, written, now, at="v2"):
    view = resource.convert(widget(at, {"steps": written}), "v1")
    return view | {"spec": {"steps": now}}


def after(resource, written, now, at="v2"):
    back = resource.convert(edited(resource, written, now, at), at)
    assert back["metadata"] == {"name": "w"}
    return back["spec"]["steps"]


EDITS = {
    "an edit": ("build/go/a test/py/b", "build/go2/a test/py/b"),
    "an insert": ("build/go/a test/py/b", "lint/js build/go/a test/py/b"),
    "a removal": ("build/go/a test/py/b", "test/py/b"),
    "a reorder": ("build/go/a test/py/b", "test/py/b build/go/a"),
    "all at once": ("build/go/a test/py/b vet/c/c", "test/py3/b lint/js make/go/a"),
    "a field removed": ("build/go/a test/py/b", "build//a test/py/b"),
    "an item that shares nothing": ("build/go/a test/py/b", "lint/js test/py/b"),
    "a new item elsewhere with what all share": ("build/go/a test/go/b", "test/go/b lint/go"),
    "an edit that leaves what all share": ("build/go/a test/go/b", "make/go/a test/go/b"),
    "that edit to every item": ("build/go/a test/go/b", "make/go/a check/go/b"),
    "one of two equal items edited": ("x/go/a x/go/b", "x/go2/a x/go/b"),
    "an equal item added": ("x/go/a", "x/go/a x/go"),
    "an equal item added in front": ("y/c/c x/go/a", "x/go y/c/c x/go/a"),
    "an equal item removed, known by its neighbours": ("x/go/a y/c/c x/go/b", "y/c/c x/go/b"),
    "and its neighbour edited": ("x/go/a y/c/c x/go/b", "y/c2/c x/go/b"),
    "an equal item removed that carries the same": ("x/go/a x/go/a", "x/go/a"),
}


def without_shells(items):
    return [{name: value for name, value in item.items() if name != "shell"} for item in items]


@pytest.mark.parametrize("storage", ["v1", "v2"])
@pytest.mark.parametrize("rules", [(), (BY_POSITION,)], ids=["keyless", "by_position"])
@pytest.mark.parametrize("edit", EDITS)
def test_values_follow_their_items(edit, rules, storage):
    written, expected = map(steps, EDITS[edit])
    assert after(resource_of(*rules, storage=storage), written, without_shells(expected)) == expected


TIES = [
    ("x/go/a x/go/b", "x/go", "x/go/a"),
    ("x/go/a x/go", "x/go", "x/go/a"),
    ("build/go/a test/go/b", "lint/go", "lint/go/a"),
    ("build/go/a", "build/go2 build/go3", "build/go2/a build/go3"),
]


@pytest.mark.parametrize(("written", "now", "by_position"), TIES)
def test_tie_is_refused_unless_position_breaks_it(written, now, by_position):
    written, now = steps(written), steps(now)
    with pytest.raises(AmbiguousItems, match=r"Widget w, v1 -> v2, spec.steps: .*`key` rule") as raised:
        after(resource_of(), written, now)
    assert raised.value.without_values() == str(raised.value)
    assert after(resource_of(BY_POSITION), written, now) == steps(by_position)


def test_tie_at_the_storage_version_is_refused_in_admission_and_labelled_in_a_read():
    resource, written = resource_of(storage="v1"), steps("x/go/a x/go/b y/c/c")
    pipeline_of(resource).expect_unambiguous(edited(resource, written, steps("x/go x/go y/c2")))
    stored = edited(resource, written, steps("x/go y/c"))
    before = copy.deepcopy(stored)
    with pytest.raises(AmbiguousItems, match="Widget w"):
        pipeline_of(resource).expect_unambiguous(stored)
    assert stored == before
    assert resource.convert(stored, "v2") == widget(
        "v2", {"steps": steps("x/go y/c/c")}, labels={INCOMPLETE: "v1"}
    )


def test_tie_between_values_of_a_version_beyond_the_storage_version_is_refused():
    resource = Resource.from_crd(crd("v2", v1=steps_of(), v2=steps_of(), v3=steps_of(shell=STRING)))
    resource.between("v1", "v2")
    resource.between("v2", "v3")
    written = steps("x/go/a x/go/b")
    stored = resource.convert(edited(resource, written, steps("x/go x/go2"), "v3"), "v2")
    assert resource.convert(stored, "v3")["spec"]["steps"] == steps("x/go/a x/go2/b")
    with pytest.raises(AmbiguousItems):
        resource.convert(edited(resource, written, steps("x/go"), "v3"), "v2")


def test_position_tells_an_edit_to_an_items_only_field():
    assert after(resource_of(BY_POSITION), steps("x//a y//b"), steps("z y")) == steps("z//a y//b")
    assert after(resource_of(), steps("x//a y//b"), steps("z y")) == steps("z y//b")


def test_default_alone_does_not_make_a_new_item_an_edited_one():
    resource, pull = resource_of(pull=STRING | {"default": "always"}), {"pull": "always"}
    now = [{"run": "y", "image": "c"} | pull]
    assert after(resource, steps("x/go/a"), now) == now


def test_items_of_nested_lists_keep_their_values():
    resource = two_versions(
        fields(jobs=array(fields(on=STRING, **steps_of()["properties"]))),
        fields(jobs=array(fields(on=STRING, tier=STRING, **steps_of(shell=STRING)["properties"]))),
    )
    jobs = [
        {"on": "push", "tier": "1", "steps": steps("build/go/a test/py/b")},
        {"on": "tag", "tier": "2", "steps": steps("build/go/c")},
    ]
    view = resource.convert(widget("v2", {"jobs": jobs}), "v1")
    for each in (jobs, view["spec"]["jobs"]):
        each[0]["steps"][0]["image"] = "go2"
        each[1]["steps"].insert(0, {"run": "lint"})
        each.reverse()
    assert resource.convert(view, "v2") == widget("v2", {"jobs": jobs})


def test_edit_keeps_values_and_order_over_two_steps_of_which_one_is_a_function_that_sorts():
    resource = Resource.from_crd(
        crd(v1=steps_of(), v2=steps_of(wait=INTEGER), v3=steps_of(wait=STRING, shell=STRING))
    )
    resource.between("v3", "v2", duration("spec.steps[].wait", "spec.steps[].wait"))
    resource.converter("v2", "v1")(lambda obj: obj["spec"]["steps"].sort(key=lambda step: step["run"]))
    resource.converter("v1", "v2")(lambda obj: None)
    written = [step | {"wait": "90s"} for step in steps("c/1/x a/2/y b/3/z")]
    assert after(resource, written, steps("a/2 b/3 c/9"), "v3") == [written[0] | {"image": "9"}, *written[1:]]


def test_default_of_a_version_two_steps_away_drops_nothing():
    resource = Resource.from_crd(
        crd(
            "v1",
            v1=steps_of(n=INTEGER | {"default": 3}),
            v2=steps_of(t=STRING),
            v3=steps_of(t=STRING, shell=STRING),
        )
    )
    resource.between("v1", "v2", move("spec.steps[].n", "spec.steps[].t", up=str, down=int))
    resource.between("v2", "v3")
    written = steps("x/go/a x/go/b y//c")
    stored = as_stored(
        pipeline_of(resource).schemas["v1"], resource.convert(widget("v3", {"steps": written}), "v1")
    )
    assert resource.convert(stored, "v3")["spec"]["steps"] == [step | {"t": "3"} for step in written]


def test_release_that_renames_or_removes_a_field_of_the_items_drops_nothing():
    stored = resource_of(storage="v1").convert(widget("v2", {"steps": steps("x//a y/go/b")}), "v1")
    renamed = fields(steps=array(fields(cmd=STRING, shell=STRING)))
    later = two_versions(steps_of(), renamed, move("spec.steps[].run", "spec.steps[].cmd"), storage="v1")
    assert later.convert(stored, "v2")["spec"]["steps"] == [
        {"cmd": "x", "shell": "a"},
        {"cmd": "y", "shell": "b"},
    ]


@pytest.mark.parametrize("rules", [(), (BY_POSITION,)], ids=["keyless", "by_position"])
def test_waiting_value_follows_its_item_through_edits(rules):
    first = resource_of(*rules, storage="v1")
    narrow = two_versions(steps_of(), steps_of(shell=STRING | {"enum": ["b"]}), *rules, storage="v1")
    stored = first.convert(widget("v2", {"steps": steps("build/go/a test/py/b")}), "v1")
    for now in ("test/py/b build/go2", "lint/js test/py/b make/go2"):
        stored = narrow.convert(narrow.convert(stored, "v2") | {"spec": {"steps": steps(now)}}, "v1")
    assert first.convert(stored, "v2")["spec"]["steps"] == steps("lint/js test/py/b make/go2/a")


def test_outline_goes_with_the_last_spelling_that_convert_leaves_out():
    old, new = fields(waits=array(INTEGER)), fields(waits=array(STRING))
    pipeline = pipeline_of(two_versions(new, old, duration("spec.waits[]", "spec.waits[]")))
    view = pipeline.convert(widget("v1", {"waits": ["90s"]}), "v2")
    assert outlines(view)
    assert without_entries(pipeline, view, {entry.key for entry in entries_in(view)}) == widget(
        "v2", {"waits": [90]}
    )


def outlines(obj):
    return {name: text for name, text in obj["metadata"]["annotations"].items() if name.startswith(OUTLINE)}


def test_outline_is_stable_and_waits_until_every_replica_reads_it():
    resource, obj = resource_of(), widget("v2", {"steps": steps("build/go/a")})
    view = resource.convert(obj, "v1")
    assert outlines(view) == {
        "carry.crdbridge/items-c0c9c90e8347100c2984": '{"format":3,"kind":"Widget.test.io","version":"v2",'
        '"path":["spec","steps"],"items":["8301ee6276ed75b9Cn6Zrb4Fjnzbyioe"]}'
    }
    pipeline_of(resource).newest_format = 2
    earlier = resource.convert(obj, "v1")
    assert not outlines(earlier)
    assert earlier["metadata"]["annotations"] | outlines(view) == view["metadata"]["annotations"]
    assert resource.convert(earlier, "v2") == obj


def test_outline_that_0_1_0_passed_on_does_not_move_the_values_that_it_counted_anew():
    resource = resource_of(BY_POSITION)
    outdated = outlines(resource.convert(widget("v2", {"steps": steps("x/go/a y/c/b")}), "v1"))
    obj = widget("v2", {"steps": steps("y/c/b x/go/a")})
    view = resource.convert(obj, "v1")
    view["metadata"]["annotations"] |= outdated
    assert resource.convert(view, "v2") == obj


@pytest.mark.parametrize(
    "text",
    [
        "",
        "[" * 9999,
        '{"format":3}',
        '{"format":3,"kind":"Widget.test.io","version":"v2","path":["spec","steps"],"items":["","é"]}',
    ],
)
def test_garbage_in_place_of_an_outline_costs_only_the_edited_items_values(text):
    view = edited(resource_of(), steps("x/go/a y/c/b"), steps("x/go2 y/c"))
    view["metadata"]["annotations"] |= dict.fromkeys(outlines(view), text)
    assert resource_of().convert(view, "v2") == widget("v2", {"steps": steps("x/go2 y/c/b")})


@pytest.mark.parametrize("rules", [(), (BY_POSITION,)], ids=["keyless", "by_position"])
def test_object_with_no_room_for_its_outline_stays_whole_and_refuses_an_edit(rules):
    resource, written = resource_of(*rules), [*steps("x/go/a"), *({"run": str(n)} for n in range(100))]
    obj = widget("v2", {"steps": written}, annotations={"mine": "." * (256 * 1024 - 1000)})
    view = resource.convert(obj, "v1")
    assert resource.convert(view, "v2") == obj
    view["spec"]["steps"][0]["image"] = "go2"
    with pytest.raises(AmbiguousItems):
        resource.convert(view, "v2")


@pytest.mark.slow
def test_every_item_of_a_long_list_may_be_edited_and_moved():
    written = [{"run": str(n), "image": "go", "shell": str(n)} for n in range(3000)]
    expected = [step | {"image": "go2"} for step in random.Random(0).sample(written, 2900)]
    assert after(resource_of(), written, without_shells(expected)) == expected


def test_many_equal_items_are_told_apart_by_their_lines_or_refused():
    written = [{"run": "x", "image": "go", "shell": str(n)} for n in range(100)]
    expected = [step | {"image": "go2"} for step in written]
    assert after(resource_of(), written, without_shells(expected)) == expected
    for now in (written[1:], expected[1:]):
        with pytest.raises(AmbiguousItems):
            after(resource_of(), written, without_shells(now))


class History:
    """Random steps, each with its identity in `shell`, and what a client does to them in one write."""

    def __init__(self, seed, duplicates):
        self.chance, self.duplicates, self.count = random.Random(seed), duplicates, 0
        self.written = []
        for _ in range(self.chance.randint(1, 6)):
            self.written.append(self.new(self.written) | {"shell": self.fresh()})

    def fresh(self):
        self.count += 1
        return f"n{self.count}"

    def new(self, others):
        if others and self.chance.random() < self.duplicates:
            return without_shells([self.chance.choice(others)])[0]
        return {
            "run": self.fresh(),
            "image": self.chance.choice(["go", "py", self.fresh()]),
            "dir": self.fresh(),
        }

    def edit(self, times):
        items, chance = copy.deepcopy(self.written), self.chance
        for action in chance.choices(["edit", "insert", "delete", "move"], k=times):
            if action == "insert" or not items:
                items.insert(chance.randint(0, len(items)), self.new(items))
            elif action == "edit":
                chance.choice(items)[chance.choice(["run", "image", "dir"])] = self.fresh()
            elif action == "delete":
                items.pop(chance.randrange(len(items)))
            else:
                items.insert(chance.randrange(len(items)), items.pop(chance.randrange(len(items))))
        return items

    def is_plain_to_see(self, item, items):
        """It has a value of its own, or is new and shares none, and no other item has any such value."""
        own = {item["run"], item["dir"]}
        earlier = [each["shell"] for each in self.written if own & {each["run"], each["dir"]}]
        if "shell" not in item:
            return not earlier and all(each["image"] != item["image"] for each in self.written)
        [was] = [each for each in self.written if each["shell"] == item["shell"]]
        own = {was["run"], was["dir"]}
        holders = [each for each in (*self.written, *items) if own & {each["run"], each["dir"]}]
        return earlier == [item["shell"]] and len(holders) == 2


@pytest.mark.slow
@pytest.mark.parametrize("rules", [(), (BY_POSITION,)], ids=["keyless", "by_position"])
@pytest.mark.parametrize(("duplicates", "most_refused"), [(0, 0.005), (0.15, 0.08)])
def test_no_value_lands_on_another_item_where_a_person_could_tell(rules, duplicates, most_refused):
    resource, refused, rounds = resource_of(*rules, dir=STRING), 0, 1000
    for seed in range(rounds):
        history = History(seed, duplicates)
        expected = history.edit(times=1 + seed % 3)
        try:
            found = after(resource, history.written, without_shells(expected))
        except AmbiguousItems:
            refused += 1
            continue
        assert without_shells(found) == without_shells(expected)
        shells = [item["shell"] for item in found if "shell" in item]
        assert len(set(shells)) == len(shells)
        for item, result in zip(expected, found, strict=True):
            assert result == item or not history.is_plain_to_see(item, expected), seed
    print(f"refused {refused} of {rounds}")
    assert refused <= (0 if rules else most_refused * rounds)
