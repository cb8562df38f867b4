"""`cast`, `scale`, `quantity` and `duration`: the rules that go by the types of their ends."""

import pytest

from crdbridge import ConversionError
from crdbridge.loader.resource import pipeline_of
from crdbridge.rules import cast, duration, move, quantity, scale, under
from crdbridge_converters.errors import RegistryError
from crdbridge_converters.schema.paths import parse
from crdbridge_converters.values import encode_sorted
from tests.support.schemas import BOOLEAN, FREE, INTEGER, STRING, array, fields, mapping, two_versions, widget

NUMBER, EITHER = {"type": "number"}, {"x-kubernetes-int-or-string": True}
UNTYPED = {"x-kubernetes-preserve-unknown-fields": True}
A, B = "spec.a", "spec.b"
NOTE = 'metadata.annotations["test.io/a"]'


def view_of(resource, obj):
    """The object at the other version, once the way back is seen to give the object."""
    source = obj["apiVersion"][-2:]
    view = resource.convert(obj, "v2" if source == "v1" else "v1")
    assert encode_sorted(resource.convert(view, source)) == encode_sorted(obj)
    return view


def is_carried(view):
    return bool(view["metadata"].get("annotations"))


# The rule, its arguments, the two types, a value, its result, and whether the reverse gives the value back.
EITHER_WAY_ROUND = [
    (cast, (), STRING, INTEGER, "80", 80, True),
    (cast, (), STRING, INTEGER, "9223372036854775807", 2**63 - 1, True),
    (cast, (), STRING, INTEGER, "007", 7, False),
    (duration, (), STRING | {"format": "duration"}, INTEGER, "7d", 604800, False),
    (duration, ("h",), STRING | {"format": "duration"}, INTEGER, "1 week 2 Days", 216, False),
    (quantity, (), STRING, INTEGER, "Gi", 0, False),
    (quantity, (), STRING, INTEGER, "8Ei", 2**63 - 1, False),
    (quantity, (), STRING, INTEGER, "-9Ei", 1 - 2**63, False),
    (quantity, ("Ei",), STRING, INTEGER, "16Ei", 8, False),
    (quantity, ("m",), STRING, INTEGER, "1e999999999", 2**63 - 1, False),
    (quantity, ("n",), STRING, INTEGER, "1e-999999999", 1, False),
    (quantity, (), STRING, INTEGER, "0" * 500 + "1.E+0003", 1000, False),
    (cast, (), STRING, INTEGER, "1e3", 1000, False),
    (cast, (), STRING, NUMBER, "0.1", 0.1, True),
    (cast, (), STRING, NUMBER, "2.50", 2.5, False),
    (cast, (), STRING, BOOLEAN, "false", False, True),
    (cast, (), STRING, BOOLEAN, "True", True, False),
    (cast, (), NUMBER, INTEGER, -1.9, -1, False),
    (cast, (), BOOLEAN, INTEGER, True, 1, True),
    (cast, (), INTEGER, BOOLEAN, 5, True, False),
    (cast, (), STRING, EITHER, "80", 80, True),
    (cast, (), STRING, EITHER, "080", "080", True),
    (cast, (), STRING, EITHER, "4294967296", "4294967296", True),
    (cast, (), EITHER, STRING, "80", "80", False),
    (cast, (), EITHER, INTEGER, "80", 80, False),
    (cast, (), NUMBER, EITHER, 1.5, "1.5", True),
    (cast, (), FREE, STRING, {"z": ["é<"], "a": None}, '{"a":null,"z":["é<"]}', True),
    (cast, (), FREE, STRING, {}, "{}", True),
    (cast, (), STRING, array(INTEGER), "[1, 2]", [1, 2], False),
    (cast, (), STRING, fields(x=INTEGER), '{"x":1,"y":2}', {"x": 1}, False),
    (cast, (), UNTYPED, STRING, [1], "[1]", True),
    (cast, (), UNTYPED, STRING, 1, "1", False),
    (duration, (), STRING, INTEGER, "1m30s", 90, True),
    (duration, ("m",), STRING, NUMBER, "-90s", -1, False),
    (duration, ("ms",), EITHER, INTEGER, "1.5s", 1500, True),
    (quantity, ("Mi",), EITHER, INTEGER, "2Gi", 2048, True),
    (quantity, ("Mi",), STRING, INTEGER, "1536Mi", 1536, True),
    (quantity, ("Mi",), STRING, INTEGER, "1.5Gi", 1536, False),
    (quantity, ("Mi",), STRING, INTEGER, "1G", 954, False),
    (quantity, ("m",), EITHER, INTEGER, "2", 2000, True),
    (quantity, ("m",), EITHER, INTEGER, 2, 2000, False),
    (quantity, ("m",), STRING, INTEGER, "1.1", 1100, False),
    (quantity, (), STRING, INTEGER, "-100m", -1, False),
    (quantity, (), STRING, INTEGER, "0", 0, True),
    (quantity, (), STRING, INTEGER, "1E", 10**18, True),
    (quantity, (), STRING, INTEGER, "1E3", 1000, False),
]


