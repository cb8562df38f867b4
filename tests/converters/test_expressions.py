"""CEL in rules, `when`, `under`, and paths that pick items."""

import re
import subprocess
import sys

import pytest

from crdbridge import ConversionError
from crdbridge.loader.resource import pipeline_of
from crdbridge.rules import duration, fill, join, move, only, under
from crdbridge_converters.errors import RegistryError
from tests.support.schemas import BOOLEAN, INTEGER, STRING, array, fields, mapping, two_versions, widget


def there_and_back(resource, spec, **metadata):
    """The spec at v2, once the way back is seen to give the object."""
    obj = widget("v1", spec, **metadata)
    view = resource.convert(obj, "v2")
    assert resource.convert(view, "v1") == obj
    return view["spec"]


def test_move_computes_each_direction():
    rule = move("spec.minutes", "spec.seconds", up="self * 60", down="self / 60")
    resource = two_versions(fields(minutes=INTEGER), fields(seconds=INTEGER), rule)
    assert there_and_back(resource, {"minutes": 2}) == {"seconds": 120}
    assert resource.convert(widget("v2", {"seconds": 61}), "v1")["spec"] == {"minutes": 1}


def test_whole_number_in_a_number_field_is_a_double():
    number = {"type": "number"}
    resource = two_versions(fields(a=number), fields(a=number), move("spec.a", "spec.a", up="self / 2.0"))
    assert there_and_back(resource, {"a": 3}) == {"a": 1.5}


def test_expression_reads_its_item_and_the_object_as_earlier_rules_left_it():
    old = fields(tag=STRING, jobs=array(fields(name=STRING, image=STRING)))
    new = fields(version=STRING, jobs=array(fields(name=STRING, image=STRING)))
    image = "spec.jobs[].image"
    tagged = move(image, image, up="item.name + '/' + self + ':' + object.spec.version")
    resource = two_versions(old, new, move("spec.tag", "spec.version"), tagged)
    jobs = [{"name": "a", "image": "i"}, {"image": "unnamed"}]
    assert there_and_back(resource, {"tag": "1", "jobs": jobs})["jobs"] == [
        {"name": "a", "image": "a/i:1"},
        jobs[1],
    ]


def test_fill_computes_its_value_and_skips_a_partial_object():
    rule = fill("spec.secret", "v2", expr="object.metadata.name + '-tls'")
    resource = two_versions(fields(a=STRING), fields(a=STRING, secret=STRING), rule)
    assert there_and_back(resource, {"a": "x"}) == {"a": "x", "secret": "w-tls"}
    assert resource.convert(widget("v1", {}) | {"metadata": {}}, "v2")["spec"] == {}


@pytest.mark.parametrize(("one_way", "back"), [(False, {}), (True, {"a": "x"})])
def test_one_way_fill_leaves_the_field_going_back(one_way, back):
    resource = two_versions(fields(a=STRING), fields(a=STRING), fill("spec.a", "v2", "x", one_way=one_way))
    assert resource.convert(widget("v2", {"a": "x"}), "v1")["spec"] == back


def test_when_picks_the_items_and_the_direction():
    item = fields(timed=BOOLEAN, wait=STRING, seconds=INTEGER)
    rule = duration("spec.l[].wait", "spec.l[].seconds", when={"up": "item.timed", "down": "self > 0"})
    resource = two_versions(fields(l=array(item)), fields(l=array(item)), rule)
    items = [{"timed": True, "wait": "1m0s"}, {"timed": False, "wait": "later"}, {"wait": "never"}]
    assert there_and_back(resource, {"l": items})["l"] == [{"timed": True, "seconds": 60}, *items[1:]]


def test_under_runs_rules_at_each_path_and_they_may_name_a_kind():
    old, new = fields(kind=STRING, uid=STRING), fields(type=STRING)
    rule = under(["spec.ref", "spec.refs[]"], move("kind", "type"), only("uid", "v1"))
    resource = two_versions(fields(ref=old, refs=array(old)), fields(ref=new, refs=array(new)), rule)
    spec = {"ref": {"kind": "A", "uid": "1"}, "refs": [{"kind": "B"}]}
    assert there_and_back(resource, spec) == {"ref": {"type": "A"}, "refs": [{"type": "B"}]}


CONDITIONS = array(fields(type=STRING, reason=STRING, why=STRING))


def test_pick_in_both_paths_changes_only_those_items():
    rule = move("spec.c[type=Ready].reason", "spec.c[type=Ready].why")
    resource = two_versions(fields(c=CONDITIONS), fields(c=CONDITIONS), rule)
    other = {"type": "Other", "reason": "o"}
    assert there_and_back(resource, {"c": [other, {"type": "Ready", "reason": "r"}]}) == {
        "c": [other, {"type": "Ready", "why": "r"}]
    }


