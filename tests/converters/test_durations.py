import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crdbridge_converters.durations import AS_GO_WRITES, SECOND, UNITS, format_duration, parse_duration

SEEDED = settings(derandomize=True, database=None, deadline=None, max_examples=400)

# Both lists are what Go's time.ParseDuration and Duration.String printed.
SPELLINGS = [
    ("0", 0, "0s"),
    ("-0", 0, "0s"),
    ("+5s", 5000000000, "5s"),
    ("90s", 90000000000, "1m30s"),
    ("300s", 300000000000, "5m0s"),
    ("24h", 86400000000000, "24h0m0s"),
    ("1.5h", 5400000000000, "1h30m0s"),
    (".5s", 500000000, "500ms"),
    ("5.s", 5000000000, "5s"),
    ("1h1h", 7200000000000, "2h0m0s"),
    ("1s1h", 3601000000000, "1h0m1s"),
    ("999ns", 999, "999ns"),
    ("1000ns", 1000, "1\N{MICRO SIGN}s"),
    ("1500us", 1500000, "1.5ms"),
    ("1\N{MICRO SIGN}s", 1000, "1\N{MICRO SIGN}s"),
    ("1\N{GREEK SMALL LETTER MU}s", 1000, "1\N{MICRO SIGN}s"),
    ("1100ms", 1100000000, "1.1s"),
    ("-1m0.5s", -60500000000, "-1m0.5s"),
    ("0.9ns", 0, "0s"),
    ("0.3333333333333333333h", 1200000000000, "20m0s"),
    ("3600.000000001s", 3600000000001, "1h0m0.000000001s"),
    ("9223372036854775807ns", 9223372036854775807, "2562047h47m16.854775807s"),
    ("-9223372036854775808ns", -9223372036854775808, "-2562047h47m16.854775808s"),
]
REFUSED = [
    "",
    "1",
    "00",
    "s",
    ".s",
    "-",
    "1d",
    "1 s",
    "1S",
    "1e3s",
    "1h-1m",
    "--1s",
    "1.2.3s",
    "\N{ARABIC-INDIC DIGIT ONE}s",
    "9223372036854775808ns",
    "2562048h",
]


@pytest.mark.parametrize(("text", "nanoseconds", "canonical"), SPELLINGS)
def test_duration_is_read_and_spelled_as_in_go(text, nanoseconds, canonical):
    assert parse_duration(text) == nanoseconds
    assert format_duration(nanoseconds) == canonical


@pytest.mark.parametrize("text", REFUSED)
def test_what_go_refuses_is_refused(text):
    with pytest.raises(ValueError, match="duration"):
        parse_duration(text)


@pytest.mark.slow
@SEEDED
@given(st.from_regex(AS_GO_WRITES, fullmatch=True))
def test_what_looks_as_go_writes_it_comes_back_through_whole_seconds(text):
    assert format_duration(parse_duration(text) // SECOND * SECOND) == text


@SEEDED
@given(st.integers(-(2**63), 2**63 - 1))
def test_spelled_duration_reads_back(nanoseconds):
    assert parse_duration(format_duration(nanoseconds)) == nanoseconds


@pytest.mark.slow
@SEEDED
@given(st.lists(st.tuples(st.integers(0, 10**5), st.sampled_from(list(UNITS))), min_size=1, max_size=5))
def test_terms_add_up_in_any_order(terms):
    text = "".join(f"{count}{unit}" for count, unit in terms)
    assert parse_duration(text) == sum(count * UNITS[unit] for count, unit in terms)


@SEEDED
@given(st.text("0159.+-hmsnu ", max_size=12) | st.text(max_size=5))
@pytest.mark.slow
def test_any_text_is_a_duration_or_is_refused_as_one(text):
    try:
        nanoseconds = parse_duration(text)
    except ValueError as error:
        assert "duration" in str(error)
    else:
        assert parse_duration(format_duration(nanoseconds)) == nanoseconds