@pytest.mark.parametrize("source", ["v1", "v2"])
@pytest.mark.parametrize(("rule", "arguments", "here", "there", "value", "result", "exact"), EITHER_WAY_ROUND)
def test_value_converts_and_only_a_loss_is_carried(
    source, rule, arguments, here, there, value, result, exact
):
    old, new = (here, there) if source == "v1" else (there, here)
    resource = two_versions(fields(a=old), fields(a=new), rule(A, A, *arguments))
    view = view_of(resource, widget(source, {"a": value}))
    assert encode_sorted(view["spec"]) == encode_sorted({"a": result})
    assert is_carried(view) is not exact


@pytest.mark.parametrize(
    ("factor", "old", "new", "value", "result", "exact"),
    [
        (100, NUMBER, INTEGER, 0.07, 7, True),
        (100, NUMBER, INTEGER, 0.29, 29, True),
        (100, NUMBER, INTEGER, -0.299, -29, False),
        (0.1, INTEGER, NUMBER, 3, 0.3, True),
        (0.001, INTEGER, INTEGER, 2**63 - 1, 9223372036854775, False),
        ("1/60", INTEGER, NUMBER, 20, 1 / 3, True),
        (-1, INTEGER, EITHER, 4, -4, True),
    ],
)
def test_scale_is_exact(factor, old, new, value, result, exact):
    view = view_of(
        two_versions(fields(a=old), fields(b=new), scale(A, B, factor)), widget("v1", {"a": value})
    )
    assert encode_sorted(view["spec"]) == encode_sorted({"b": result})
    assert is_carried(view) is not exact


def test_edit_beats_the_carried_spelling():
    resource = two_versions(fields(a=STRING), fields(b=INTEGER), quantity(A, B, "Mi"))
    view = resource.convert(widget("v1", {"a": "1G"}), "v2")
    assert resource.convert(view | {"spec": {"b": 1024}}, "v1") == widget("v1", {"a": "1Gi"})


def test_object_becomes_a_json_annotation():
    resource = two_versions(fields(a=fields(x=INTEGER), k=STRING), fields(k=STRING), cast(A, NOTE))
    view = view_of(resource, widget("v1", {"a": {"x": 1}, "k": ""}))
    assert view == widget("v2", {"k": ""}, annotations={"test.io/a": '{"x":1}'})
    spaced = widget("v2", {"k": ""}, annotations={"test.io/a": '{"x": 1, "unknown": 2}'})
    assert view_of(resource, spaced)["spec"] == {"a": {"x": 1}, "k": ""}


def test_label_becomes_a_boolean():
    resource = two_versions(fields(k=STRING), fields(k=STRING, b=BOOLEAN), cast("metadata.labels.on", B))
    assert view_of(resource, widget("v1", {"k": ""}, labels={"on": "true"})) == widget(
        "v2", {"k": "", "b": True}
    )


