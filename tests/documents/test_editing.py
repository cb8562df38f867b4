import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crdbridge.documents.editing import edited
from crdbridge.documents.reading import Text, documents_in, read_text
from crdbridge.documents.replacing import replace_files
from crdbridge.documents.writing import dump_yaml
from crdbridge_converters.errors import CrdbridgeError
from crdbridge_converters.values import same


def edit(text, *values):
    return edited(documents_in(Text("f", text)), values)


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("before", "value", "after"),
    [
        ("# é😀\na:   on\nb: 0755 # why\n", {"b": 493, "c": True}, "# é😀\nc:   on\nb: 0755 # why\n"),
        ("a: on # why\n", {"c": True}, "# why (was on a)\nc: true\n"),
        ("a: 1 # one\n# two\nb: 2\n", {"b": 2}, "# one (was on a)\n# two\nb: 2\n"),
        ("a: 1  # one\nb: 2", {"a": "on", "b": 2, "c": [1]}, 'a: "on"  # one\nb: 2\nc:\n- 1'),
        ("l:\n    -   a: 1\n        b: 2\n", {"l": [{"b": 2}, 3]}, "l:\n    -   b: 2\n    - 3\n"),
        ("l:\n- a # a\n- b # b\n", {"l": ["new", "a", "b"]}, "l:\n- new\n- a # a\n- b # b\n"),
        ("{a: [1], b: 1, # c\n d: 1}\n", {"a": [1], "b": 1}, "a: [1]\nb: 1  # c\n"),
        ("{a: { # a\n k: 1}, b: 1, # b\n d: 1}\n", {"a": {"k": 1}, "b": 1}, "a:  # a\n  k: 1\nb: 1  # b\n"),
        ("m: {a: 1} # c\n", {"m": {"b": 1}}, "m: {b: 1}  # c\n"),
        ("a: | # c\n  # text\n\nb: 1\n", {"a": "# text\n", "b": 2}, "a: | # c\n  # text\n\nb: 2\n"),
        ("a: &x [1]\nb: *x\nc: 1\n", {"a": [1], "b": [1], "c": 2}, "a: &x [1]\nb: *x\nc: 2\n"),
        ("a: &x 1\nb: *x # c\n", {"a": 2, "b": 1}, "a: 2\nb: 1  # c\n"),
        (
            "a: &x {k: 1}\nb:\n  <<: *x\n  # c\n  j: 2\n",
            {"a": {"k": 1}, "b": {"j": 2}},
            "a: &x {k: 1}\nb:\n  # c\n  j: 2\n",
        ),
        ("  a: 1\n  b:\n", {"a": 2, "b": None}, "  a: 2\n  b:\n"),
        ('{\n\t"b": 1,\n\t"a": "é"\n}\n', {"a": "é", "b": 2}, '{\n\t"b": 2,\n\t"a": "é"\n}\n'),
    ],
)
def test_only_what_changed_is_rewritten(before, value, after, newline):
    assert edit(before.replace("\n", newline), value) == after.replace("\n", newline)


def test_other_documents_stay_byte_for_byte():
    text = "---\n# empty\n---\na:    [ 1,2 ]\n...\n--- # second\nb: 1\n# end\n---\n"
    assert edit(text, {"a": [1, 2]}, {"b": 2}) == text.replace("b: 1", "b: 2")


KEYS = st.sampled_from(["a", "b", "c", "on", "<<", "1", "", "a: b"])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text("a #:-\n\t'\u2028é", max_size=6),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
)
OBJECTS = st.dictionaries(KEYS, VALUES, min_size=1)


@pytest.mark.slow
@settings(derandomize=True, deadline=None, max_examples=200)
@given(OBJECTS, OBJECTS)
def test_any_edit_gives_the_values_and_keeps_the_comments(old, new):
    text = "# head\n" + dump_yaml([old]) + "# between\nlast: 1 # beside\n# foot\n"
    result = edit(text, new)
    assert same(documents_in(Text("f", result))[0].value, new)
    assert all(comment in result for comment in ("# head", "# between", "# beside", "# foot"))


def test_json_lines_stay_json_lines():
    result = edit('{"a":1}\n{"a":2}\n', {"a": 3}, {"b": 2})
    assert [json.loads(line) for line in result.splitlines()] == [{"a": 3}, {"b": 2}]


def test_no_file_is_replaced_if_one_changed_meanwhile(tmp_path):
    paths = [tmp_path / "a.yaml", tmp_path / "b.yaml"]
    for path in paths:
        path.write_text("a: 1\n")
    contents = {read_text(path): "a: 2\n" for path in paths}
    paths[1].write_text("a: 3\n")
    with pytest.raises(CrdbridgeError, match=r"b\.yaml.*no file was changed"):
        replace_files(contents)
    assert [path.read_text() for path in sorted(tmp_path.iterdir())] == ["a: 1\n", "a: 3\n"]


def test_joined_files_may_each_have_a_bom():
    text = "a: 1\n---\n\ufeffb: 1\nc: 1\n---\n\ufeff# c\nd: 1\n--- {e: 1}\n"
    assert edit(text, {"a": 2}, {"b": 2, "c": 2}, {"d": 2}, {"e": 2}) == text.replace("1", "2")