@pytest.mark.parametrize(
    ("items", "left"),
    [
        ([{"type": "Ready", "reason": "r"}], None),
        ([{"type": "Ready", "reason": "r"}, {"type": "B"}], [{"type": "B"}]),
        (
            [{"type": "B"}, {"type": "Ready", "reason": "r", "why": "w"}],
            [{"type": "B"}, {"type": "Ready", "why": "w"}],
        ),
    ],
)
def test_field_moves_out_of_a_picked_item_and_back_into_it(items, left):
    rule = move("spec.c[type=Ready].reason", "spec.reason")
    resource = two_versions(fields(c=CONDITIONS), fields(c=CONDITIONS, reason=STRING), rule)
    assert there_and_back(resource, {"c": items}) == {"reason": "r"} | ({"c": left} if left else {})
    assert resource.convert(widget("v2", {"reason": "n"}), "v1")["spec"] == {
        "c": [{"type": "Ready", "reason": "n"}]
    }


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"up": "self +"}, "does not compile: Syntax error.*column 7"),
        ({"up": "self + 'x'"}, "does not compile: found no matching overload"),
        ({"up": "string(self)"}, "gives a string, where an integer is needed"),
        ({"when": "self + 1"}, "gives an int, where a boolean is needed"),
        ({"when": {"sideways": "true"}}, "when is a CEL expression"),
    ],
)
def test_wrong_expression_is_refused_at_start_with_its_line(options, words):
    with pytest.raises(ConversionError, match=rf"{words}.*test_expressions.py:\d+"):
        pipeline_of(two_versions(fields(a=INTEGER), fields(b=INTEGER), move("spec.a", "spec.b", **options)))


@pytest.mark.parametrize(
    ("expression", "words"),
    [
        ("10 / self", "fails: divide by zero"),
        ("object.metadata.name", "gives a string, where an integer is needed"),
        ("lists.range(200).map(x, lists.range(200).map(y, y)).size()", "cost limit"),
    ],
)
def test_failing_expression_names_the_field_and_the_line(expression, words):
    resource = two_versions(fields(a=INTEGER), fields(b=INTEGER), move("spec.a", "spec.b", up=expression))
    with pytest.raises(ConversionError, match=rf"spec.a: .*{words}.*test_expressions.py:\d+"):
        resource.convert(widget("v1", {"a": 0}), "v2")


DURATION, NUMBER = STRING | {"format": "duration"}, {"type": "number"}
TIME, BYTES = STRING | {"format": "date-time"}, STRING | {"format": "byte"}


def computed(node, expression, value):
    rule = move("spec.a", "spec.b", up=expression)
    resource = two_versions(fields(a=node), fields(b={"x-kubernetes-preserve-unknown-fields": True}), rule)
    return resource.convert(widget("v1", {"a": value}), "v2")["spec"]["b"]


@pytest.mark.parametrize(
    ("node", "value", "expression", "expected"),
    [
        (STRING, "1.5s", "duration(self).getMilliseconds()", 1500),
        (STRING, "a\0b", "[size(self), self]", [3, "a\0b"]),
        (STRING, "500µs", "string(duration(self))", "0.0005s"),
        (STRING, "2Gi", "quantity(self).asInteger()", 2**31),
        (STRING, "db-42", "self.find('[0-9]+')", "42"),
        (DURATION, "5m", "self.getSeconds()", 300),
        (mapping(STRING), dict.fromkeys("dbeac", ""), "self.map(k, k).join()", "abcde"),
    ],
)
def test_expression_gives_kubernetes_value(node, value, expression, expected):
    assert computed(node, expression, value) == expected