def test_items_map_values_and_nulls():
    old = fields(l=array(STRING | {"nullable": True}), m=mapping(EITHER))
    new = fields(l=array(INTEGER | {"nullable": True}), m=mapping(INTEGER))
    rules = under(["spec"], cast("l[]", "l[]"), quantity("m.*", "m.*", "m"))
    view = view_of(two_versions(old, new, rules), widget("v1", {"l": ["1", None], "m": {"cpu": "0.5"}}))
    assert view["spec"] == {"l": [1, None], "m": {"cpu": 500}}


@pytest.mark.parametrize(
    ("first", "second", "old", "new", "value", "result"),
    [
        (cast(A, A), scale(A, B, 100), STRING, INTEGER, "0.5", 50),
        (scale(A, A, 60), duration(A, B), INTEGER, STRING, 2, "2m0s"),
        (duration(A, A), cast(A, B), STRING, STRING, "1m0s", "60"),
        (quantity(A, A, "Mi"), move(A, B), INTEGER, EITHER, 1024, "1Gi"),
    ],
)
def test_rule_knows_the_type_that_its_neighbour_needs(first, second, old, new, value, result):
    view = view_of(two_versions(fields(a=old), fields(b=new), first, second), widget("v1", {"a": value}))
    assert view["spec"] == {"b": result} and not is_carried(view)


def test_when_passes_over_what_cannot_be_cast():
    rule = cast(A, B, when={"up": "self.matches('^[0-9]+$')"})
    resource = two_versions(fields(a=STRING), fields(b=INTEGER), rule)
    assert view_of(resource, widget("v1", {"a": "80"}))["spec"] == {"b": 80}
    assert view_of(resource, widget("v1", {"a": "http"}))["spec"] == {}


@pytest.mark.parametrize("path", [A, "spec.l[]", "spec.m.*", "spec.g.a", "spec.c[type=x].a", NOTE])
def test_computed_move_may_stay_in_place(path):
    def holding(text):
        spec = {
            "a": text[A],
            "l": [text["spec.l[]"]],
            "m": {"k": text["spec.m.*"]},
            "g": {"a": text["spec.g.a"]},
        }
        spec["c"] = [{"type": "x", "a": text["spec.c[type=x].a"]}]
        return {"spec": spec, "annotations": {"test.io/a": text[NOTE]}}

    items = array(fields(type=STRING, a=STRING))
    schema = fields(a=STRING, l=array(STRING), m=mapping(STRING), g=fields(a=STRING), c=items)
    resource = two_versions(schema, schema, move(path, path, up="self + '!'", down="self.replace('!', '')"))
    plain = dict.fromkeys([A, "spec.l[]", "spec.m.*", "spec.g.a", "spec.c[type=x].a", NOTE], "x")
    assert view_of(resource, widget("v1", **holding(plain))) == widget("v2", **holding(plain | {path: "x!"}))


@pytest.mark.parametrize(
    ("rule", "old", "new", "value", "reason"),
    [
        (cast(A, B), STRING, INTEGER, "http", '"http" is not a number'),
        (cast(A, B), STRING, INTEGER, "", '"" is not a number'),
        (cast(A, B), STRING, INTEGER, "1_0", "is not a number"),
        (cast(A, B), STRING, INTEGER, "1.5", "is not a whole number"),
        (cast(A, B), STRING, INTEGER, str(2**63), "does not fit in 64 bits"),
        (cast(A, B), STRING, NUMBER, "NaN", "is not a number"),
        (cast(A, B), STRING, NUMBER, "1e999", "does not fit in 64 bits"),
        (cast(A, B), STRING, NUMBER, "1e999999999", "is not a number"),
        (cast(A, B), STRING, BOOLEAN, "maybe", "is neither true nor false"),
        (cast(A, B), STRING, FREE, "{", "is not an object in JSON"),
        (cast(A, B), STRING, FREE, "null", "is not an object in JSON"),
        (cast(A, B), STRING, array(STRING), "{}", "is not a list in JSON"),
        (cast(A, B), STRING, array(UNTYPED), "[" * 300 + "]" * 300, "nested deeper"),
        (cast(A, B), STRING, array(UNTYPED), "[" * 50_000, "nested deeper"),
        (scale(A, B, 2), EITHER, INTEGER, "50%", "is not a number"),
        (scale(A, B, 2), INTEGER, INTEGER, 2**62, "does not fit in 64 bits"),
        (quantity(A, B), STRING, INTEGER, "1GB", "is not a quantity"),
        (duration(A, B), STRING, INTEGER, "7d", "is not a duration"),
        (quantity(A, B), NUMBER, STRING, 0.5, "is not a whole number"),
        (duration(A, B), INTEGER, STRING, 2**62, "292 years"),
    ],
    ids=lambda each: each[:20] if isinstance(each, str) else "",
)
def test_value_that_cannot_convert_is_named_with_its_place(rule, old, new, value, reason):
    with pytest.raises(ConversionError, match=rf"v1 -> v2, spec.a: .*{reason}.*\(test_value_rules.py:\d+\)"):
        two_versions(fields(a=old), fields(b=new), rule).convert(widget("v1", {"a": value}), "v2")


