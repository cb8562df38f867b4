"""What a rule's expression gives, beside what a real apiserver makes of the same expression and value."""

import json
import time

import pytest

from crdbridge import ConversionError
from crdbridge.rules import move
from crdbridge_converters.schema.cel_rules import broken_rules, unevaluated_rules
from crdbridge_converters.schema.node import LIST_KEYS, LIST_TYPE, PRESERVE, Schema
from tests.schema.test_against_apiserver import definition, ruled
from tests.support.api import CRDS, connect
from tests.support.schemas import INTEGER, array, fields, mapping, two_versions, widget

pytestmark = pytest.mark.apiserver

TEXT, NUMBER = {"type": "string", "maxLength": 80}, {"type": "number"}
DURATION, TIME, DATE, BYTES = (TEXT | {"format": each} for each in ("duration", "date-time", "date", "byte"))


def few(item):
    return array(item) | {"maxItems": 8}


def lines(text):
    return [line.strip() for line in text.strip().splitlines()]


def calls(receiver, names, arguments=""):
    return [f"{receiver}.{name}({arguments})" for name in names.split()]


TIME_PARTS = "getFullYear getMonth getDate getDayOfMonth getDayOfWeek getDayOfYear getHours getMinutes"
SPAN_PARTS = "getHours getMinutes getSeconds getMilliseconds"
TIMES = [
    *("2024-02-29T23:59:59Z", "2024-01-01T01:00:00+02:00", "1969-12-31T23:59:59.999999999Z"),
    *("2024-06-01T12:00:00.120-03:30", "2024-01-01T00:00:00-00:00", "0001-01-01T00:00:00Z"),
]
SPANS = ["1.5s", "2s", "500µs", "1ns", "-90m", "0", "1h0m0.000000001s", "2562047h47m16.854775807s", "-1.5ms"]

KEYED = few(fields(k=TEXT, v=INTEGER) | {"required": ["k"]}) | {LIST_TYPE: "map", LIST_KEYS: ["k"]}

