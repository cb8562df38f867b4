"""`wrap`, `index`, `join`, `split` into a list or with optional parts, and `key` by position."""

import pytest

from crdbridge import ConversionError
from crdbridge.loader.resource import pipeline_of
from crdbridge.rules import index, join, key, move, only, split, under, wrap
from crdbridge_converters.errors import RegistryError
from tests.support.schemas import (
    BOOLEAN,
    FREE,
    INTEGER,
    STRING,
    array,
    fields,
    keyed,
    mapping,
    two_versions,
    widget,
)

PAIRS = array(fields(name=STRING, value=STRING, note=STRING))
NUMBERED = array(fields(name=INTEGER, value=STRING))


def pairs(text):
    """`a=1 b=2=note`, as a list of objects."""
    return [dict(zip(("name", "value", "note"), each.split("="), strict=False)) for each in text.split()]


def in_place(old, new, *rules):
    return two_versions(fields(a=old), fields(a=new), *rules)


def view_of(resource, spec, source="v1", target="v2"):
    """The object at the other version, once the way back is seen to give it whole."""
    obj = widget(source, spec)
    view = resource.convert(obj, target)
    assert resource.convert(view, source) == obj
    return view


def after_edit(resource, spec, edited):
    return resource.convert(view_of(resource, spec) | {"spec": edited}, "v1")["spec"]


def wrap_a():
    return wrap("spec.a", "spec.a")


def index_a(value="value"):
    return index("spec.a", "spec.a", "name", value)


@pytest.mark.parametrize("backwards", [False, True])
@pytest.mark.parametrize(
    ("rule", "old", "new", "given", "expected", "carries"),
    [
        (wrap_a(), STRING, array(STRING), "x", ["x"], False),
        (wrap_a(), array(STRING), STRING, ["x"], "x", False),
        (wrap_a(), array(STRING), STRING, ["y", "x", "y"], "y", True),
        (index_a(), PAIRS, mapping(STRING), pairs("a=1 b=2"), {"a": "1", "b": "2"}, False),
        (index_a(), PAIRS, mapping(STRING), pairs("b=2 a=1"), {"a": "1", "b": "2"}, True),
        (index_a(), PAIRS, mapping(STRING), pairs("a=1 a=2"), {"a": "2"}, True),
        (index_a(), PAIRS, mapping(STRING), [*pairs("a b=2=n"), {"value": "3"}], {"b": "2"}, True),
        (index_a(), PAIRS, mapping(STRING), [], {}, False),
        (index_a(), mapping(STRING), PAIRS, {"b": "2", "a": "1"}, pairs("a=1 b=2"), False),
        (index_a(), mapping(STRING), NUMBERED, {"80": "x"}, [{"name": 80, "value": "x"}], False),
        (index_a(None), PAIRS, mapping(fields(value=STRING)), pairs("a=1"), {"a": {"value": "1"}}, False),
        (index_a(None), PAIRS, mapping(PAIRS["items"]), pairs("a=1"), {"a": pairs("a=1")[0]}, False),
        (index_a(None), mapping(PAIRS["items"]), PAIRS, {"a": {"name": "b"}}, pairs("a"), True),
        (index_a(), PAIRS, fields(a=STRING), pairs("z=0 a=1"), {"a": "1"}, True),
    ],
)
def test_schemas_say_which_end_is_the_list(rule, old, new, given, expected, carries, backwards):
    if backwards:
        view = view_of(in_place(new, old, rule), {"a": given}, "v2", "v1")
    else:
        view = view_of(in_place(old, new, rule), {"a": given})
    assert view["spec"] == {"a": expected}
    assert ("annotations" in view["metadata"]) == carries


def test_without_types_wrap_makes_a_list_and_index_a_map():
    resource = two_versions(FREE, FREE, wrap("spec.a", "spec.b"), index("spec.c", "spec.d", "name", "value"))
    assert view_of(resource, {"a": 1, "c": pairs("k=v")})["spec"] == {"b": [1], "d": {"k": "v"}}


def test_empty_list_has_no_first_item():
    assert view_of(in_place(array(STRING), STRING, wrap_a()), {"a": []})["spec"] == {}
    resource = in_place(mapping(array(STRING)), mapping(STRING), wrap("spec.a.*", "spec.a.*"))
    assert view_of(resource, {"a": {"k": [], "l": ["x", "y"]}})["spec"] == {"a": {"l": "x"}}