@pytest.mark.parametrize(
    ("rule", "old", "new", "reason"),
    [
        (cast(A, B), STRING, STRING, r"from spec.a \(string\) to spec.b \(string\): .*use move"),
        (cast(A, B), array(STRING), array(INTEGER), "cast their items"),
        (cast(A, B), FREE, INTEGER, "only to a string"),
        (cast(A, B), FREE, array(STRING), "only to a string"),
        (cast(A, B), UNTYPED, UNTYPED, "declares the type"),
        (cast(A, "metadata.labels.a"), FREE, STRING, "use an annotation"),
        (cast(A, "spec.c"), STRING, INTEGER, "has no field spec.c"),
        (cast(A, B, when="self + 1"), INTEGER, NUMBER, "a boolean is needed"),
        (scale(A, B, 2), STRING, INTEGER, "a number at each end; cast"),
        (scale(A, B, 2), INTEGER, BOOLEAN, "a number at each end"),
        (quantity(A, B), INTEGER, NUMBER, "one end must be a string"),
        (duration(A, B), INTEGER, INTEGER, "one end must be a string"),
        (duration(A, B), STRING, FREE, "one end must be a string"),
    ],
)
def test_ends_that_make_no_sense_are_refused_at_start(rule, old, new, reason):
    with pytest.raises(RegistryError, match=rf"{reason}.*\(test_value_rules.py:\d+\)"):
        pipeline_of(two_versions(fields(a=old), fields(b=new), rule))


@pytest.mark.parametrize("factor", [0, "0/1", "1/0", "1/", "x", True, None, float("nan"), float("inf")])
def test_unusable_factor_is_refused(factor):
    with pytest.raises(RegistryError, match=r"factor is a number .*\(test_value_rules.py:\d+\)"):
        scale(A, B, factor)


def test_unknown_unit_is_refused():
    with pytest.raises(
        RegistryError, match=r"unit is empty or one of .*Mi.*'MB' \(test_value_rules.py:\d+\)"
    ):
        quantity(A, B, "MB")


def test_fields_of_an_object_follow_it_into_its_text():
    rule = cast("spec.l[].a", "spec.l[].b")
    assert rule.follow(parse("spec.l[].a.x.y"), up=True) == parse("spec.l[].b")
    assert rule.follow(parse("spec.l[].b"), up=False) == parse("spec.l[].a")
    assert rule.follow(parse("spec.l[].c"), up=True) == parse("spec.l[].c")


@pytest.mark.parametrize(("text", "expected"), [("180s", "3m0s"), ("1m0s", "1m0s"), ("never", "never")])
def test_duration_between_two_strings_is_written_as_go_writes_it(text, expected):
    resource = two_versions(fields(a=STRING), fields(b=STRING), duration(A, B))
    view = resource.convert(widget("v1", {"a": text}), "v2")
    assert view["spec"] == {"b": expected}
    assert resource.convert(view, "v1") == widget("v1", {"a": text})