# Each group is a schema, values of it, and expressions. Every expression meets every value.
GROUPS = {
    "strings": (
        TEXT,
        ["", "a", "a\0b", "é世😀a", " \ta b\u00a0\u2003", "\x1fa\u200b", "db-42,x7,", 'A"\\\nÉ', "aaa"],
        lines(r"""
            self
            size(self)
            {self: 1, 'a': 2}
            size(bytes(self))
            self + '\x00é'
            self < 'a\x00c'
            self.trim()
            self.upperAscii() + self.lowerAscii()
            self.charAt(1)
            self.substring(1)
            self.substring(1, 3)
            [self.indexOf('a'), self.indexOf('a', 2), self.indexOf(''), self.indexOf('a', 9)]
            [self.lastIndexOf('a'), self.lastIndexOf('a', 1), self.lastIndexOf(''), self.lastIndexOf('aa', 2)]
            self.indexOf('a', -1)
            [self.split(','), self.split(',', 2), self.split(',', 0), self.split(',', -3)]
            [self.split(''), self.split('', 2), self.split('', 1)]
            [self.replace('a', 'é'), self.replace('a', '', 1), self.replace('a', 'b', -2)]
            [self.replace('', '-'), self.replace('', '-', 2)]
            [self.contains('b'), self.startsWith('a\x00'), self.endsWith('a')]
            [self.matches('^a.b$'), self.matches(r'\pL{2}'), self.matches(r'^\w*$'), self.matches('(?i)é')]
            self.find('[0-9]+')
            self.findAll('[0-9]*')
            self.findAll('.', 2)
            self.findAll('a|')
            'a'.matches(self + '(')
            [strings.quote(self)]
            '%s|%x|%X|%%'.format([self, self, bytes(self)])
            string(bytes(self))
            optional.ofNonZeroValue(self).orValue('none')
        """),
    ),
    "conversions": (
        TEXT,
        [
            *(
                "1",
                "+1",
                "-0",
                " 1",
                "01",
                "1.0",
                "1e3",
                ".5",
                "5.",
                "1_0",
                "0x10",
                "0x1p4",
                "\u0661",
                "",
                "1e999",
            ),
            *("inf", "-Infinity", "NaN", "+nan", "9223372036854775808", "true", "T", "tRUE", "1\0"),
        ],
        ["int(self)", "string(uint(self))", "string(double(self))", "bool(self)"],
    ),
    "integers": (
        INTEGER,
        [0, 7, -7, 1234567, 2**53 + 1, 2**63 - 1, -(2**63)],
        lines("""
            self + 1
            self - 1
            self * 2
            -self
            [self / 2, self % 2, self / -2, self % -2]
            self / -1
            self % -1
            10 / self
            10 % self
            string(uint(self) * 2u)
            string(uint(self) - 1u)
            string(double(self))
            [self < 7.5, self > 9007199254740992.0, self >= 7u, double(self) <= size('ab')]
            '%d %s %x %o %b'.format([self, self, self, self, self])
            string(timestamp(self))
            1 / self == 0 || true
            self != 0 && 1 / self == 0
            self > 0 ? 'up' : 'down'
        """),
    ),
    "doubles": (
        NUMBER,
        [0, 3, -2.5, 0.125, 0.1, 2.675, 1e-5, 123456.789, 1e6, 1234567.0, 1e21, 1.5e300, -(2.0**63), -0.001],
        lines("""
            self / 2.0
            string(self)
            string(self * self)
            string(1.0 / self)
            string(self / 0.0)
            int(self)
            string(uint(self))
            '%s'.format([self])
            '%f'.format([self])
            '%e %.20e'.format([self, self])
            '%.2f %.0f'.format([self, self])
            '%s'.format([[self]])
            self / 0.0 < 1.0
            type(self) == double
        """),
    ),
    "durations": (
        TEXT,
        [*SPANS, "1d", "", "1", "+.5h", " 1s", "9999999h", "1μs", "inf"],
        [
            *calls("duration(self)", SPAN_PARTS),
            *("string(duration(self))", "int(duration(self))", "string(duration(self) + duration('1ns'))"),
            "string(timestamp('2024-01-01T00:00:00+01:00') - duration(self))",
        ],
    ),
    "durationfields": (
        DURATION,
        [*SPANS, "3 days", "1w"],
        [
            *calls("self", SPAN_PARTS),
            *(
                "string(self)",
                "string(duration(self))",
                "self > duration('1s')",
                "self == duration('2000ms')",
            ),
            *("'%s %s'.format([self, [self]])", "type(self) == google.protobuf.Duration"),
        ],
    ),
    "timestamps": (
        TEXT,
        [
            *TIMES,
            *("2024-01-01t00:00:00z", "2024-01-01", "2023-02-29T00:00:00Z", "2024-01-01T1:00:00,5Z"),
            *("2024-01-01T00:00:60Z", "9999-12-31T23:59:59.1234567891Z", "2024-01-01T00:00:00+24:00"),
        ],
        [
            *calls("timestamp(self)", f"{TIME_PARTS} getSeconds getMilliseconds"),
            *("string(timestamp(self))", "int(timestamp(self))", "string(timestamp(self) + duration('1s'))"),
            "string(timestamp(self) - timestamp('2000-01-01T00:00:00Z'))",
        ],
    ),
    "timefields": (
        TIME,
        TIMES[:-1],
        [
            *calls("self", TIME_PARTS, "'America/New_York'"),
            *calls("self", "getHours getMinutes", "'-02:30'"),
            *("self.getHours('Nowhere')", "string(self)", "string(timestamp(self))"),
            "self == timestamp('2023-12-31T23:00:00Z')",
        ],
    ),
    "dates": (DATE, ["2024-02-29"], ["string(self)", "self.getDayOfWeek()"]),
    "bytes": (
        BYTES,
        ["YQ==", "w6k=", "AGE=", "gA=="],
        ["size(self)", "string(self)", "self + b'a' == b'aa'"],
    ),
    "quantities": (
        TEXT,
        [
            *(
                "2Gi",
                "1.5Gi",
                "500m",
                "1000m",
                "1.0",
                "1.5k",
                "1e3",
                "1E",
                "12e-1",
                "0.1n",
                "-0.1n",
                "0",
                "0.0",
            ),
            *(
                "Gi",
                "+",
                "1K",
                "",
                "1 Gi",
                "9Ei",
                "1Pi",
                "100Ti",
                "99Ti",
                "10E",
                "1234567890123456789",
                "0.3",
            ),
        ],
        [
            *calls("quantity(self)", "isInteger asInteger asApproximateFloat"),
            *("isQuantity(self)", "sign(quantity(self))", "quantity(self).compareTo(quantity('1'))"),
            *("quantity(self) == quantity('1n')", "quantity(self).add(1).asInteger()"),
            "quantity(self).sub(quantity('500m')).asApproximateFloat()",
        ],
    ),
    "urls": (
        TEXT,
        [
            *(
                "https://u:p@a.io:80/b c?k=1&k=2&e#f",
                "/a",
                "a",
                "",
                "http://[::1]:8/%41%2f",
                "http://a b",
                "a:b",
            ),
            *(
                "//a/b",
                "HTTP://A.io/é?a=%zz&b=c+d&x;y=1",
                "/a#%zz",
                "http://%C3%A9.io:/%ff x",
                "*",
                "http://a#b",
            ),
        ],
        [
            *calls("url(self)", "getScheme getHost getHostname getPort getEscapedPath getQuery"),
            "isURL(self)",
        ],
    ),
    "addresses": (
        TEXT,
        [
            *("10.0.0.1", "127.0.0.1", "010.0.0.1", "0.0.0.0", "255.255.255.255", "224.0.0.1", "169.254.0.1"),
            *("::", "::1", "2001:DB8:0:0:1::1", "::ffff:1.2.3.4", "::1.2.3.4", "fe80::1%a", "ff02::1", "a"),
        ],
        [
            *calls("ip(self)", "family isUnspecified isLoopback isGlobalUnicast"),
            *calls("ip(self)", "isLinkLocalUnicast isLinkLocalMulticast"),
            *("isIP(self)", "string(ip(self))", "ip.isCanonical(self)", "ip(self) == ip('::1')"),
            "cidr('10.0.0.0/8').containsIP(ip(self))",
        ],
    ),
    "networks": (
        TEXT,
        ["10.0.0.0/8", "10.1.0.1/16", "10.0.0.0/08", "10.0.0.0", "::1/0", "0.0.0.0/0", "10.0.0.0/33"],
        [
            *("isCIDR(self)", "string(cidr(self))", "string(cidr(self).masked())", "string(cidr(self).ip())"),
            *("cidr(self).prefixLength()", "cidr('10.0.0.0/8').containsCIDR(self)"),
            *("cidr(self) == cidr(self).masked()", "cidr(self).containsIP('10.1.2.3')"),
        ],
    ),
    "versions": (
        TEXT,
        [
            "1.2.3",
            "v1.2.3",
            "1.2",
            "1.2.3-rc.1",
            "1.2.3-rc.10",
            "1.2.3-01",
            "2.0.0+x",
            "01.02.3",
            "1-a",
            "1.2.3\n",
        ],
        [
            *calls("semver(self, true)", "major minor patch"),
            *("isSemver(self)", "isSemver(self, true)", "semver(self).compareTo(semver('1.2.3-rc.2'))"),
            "semver(self) == semver('2.0.0')",
        ],
    ),
    "names": (
        TEXT,
        ["a", "a-", "1a", "A", "a.b", "a.io/B_c", "", "a" * 64, "/a", "YQ==", "2024-02-29"],
        [
            *(
                f"format.{name}().validate(self).hasValue()"
                for name in ("dns1123Label", "dns1035LabelPrefix", "dns1123Subdomain", "qualifiedName")
            ),
            *(f"format.{name}().validate(self).hasValue()" for name in ("labelValue", "uri", "byte", "date")),
            "format.named(self).hasValue()",
        ],
    ),
    "lists": (
        few(INTEGER),
        [[], [1], [3, 1, 2, 1], [0, 2], [2**63 - 1, 1]],
        [
            *calls("self", "isSorted sum min max"),
            *lines("""
                [self.indexOf(1), self.lastIndexOf(1)]
                self[1]
                self[?1].orValue(-1)
                [?self.first(), ?self.last()]
                self.exists(x, 4 / x == 2)
                self.all(x, 4 / x == 3)
                self.exists_one(x, 4 / x == 2)
                self.map(x, x > 1, x - 1)
                self.filter(x, x in [1, 2])
                self.all(i, x, i < x)
                self.existsOne(i, x, i == x)
                self.transformList(i, x, x > 0, i)
                self.transformMap(i, x, x)[0]
                self.transformMapEntry(i, x, {string(x): i})
                [sets.contains(self, [1]), sets.intersects(self, [2]), sets.equivalent(self, [1, 2, 3])]
                optional.unwrap([self[?0], self[?3]])
                self.first().optMap(x, x - 1).or(optional.of(9)).value()
                [0] + self
                '%s'.format([self])
            """),
        ],
    ),
    "numberlists": (few(NUMBER), [[], [1, 0.1, 0.2]], ["self.sum() + 0.5", "self.map(x, x / 2.0)"]),
    "durationlists": (
        few(DURATION),
        [[], ["1m", "9s", "1ns"]],
        [*(f"string(self.{name}())" for name in ("sum", "min", "max")), "self.isSorted()"],
    ),
    "sets": (
        fields(a=few(TEXT) | {LIST_TYPE: "set"}, b=few(TEXT) | {LIST_TYPE: "set"}),
        [{"a": ["x", "y"], "b": ["y", "x"]}, {"a": ["x"], "b": ["z", "x"]}],
        [
            "self.a == self.b",
            "self.a + self.b",
            "[self.a.join('-')]",
            "self.a == ['y', 'x']",
            "['y', 'x'] == self.a",
        ],
    ),
    "keyedlists": (
        mapping(KEYED) | {"maxProperties": 2},
        [
            {"a": [{"k": "x", "v": 1}, {"k": "y", "v": 2}], "b": [{"k": "y", "v": 2}, {"k": "x", "v": 1}]},
            {"a": [{"k": "x", "v": 1}], "b": [{"k": "z", "v": 3}, {"k": "x", "v": 2}]},
        ],
        ["[self.a] == [self.b]", "(self.a + self.b)[0].v", "size(self.a + self.b)"],
    ),
    "maps": (
        mapping(TEXT) | {"maxProperties": 8},
        [{}, {"b": "1", "a-b": "x\0y", "a": "1"}],
        lines("""
            self.filter(k, k > 'a-b')
            self.transformMap(k, v, k + v)
            self.transformMapEntry(k, v, {v: k})
            self.all(k, v, v == '1')
            self['a-b']
            [has(self.a), has(self.a__dash__b), 'b' in self]
            {?'a': self.?a, 'n': string(size(self))}
        """),
    ),
    "objects": (
        fields(
            **{"max-age": INTEGER, "a.b/c": INTEGER, "x__y": INTEGER, "namespace": TEXT},
            none=INTEGER | {"nullable": True},
            inner=fields(ratio=NUMBER, wait=DURATION),
        ),
        [
            {"max-age": 1, "a.b/c": 2, "x__y": 3, "namespace": "n", "none": 4, "inner": {}},
            {"none": None, "inner": {"ratio": 3, "wait": "1m"}},
        ],
        lines("""
            self.max__dash__age + self.a__dot__b__slash__c + self.x__underscores__y
            self.__namespace__ == 'n' && self.namespace == 'n'
            [has(self.max__dash__age), has(self.none), has(self.inner.wait)]
            self.?none.orValue(0)
            self.?inner.ratio.orValue(1.0) / 2.0
            self.inner.wait.getSeconds()
            self.inner == self.inner
        """),
    ),
    "either": (
        {"x-kubernetes-int-or-string": True},
        [5, "5%"],
        ["type(self) == int", "self == 5", "self > 1", "string(self)"],
    ),
}
FAILS = object()


