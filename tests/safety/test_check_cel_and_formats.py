"""`check` judges objects by the CRD's CEL rules and formats, with no apiserver."""

import json

import pytest

from crdbridge.lifecycle.checking import check_files
from tests.support.schemas import INTEGER, STRING, array, crd, fields, widget
from tests.support.serving import cli


def ruled(node, *rules):
    return node | {"x-kubernetes-validations": [{"rule": rule} for rule in rules]}


@pytest.fixture
def files(tmp_path):
    def files(old, new, **values):
        """The schemas are those of `spec.a`, and each keyword is an object's name and its value there."""
        contents = {
            "new": [crd(v1=fields(a=new))],
            "old": [crd(v1=fields(a=old))],
            "objects.yaml": [widget("v1", {"a": value}, name=name) for name, value in values.items()],
        }
        for name, documents in contents.items():
            (tmp_path / name).write_text("\n---\n".join(map(json.dumps, documents)))
        return [str(tmp_path / name) for name in contents]

    return files


@pytest.fixture
def judge(files):
    def judge(old, new, **values):
        new, old, objects = files(old, new, **values)
        found = check_files(new, old, [objects], None, False, ())
        return [each for each in found if each.id.startswith("object-") or each.id == "cel-not-evaluated"]

    return judge


def summary(findings):
    return [(each.id, each.object, each.path) for each in findings]


def test_a_new_rule_names_the_objects_that_break_it_and_spares_the_already_invalid(judge):
    old, new = ruled(INTEGER, "self > 0"), ruled(INTEGER, "self > 0", "self < 10")
    assert summary(judge(old, new, fine=5, low=-1, high=10)) == [
        ("object-already-invalid", "low", "spec.a"),
        ("object-rejected", "high", "spec.a"),
    ]


def test_a_rule_that_fails_refuses_the_object_and_says_why(judge):
    (found,) = judge(STRING, ruled(STRING, "duration(self) > duration('0s')"), fine="1s", word="never")
    assert (found.id, found.object) == ("object-rejected", "word") and "is not a duration" in found.message


def test_a_rule_about_the_old_value_refuses_no_object(judge):
    assert judge(INTEGER, ruled(INTEGER, "self > oldSelf"), one=1) == []


@pytest.mark.parametrize("rule", ["self.isFromTheFuture()", "self >", "self == 'a", ")(", ""])
def test_a_rule_that_does_not_compile_is_named_once_and_hides_no_other(judge, rule):
    found = judge(STRING, ruled(STRING, rule, "self != 'b'"), one="a", two="b")
    assert summary(found) == [("cel-not-evaluated", None, "spec.a"), ("object-rejected", "two", "spec.a")]
    assert rule in found[0].message


def test_a_rule_past_the_cost_limit_is_named_with_the_object(judge):
    new = ruled(array(INTEGER), "self.all(a, self.exists_one(b, a == b))")
    found = judge(array(INTEGER), new, short=[1, 2], long=list(range(200)))
    assert summary(found) == [("cel-not-evaluated", "long", "spec.a")] and "cost limit" in found[0].message


@pytest.mark.parametrize(
    ("node", "format", "good", "bad"),
    [
        (INTEGER, "int32", 2**31 - 1, 2**31),
        (STRING, "uuid4", "00000000-0000-4000-8000-000000000000", "00000000-0000-3000-8000-000000000000"),
        (STRING, "k8s-short-name", "a-b", "a.b"),
    ],
)
def test_a_new_format_names_the_objects_that_break_it(judge, node, format, good, bad):
    (found,) = judge(node, node | {"format": format}, good=good, bad=bad)
    assert (found.id, found.object) == ("object-rejected", "bad") and format in found.message


def test_the_command_prints_the_broken_rule_and_exits_1(files):
    new, old, objects = files(STRING, ruled(STRING, "isURL(self)"), bare="example.com")
    run = cli("check", new, "--old", old, "--objects", objects, "--allow", "cel-tightened")
    assert run.returncode == 1 and 'breaks the CEL rule "isURL(self)"' in run.stdout