@pytest.mark.parametrize(
    ("given", "edited", "expected"),
    [
        (["x", "z", "y"], {"a": "new"}, {"a": ["new", "z", "y"]}),
        (["x", "z", "y"], {"a": "y"}, {"a": ["y", "z", "y"]}),
        (["x", "z", "y"], {}, {}),
        ([], {"a": "new"}, {"a": ["new"]}),
    ],
)
def test_edit_of_a_wrapped_value_changes_the_first_item(given, edited, expected):
    assert after_edit(in_place(array(STRING), STRING, wrap_a()), {"a": given}, edited) == expected


def test_edited_first_item_keeps_the_fields_that_the_value_lacks():
    resource = in_place(
        PAIRS,
        fields(name=STRING, value=STRING),
        wrap_a(),
    )
    edited = after_edit(resource, {"a": pairs("a=1=n b=2")}, {"a": pairs("a=9")[0]})
    assert edited == {"a": pairs("a=9=n b=2")}


@pytest.mark.parametrize(
    ("given", "edited", "expected"),
    [
        ("c=3=n a=1", {"a": "1", "c": "9"}, "c=9=n a=1"),
        ("c=3 b=2=n a=1", {"a": "1", "c": "3"}, "c=3 a=1"),
        ("c=3 a=1", {"a": "1", "c": "3", "d": "4"}, "c=3 a=1 d=4"),
        ("a=1 b=2 a=3", {"a": "9", "b": "2"}, "a=1 b=2 a=9"),
        ("a=1 b=2 a=3", {"b": "2"}, "b=2"),
        ("b=0 a=1 b=2 a=3", {"b": "5"}, "b=0 b=5"),
    ],
)
def test_edit_of_a_map_keeps_the_rest_of_the_list(given, edited, expected):
    resource = in_place(PAIRS, mapping(STRING), index_a())
    assert after_edit(resource, {"a": pairs(given)}, {"a": edited}) == {"a": pairs(expected)}


def test_other_rules_reach_the_items_before_and_after():
    old = fields(ports=array(fields(number=INTEGER, proto=STRING)), ref=fields(n=STRING))
    new = fields(byPort=mapping(fields(protocol=STRING)), refs=keyed())
    rules = under(
        "spec",
        move("ports[].number", "ports[].port"),
        index("ports", "byPort", "port"),
        move("byPort.*.proto", "byPort.*.protocol"),
        wrap("ref", "refs"),
        move("refs[].n", "refs[].name"),
    )
    spec = {"ports": [{"number": 443, "proto": "TCP"}, {"number": 80}], "ref": {"n": "x"}}
    assert view_of(two_versions(old, new, rules), spec)["spec"] == {
        "byPort": {"443": {"protocol": "TCP"}, "80": {}},
        "refs": [{"name": "x"}],
    }


def test_when_leaves_the_value_where_it_is():
    rule = wrap("spec.a", "spec.b", when={"up": "self != 'stay'"})
    resource = two_versions(fields(a=STRING), fields(a=STRING, b=array(STRING)), rule)
    assert view_of(resource, {"a": "stay"})["spec"] == {"a": "stay"}
    assert view_of(resource, {"a": "go"})["spec"] == {"b": ["go"]}


@pytest.mark.parametrize(
    ("items", "text", "expected"),
    [(STRING, "a,,b", ["a", "", "b"]), (STRING, "", []), (INTEGER, "007,-1", [7, -1])],
)
def test_split_into_one_path_makes_a_list(items, text, expected):
    resource = in_place(STRING, array(items), split("spec.a", "spec.a", ","))
    assert view_of(resource, {"a": text})["spec"] == {"a": expected}


def test_joined_item_that_has_the_separator_survives_an_edit_after_it():
    resource = in_place(array(STRING), STRING, join(["spec.a"], "spec.a", ","))
    assert view_of(resource, {"a": ["x,y", "z"]})["spec"] == {"a": "x,y,z"}
    assert after_edit(resource, {"a": ["x,y", "z"]}, {"a": "x,y,z,new"}) == {"a": ["x,y", "z", "new"]}
    assert after_edit(resource, {"a": ["x,y", "z"]}, {"a": "x,z"}) == {"a": ["x", "z"]}