def results(node, expression, values):
    """Of a `move` with that expression. A rule that is skipped has read what is absent, which is an error."""
    resource = two_versions(
        fields(a=node), fields(b={PRESERVE: True}), move("spec.a", "spec.b", up=expression)
    )
    for value in values:
        try:
            yield resource.convert(widget("v1", {"a": value}), "v2")["spec"].get("b", FAILS)
        except ConversionError:
            yield FAILS


def literal(value):
    if isinstance(value, list):
        return f"dyn([{', '.join(map(literal, value))}])"
    if isinstance(value, dict):
        return f"dyn({{{', '.join(f'{literal(key)}: {literal(item)}' for key, item in value.items())}}})"
    return f"dyn({json.dumps('no result' if value is FAILS else value, ensure_ascii=False)})"


@pytest.fixture(scope="module")
def api(control_plane):
    with connect(control_plane) as client:
        yield client


def complaints(api, group, raw, body):
    """The apiserver's message for each field that it refuses."""
    created = api.post(CRDS, json=definition(f"cel-{group}", raw))
    assert created.is_success, created.json()["message"]
    version = f"cel-{group}.verdicts.test/v1"
    obj = {"apiVersion": version, "kind": "Widget", "metadata": {"name": "a"}} | body
    deadline = time.monotonic() + 30
    while not api.get(f"/apis/{version}/widgets").is_success:
        assert time.monotonic() < deadline
    answer = api.post(f"/apis/{version}/widgets", json=obj, params={"dryRun": "All"})
    assert answer.status_code in (201, 422), answer.text
    causes = [] if answer.is_success else answer.json()["details"]["causes"]
    return {cause["field"]: cause["message"] for cause in causes}


