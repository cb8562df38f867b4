import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crdbridge_converters.schema.paths import MAX_LENGTH, Every, Repeat, parse, render, select, selector

SEEDED = settings(derandomize=True, database=None, deadline=None, max_examples=400)
NAMES = st.text(max_size=4) | st.text('ab.[]()*"\\ ', max_size=4)
PLAIN = NAMES | st.sampled_from(Every)
SEGMENTS = PLAIN | st.lists(PLAIN, min_size=1, max_size=3).map(lambda body: Repeat(tuple(body)))
PIECES = ["a", ".", ".b", "[]", "[", "]", "*", ".*", "(", ")*", ")", '["', '"]', '["a.b"]', "\\", "\n", "[0]"]


@pytest.mark.slow
@SEEDED
@given(NAMES, st.lists(SEGMENTS, max_size=4))
def test_rendered_path_parses_to_itself(first, rest):
    path = (first, *rest)
    assert parse(render(path)) == path


@pytest.mark.slow
@SEEDED
@given(st.text(max_size=20) | st.lists(st.sampled_from(PIECES), max_size=8).map("".join))
def test_any_text_is_a_usable_path_or_is_refused_as_a_path(text):
    try:
        path = parse(text)
    except ValueError as error:
        assert "path" in str(error)
    else:
        assert parse(render(path)) == path
        assert isinstance(select({"a": [{"b": {"a": 1}}], "b": None}, path), list)


@SEEDED
@given(st.lists(st.sampled_from(["a", "b", *Every, Repeat(("a",))]), max_size=4).map(tuple))
def test_selector_finds_what_select_does(path):
    tree = {"a": {"a": [{"b": 1}, None, [2]], "b": {"a": "ab", "b": None}}, "b": [{"a": [3]}]}
    assert selector(path)(tree) == select(tree, path)


def test_each_part_of_the_grammar_selects_its_values():
    tree = {"r": {"x": 1, "kids": [{"x": 2, "kids": [{"x": 3}]}, {"x": 4}], "a.b": {"k": 5}}}
    assert select(tree, parse("r.kids[].x")) == [2, 4]
    assert select(tree, parse('r["a.b"].*')) == [5]
    assert sorted(select(tree, parse("r(.kids[])*.x"))) == [1, 2, 3, 4]


@pytest.mark.parametrize("text", ['a["\\x"]', 'a["\n"]', "a(.b", "a()*", "a[0]", "a" * (MAX_LENGTH + 1)])
def test_refusal_says_that_the_path_is_at_fault(text):
    with pytest.raises(ValueError, match="path"):
        parse(text)