@pytest.mark.parametrize(
    ("text", "parts"),
    [("db", {"host": "db"}), ("db:1", {"host": "db", "port": 1}), (":1", {"host": "", "port": 1})],
)
def test_optional_part_may_be_missing(text, parts):
    whole, several, paths = fields(a=STRING), fields(host=STRING, port=INTEGER), ["spec.host", "spec.port"]
    splitting = two_versions(whole, several, split("spec.a", paths, ":", optional=1))
    joining = two_versions(several, whole, join(paths, "spec.a", ":", optional=1))
    assert view_of(splitting, {"a": text}) == widget("v2", parts)
    assert view_of(joining, parts) == widget("v2", {"a": text})
    with pytest.raises(ConversionError, match=r'spec.a: "a:1:2" is not 1 to 2 parts'):
        splitting.convert(widget("v1", {"a": "a:1:2"}), "v2")


@pytest.mark.parametrize(
    ("edited", "expected"),
    [("x=1 y=2", "x=1=m y=2=n"), ("a=1 b=2 c=3", "a=1=m b=2=n c=3"), ("b=2", "b=2=n")],
)
def test_carried_value_follows_its_item_in_a_list_keyed_by_position(edited, expected):
    rules = key("spec.a", by_position=True), only("spec.a[].note", "v1")
    resource = in_place(PAIRS, array(fields(name=STRING, value=STRING)), *rules)
    assert after_edit(resource, {"a": pairs("a=1=m b=2=n")}, {"a": pairs(edited)}) == {"a": pairs(expected)}


@pytest.mark.parametrize(
    ("rule", "old", "new", "given", "message"),
    [
        (wrap_a(), array(STRING), STRING, "x", '"x" is not a list'),
        (index_a(), PAIRS, mapping(STRING), ["x"], 'the item "x" is not an object'),
        (index_a(), PAIRS, mapping(STRING), [{"name": True, "value": "x"}], "name is true, but a key"),
        (index_a(), mapping(STRING), NUMBERED, {"080": "x"}, 'the key "080" is not a plain whole number'),
        (index_a(None), FREE, PAIRS, {"k": 1}, 'the value of "k" is not an object'),
        (split("spec.a", "spec.a", ","), STRING, array(INTEGER), "1,x", '"x" is not a whole number'),
        (join("spec.a", "spec.a", ","), array(STRING), STRING, [None], "the item null is neither"),
    ],
)
def test_value_that_cannot_convert_is_named(rule, old, new, given, message):
    with pytest.raises(ConversionError, match=rf"spec.a: {message}.*test_list_rules.py:\d+"):
        in_place(old, new, rule).convert(widget("v1", {"a": given}), "v2")


@pytest.mark.parametrize(
    ("make", "old", "new", "message"),
    [
        (wrap_a, STRING, INTEGER, "wrap needs a list at one end only"),
        (wrap_a, PAIRS, array(PAIRS), "wrap needs a list at one end only"),
        (lambda: wrap("spec.a", "spec.b"), STRING, PAIRS, "v2 has no field spec.b"),
        (index_a, PAIRS, PAIRS, "index needs a map"),
        (index_a, mapping(STRING), mapping(STRING), "index needs a list"),
        (index_a, array(STRING), mapping(STRING), r"spec.a\[\] is of type string"),
        (index_a, array(fields(name=BOOLEAN, value=STRING)), FREE, "needs a string or an integer"),
        (lambda: index_a(None), PAIRS, mapping(STRING), "`value` to name a field"),
        (lambda: index_a("valeu"), mapping(STRING), PAIRS, r"the nearest is spec.a\[\].value"),
        (lambda: index_a("name"), PAIRS, FREE, "other than `by`"),
        (lambda: split("spec.a", "spec.a", ","), STRING, STRING, "must be a list"),
        (lambda: split("spec.a", "spec.a", ","), STRING, PAIRS, "items of type object"),
        (lambda: join("spec.a", "spec.a", ","), array(STRING), INTEGER, "not a string"),
        (lambda: join("spec.a", "spec.a", ""), PAIRS, STRING, "join needs .* a separator"),
        (lambda: split("spec.a", "spec.a", ",", optional=1), STRING, PAIRS, "neither absent nor optional"),
        (lambda: split("spec.a", ["spec.b", "spec.c"], ",", optional=2), STRING, STRING, "0 to 1, not 2"),
        (lambda: key("spec.a", "name", by_position=True), PAIRS, PAIRS, "either the names"),
        (lambda: key("spec.a", by_position=True), STRING, STRING, r"no field spec.a\[\]"),
    ],
)
def test_unfit_rule_is_refused_at_start_with_its_line(make, old, new, message):
    with pytest.raises(RegistryError, match=message) as raised:
        pipeline_of(in_place(old, new, make()))
    assert "test_list_rules.py:" in str(raised.value)