@pytest.mark.parametrize("group", GROUPS)
def test_expressions_give_the_apiservers_values(api, group):
    node, values, expressions = GROUPS[group]
    cases = {
        f"f{row}x{column}": (expression, value, result)
        for row, expression in enumerate(expressions)
        for column, (value, result) in enumerate(zip(values, results(node, expression, values), strict=True))
    }
    rules = {
        name: f"dyn({expression}) == {literal(result)}" for name, (expression, _, result) in cases.items()
    }
    raw = fields(**{name: ruled(node, {"rule": rule, "message": "differs"}) for name, rule in rules.items()})
    body = {name: value for name, (_, value, _) in cases.items()}
    theirs = complaints(api, group, raw, body)
    assert theirs.keys() <= cases.keys()
    differences = [
        (expression, value, "fails" if result is FAILS else result, theirs.get(name))
        for name, (expression, value, result) in cases.items()
        if theirs.get(name, "").endswith('": differs') or (name in theirs) != (result is FAILS)
    ]
    assert not differences, "\n".join(map(repr, differences))
    schema = Schema(raw, root=True)
    unevaluated = {each.place[0] for each in unevaluated_rules(schema, body)}
    assert {each.place[0] for each in broken_rules(schema, body)} == theirs.keys() - unevaluated
