"""Whether one pattern matches all that another does. RE2 is the judge."""

import random
from itertools import product

import pytest
import re2

from crdbridge_converters.schema.comparison.patterns import still_matches

ATOMS = [
    *("a", "b", "A", "1", ".", "^", "$", "]", "{", "a{,1}", r"\A", r"\z", r"\n", r"\]", r"\x61", r"\x{41}"),
    *(r"\141", r"\d", r"\W", r"\pL", r"\P{Lu}", r"\Qa]\E", "[ab]", "[^a]", "[]a]", "[[:upper:]1]", r"[\d\]]"),
]
SHAPES = [
    *("{}{}", "{}{}", "{}|{}", "({}|{})", "({}|)", "(?P<name>{})", "(?:{})*", "({})+", "({})??", "({}){{2}}"),
    *("({}){{1,2}}", "({}){{2,}}", "(?i:{})", "((?i){}|{})", "(?s:{})", "(?i:{}(?-i){})", "(?U:{})"),
]
TEXTS = ["".join(each) for length in range(4) for each in product("abA1]é\n", repeat=length)]


def random_pattern(rng, depth):
    if depth == 0 or rng.random() < 0.2:
        return rng.choice(ATOMS) + rng.choice(["", "", "", "*", "+", "?"])
    shape = rng.choice(SHAPES).replace("name", f"n{rng.getrandbits(30)}")
    return shape.format(random_pattern(rng, depth - 1), random_pattern(rng, depth - 1))


def matched(pattern):
    compiled = re2.compile(pattern)
    return {text for text in TEXTS if compiled.search(text)}


@pytest.mark.slow
def test_a_pattern_includes_one_text_exactly_when_re2_matches_it():
    rng = random.Random(1)
    verdicts = []
    for _ in range(200):
        pattern = rng.choice(["{}", "^(?:{})$"]).format(random_pattern(rng, 3))
        hits = matched(pattern)
        for text in rng.sample(sorted(hits), min(len(hits), 4)) + rng.sample(TEXTS, 4):
            verdicts.append(still_matches(rf"^\Q{text}\E$", pattern))
            assert verdicts[-1] == (text in hits), (pattern, text)
    assert min(verdicts.count(True), verdicts.count(False)) > 300


@pytest.mark.slow
def test_a_pattern_is_looser_only_if_re2_matches_all_that_it_did():
    rng = random.Random(2)
    looser = 0
    for _ in range(300):
        old, new = (f"^(?:{random_pattern(rng, 2)})$" for _ in range(2))
        assert still_matches(old, f"{new}|{old}")
        if still_matches(old, new):
            looser += 1
            assert matched(old) <= matched(new), (old, new)
    assert looser > 10


@pytest.mark.parametrize(
    ("strict", "loose"),
    [
        ("^a$", "(?i)^a$"),
        ("^a$", "^[[:alpha:]]$"),
        ("^[a-zé]+$", r"^\pL+$"),
        ("^[kK]$", "(?i)^k$"),
        ("^.$", "(?s)^.$"),
        ("^[a-z]{1,63}$", "^[a-z]{1,253}$"),
        ("^a", "a"),
    ],
)
def test_a_wider_pattern_is_looser_and_not_the_reverse(strict, loose):
    assert still_matches(strict, loose)
    assert not still_matches(loose, strict)


@pytest.mark.parametrize("new", [r"\ba", "(?m)^a$", r"\C", "(", "(a{1000}){1000}", "a|" + "b{1000}" * 20])
def test_a_pattern_that_cannot_be_compared_counts_as_tighter(new):
    assert not still_matches("^a$", new)
