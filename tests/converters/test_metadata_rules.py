"""A label or an annotation that a rule cannot convert stays where it is."""

import pytest

from crdbridge import ConversionError
from crdbridge.rules import cast, duration, fill, move, quantity, split
from crdbridge_converters.carry.entry import PREFIX
from tests.support.schemas import FREE, INTEGER, STRING, array, fields, mapping, two_versions, widget

LABEL, NOTE, FIELD = "metadata.labels.x", "metadata.annotations.x", "spec.a"
PLAIN = fields(k=STRING)
SMALL = INTEGER | {"maximum": 9}


def having(schema):
    return fields(k=STRING, a=schema)


def view_of(resource, obj):
    """The object at the other version, once the way back is seen to give the object."""
    source = obj["apiVersion"][-2:]
    view = resource.convert(obj, "v2" if source == "v1" else "v1")
    assert resource.convert(view, source) == obj
    return view


@pytest.mark.parametrize("up", [True, False])
@pytest.mark.parametrize("storage", ["v1", "v2"])
@pytest.mark.parametrize(
    ("rule", "schema", "bad", "good", "result"),
    [
        (cast, FREE, "{", '{"b":1}', {"b": 1}),
        (cast, fields(b=INTEGER), '{"b":"text"}', '{"b":1}', {"b": 1}),
        (cast, fields(b=INTEGER) | {"required": ["b"]}, "{}", '{"b":1}', {"b": 1}),
        (cast, SMALL, "10", "9", 9),
        (cast, INTEGER | {"x-kubernetes-validations": [{"rule": "self != 3"}]}, "3", "4", 4),
        (duration, INTEGER, "soon", "1m0s", 60),
        (quantity, INTEGER, "much", "1k", 1000),
        (move, STRING | {"enum": ["a"]}, "b", "a", "a"),
    ],
)
def test_annotation_stays_unless_it_gives_a_valid_field(rule, schema, bad, good, result, storage, up):
    if up:
        resource = two_versions(PLAIN, having(schema), rule(NOTE, FIELD), storage=storage)
    else:
        resource = two_versions(having(schema), PLAIN, rule(FIELD, NOTE), storage=storage)
    source, target = ("v1", "v2") if up else ("v2", "v1")
    view = view_of(resource, widget(source, {"k": ""}, annotations={"x": bad}))
    assert view == widget(target, {"k": ""}, annotations={"x": bad})
    view = view_of(resource, widget(source, {"k": ""}, annotations={"x": good}))
    assert view == widget(target, {"k": "", "a": result})


@pytest.mark.parametrize(
    ("rules", "schema", "text"),
    [
        ([split(NOTE, ["spec.a.host", "spec.a.port"], ":")], fields(host=STRING, port=INTEGER), "db"),
        ([split(NOTE, ["spec.a.host", "spec.a.port"], ":")], fields(host=STRING, port=SMALL), "db:10"),
        ([split(NOTE, FIELD, ",")], array(INTEGER), "1,a"),
        ([move(NOTE, FIELD, values={"one": 1})], INTEGER, "two"),
        ([move(NOTE, FIELD, up="int(self)", down="string(self)")], INTEGER, "a"),
        ([move(NOTE, FIELD, up=int, down=str)], INTEGER, "a"),
        ([move(NOTE, FIELD), cast(FIELD, FIELD)], SMALL, "a"),
        ([move(NOTE, "spec.b"), cast("spec.b", FIELD)], SMALL, "10"),
        ([move(NOTE, LABEL)], STRING, "no label"),
        ([fill(FIELD, "v2", expr="int(object.metadata.annotations['x'])")], INTEGER, "a"),
    ],
)
def test_it_stays_under_any_rule(rules, schema, text):
    resource = two_versions(PLAIN, having(schema), *rules)
    view = view_of(resource, widget("v1", {"k": ""}, annotations={"x": text}))
    assert view == widget("v2", {"k": ""}, annotations={"x": text})


def test_label_stays_if_its_result_would_not_come_back():
    resource = two_versions(PLAIN, having(INTEGER), duration(LABEL, FIELD, "us"))
    assert view_of(resource, widget("v1", {}, labels={"x": "1us"})) == widget("v2", {}, labels={"x": "1us"})


def test_the_others_are_still_converted():
    rule = move("metadata.annotations", FIELD)
    resource = two_versions(PLAIN, having(mapping(STRING | {"maxLength": 1})), rule)
    view = view_of(resource, widget("v1", {"k": ""}, annotations={"x": "long", "y": "b"}))
    assert view == widget("v2", {"k": "", "a": {"y": "b"}}, annotations={"x": "long"})


def test_it_stays_if_its_field_is_set():
    resource = two_versions(having(INTEGER), having(INTEGER), cast(LABEL, FIELD))
    view = view_of(resource, widget("v1", {"a": 1}, labels={"x": "2"}))
    assert view["spec"] == {"a": 1}


def test_field_takes_the_place_of_an_annotation_which_is_carried():
    resource = two_versions(having(INTEGER), PLAIN, cast(FIELD, NOTE))
    view = view_of(resource, widget("v1", {"k": "", "a": 1}, annotations={"x": "junk"}))
    annotations = view["metadata"]["annotations"]
    assert {key: text for key, text in annotations.items() if not key.startswith(PREFIX)} == {"x": "1"}
    annotations["x"] = "2"
    assert resource.convert(view, "v1")["spec"]["a"] == 2


def test_field_that_cannot_convert_still_fails_beside_it():
    rules = cast(NOTE, "spec.b"), cast(FIELD, FIELD)
    resource = two_versions(having(STRING), fields(a=INTEGER, b=INTEGER), *rules)
    with pytest.raises(ConversionError, match=r'spec\.a: "http" is not a number'):
        resource.convert(widget("v1", {"a": "http"}, annotations={"x": "junk"}), "v2")