@pytest.mark.parametrize(
    ("node", "value", "expression", "expected"),
    [
        (DURATION, "5m", "[self, self + '0s', self == '5m', self in ['5m']]", ["5m", "5m0s", True, True]),
        (DURATION, "5m", "[duration(self).getSeconds(), size(self), {self: 1}]", [300, 2, {"5m": 1}]),
        (fields(t=DURATION), {"t": "5m"}, "self.?t == optional.of('5m') && self == {'t': '5m'}", True),
        (DURATION, "never", "self", "never"),
        (TIME, "2024-01-31T00:00:00.0Z", "[timestamp(self).getDate(), self.split('-')[0]]", [31, "2024"]),
        (BYTES, "Pz8/", "[self, string(base64.decode(self))]", ["Pz8/", "???"]),
        (fields(**{"max-age": INTEGER}), {"max-age": 1}, "self['max-age']", 1),
        (fields(namespace=STRING), {"namespace": "n"}, "self.namespace", "n"),
        (fields(x=STRING | {"nullable": True}), {"x": None}, "self.x == null", True),
    ],
)
def test_field_can_still_be_read_as_json_has_it(node, value, expression, expected):
    assert computed(node, expression, value) == expected


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("[self.sort(), self.sortBy(x, -x), self.reverse()]", [[1, 1, 2], [2, 1, 1], [1, 1, 2]]),
        ("[self.distinct(), self.slice(1, 2), [self, [3]].flatten()]", [[2, 1], [1], [2, 1, 1, 3]]),
        ("[math.least(self), math.greatest(1, 2.5), math.abs(-2), math.sign(-2)]", [1, 2.5, 2, -1]),
        ("[math.round(-2.5), math.ceil(1.2), math.floor(-1.2), math.trunc(-1.7)]", [-3, 2, -2, -1]),
        ("[math.bitShiftRight(-1, 1), math.bitShiftLeft(1, 64), math.bitNot(0)]", [2**63 - 1, 0, -1]),
        ("cel.bind(n, size(self), base64.encode(bytes(string(n))))", "Mw=="),
    ],
)
def test_extensions_that_not_every_apiserver_has(expression, expected):
    assert computed(array(INTEGER), expression, [2, 1, 1]) == expected


@pytest.mark.parametrize(
    "expression",
    [
        *("quantity(self)", "[url('/a')]", "[duration('1s')]", "[bytes(self)]", "[optional.of(1)]", "[int]"),
        *("[ip('::1')]", "[semver('1.2.3')]", "format.uuid().validate(self).value()", "[1.0 / 0.0]"),
    ],
)
def test_result_that_json_cannot_hold_is_refused(expression):
    with pytest.raises(ConversionError, match="the expression"):
        computed(STRING, expression, "1")


def test_item_and_object_have_their_types_where_earlier_rules_put_them():
    old = fields(wait=DURATION, jobs=array(fields(share=NUMBER)))
    new = fields(delay=DURATION, jobs=array(fields(share=NUMBER, seconds=NUMBER)))
    seconds = "double(object.spec.delay.getSeconds()) * item.share / self.share / item.share"
    rules = move("spec.wait", "spec.delay"), fill("spec.jobs[].seconds", "v2", expr=seconds)
    spec = there_and_back(two_versions(old, new, *rules), {"wait": "1m", "jobs": [{"share": 8}]})
    assert spec["jobs"] == [{"share": 8, "seconds": 7.5}]


def test_empty_optional_skips_the_rule():
    rule = fill("spec.b", "v2", expr="self.?a")
    resource = two_versions(fields(a=STRING), fields(a=STRING, b=STRING), rule)
    assert [there_and_back(resource, spec) for spec in ({}, {"a": "x"})] == [{}, {"a": "x", "b": "x"}]


def test_the_library_is_not_imported_without_an_expression():
    code = "import sys, crdbridge.rules as r; r.move('a', 'b'); sys.exit('cel_expr_python' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize(
    ("spec", "expected"),
    [({"host": "db", "port": 80}, {"address": "db:80"}), ({"host": "old", "port": 80}, {})],
)
def test_condition_of_a_join_sees_the_string_that_it_would_write(spec, expected):
    rule = join(["spec.host", "spec.port"], "spec.address", ":", when="!self.startsWith('old:')")
    resource = two_versions(fields(host=STRING, port=INTEGER), fields(address=STRING), rule)
    assert there_and_back(resource, spec) == expected


@pytest.mark.parametrize(
    ("expression", "nearest"),
    [
        ("object.spce.size > 1", "spec.size"),
        ("item.nmae == 'a'", "spec.jobs[].name"),
    ],
)
def test_misspelt_field_in_an_expression_is_refused_at_start(expression, nearest):
    old, new = (fields(size=INTEGER, jobs=array(fields(name=STRING, **{name: STRING}))) for name in "ab")
    resource = two_versions(old, new, move("spec.jobs[].a", "spec.jobs[].b", when=expression))
    with pytest.raises(RegistryError, match=rf"the nearest is {re.escape(nearest)} \(test_expressions.py"):
        pipeline_of(resource)


@pytest.mark.parametrize(
    "expression",
    [
        "self != 'object.spce'",
        "has(object.spec.a)",
        "object.metadata.labels.tier == 'gold'",
        "object.spec.jobs.exists(item, item.name == 'a')",
        "[{'x': 1}].exists(item, item.x == 1)",
        "cel.bind(self, {'x': 1}, self.x == 1)",
    ],
)
def test_expression_may_name_what_either_direction_has(expression):
    old, new = (fields(jobs=array(fields(name=STRING)), **{name: STRING}) for name in "ab")
    assert pipeline_of(two_versions(old, new, move("spec.a", "spec.b", when=expression))).directions
