"""Our verdict on a value, beside a real apiserver's on creating it."""

import time
from random import Random

import pytest
import yaml

from crdbridge.verify.field_values import FieldValues
from crdbridge.verify.object_builder import FieldRequest, ObjectBuilder
from crdbridge_converters.crd import Crd
from crdbridge_converters.schema.cel_rules import uncompilable_rules, unevaluated_rules
from crdbridge_converters.schema.cel_text import rules_of
from crdbridge_converters.schema.formats import FORMATS
from crdbridge_converters.schema.node import CEL, Schema
from crdbridge_converters.schema.validation import violations
from crdbridge_converters.values import canonical, clone
from tests.support.api import CRDS, connect
from tests.support.corpus import CORPUS, needs_corpus
from tests.support.schemas import INTEGER, array, fields, mapping

pytestmark = pytest.mark.apiserver

TEXT = {"type": "string", "maxLength": 80}
TEXTS, NUMBERS = array(TEXT) | {"maxItems": 8}, array(INTEGER) | {"maxItems": 8}
DURATION, TIME = TEXT | {"format": "duration"}, TEXT | {"format": "date-time"}
URLS = ["https://a.io:80/b c?k=1&k=2#f", "/a", "a", "", "http://[::1]/%41", "http://a b", "http://a:x", "a:b"]
IPS = [
    "10.0.0.1",
    "127.0.0.1",
    "010.0.0.1",
    "::1",
    "2001:DB8::1",
    "::ffff:1.2.3.4",
    "fe80::1%a",
    "ff02::1",
    "a",
]
CIDRS = ["10.0.0.0/8", "10.1.0.1/16", "10.0.0.0/08", "10.0.0.0", "::/0", "0.0.0.0/0", "10.0.0.0/33"]
QUANTITIES = ["1Gi", "1024Mi", "500m", "1e3", "-1", "0", "1.5", "1K", "1k", "a", "", "1 Gi"]
DURATIONS = ["90s", "1500ms", "1ns", "1µs", "0", "-1s", "9999999h", "1d", "never", "", "1.5h", "2s"]
NAMES = ["a", "a-", "1a", "A", "a.b", "a.io/B_c", "", "a" * 64]

RULES = [
    (TEXT, "self.find('[0-9]+') == '12'", ["a12b3", "a1", ""]),
    (TEXT, r"self.findAll(r'\d*').size() == 2 && self.findAll('.', 1).size() == 1", ["1a2", "a", "1a2b3"]),
    (TEXT, "self.lowerAscii().split('/').size() == 2 // one ) slash", ["a/b", "a"]),
    (TEXT, "size(self) <= 2 && self != '''a'b'''", ["é世", "abc"]),
    (TEXT, "int(self) > 1e-3", ["1", "0", "a"]),
    (TEXT, "isURL(self)", URLS),
    (TEXT, "url(self).getScheme() == 'https' && url(self).getPort() == '80'", URLS),
    (TEXT, "url(self).getHostname() == '::1' || url(self).getHost() == 'a.io:80'", URLS),
    (TEXT, "url(self).getEscapedPath() in ['/b%20c', '/%41']", URLS),
    (TEXT, "url(self).getQuery() == {'k': ['1', '2']}", URLS),
    (TEXT, "isIP(self)", IPS),
    (TEXT, "ip(self).family() == 6 && ip.isCanonical(self)", IPS),
    (TEXT, "ip(self).isGlobalUnicast()", IPS),
    (TEXT, "ip(self).isLoopback() || ip(self).isLinkLocalMulticast()", IPS),
    (TEXT, "cidr('10.0.0.0/8').containsIP(ip(self)) && string(ip(self)) == self", IPS),
    (TEXT, "isCIDR(self)", CIDRS),
    (TEXT, "cidr(self) == cidr(self).masked() && cidr(self).ip().family() == 4", CIDRS),
    (TEXT, "cidr('10.0.0.0/8').containsCIDR(self) && cidr(self).prefixLength() > 8", CIDRS),
    (TEXT, "isQuantity(self)", QUANTITIES),
    (TEXT, "quantity(self) == quantity('1Gi')", QUANTITIES),
    (TEXT, "quantity(self).add(1).isGreaterThan(quantity('2')) && sign(quantity(self)) == 1", QUANTITIES),
    (TEXT, "quantity(self).isInteger() && quantity(self).asInteger() < 2000", QUANTITIES),
    (TEXT, "duration(self) > duration('0s')", DURATIONS),
    (TEXT, "duration(self).getMilliseconds() >= 1500", DURATIONS),
    *(
        (TEXT, f"!format.{name}().validate(self).hasValue()", NAMES)
        for name in ("dns1123Label", "dns1035Label", "dns1123SubdomainPrefix", "qualifiedName", "labelValue")
    ),
    (DURATION, "self >= duration('2s')", DURATIONS),
    (TIME, "self < timestamp('2024-01-01T00:00:00Z')", ["2024-01-01T01:00:00+02:00", "2024-01-01T00:00:00Z"]),
    (TEXT | {"format": "date"}, "self.getFullYear() == 2024", ["2024-02-29", "2023-01-01"]),
    (TEXT | {"format": "byte"}, "size(self) == 1", ["YQ==", "YWI="]),
    ({"type": "number"}, "self / 2.0 == 0.5", [1, 1.5]),
    (
        {"x-kubernetes-int-or-string": True},
        "type(self) == string ? self == '1%' : self < 2",
        [1, 2, "1%", "a"],
    ),
    ({"x-kubernetes-int-or-string": True}, "self > 1", [1, 2, "a"]),
    (NUMBERS, "self.isSorted() && self.sum() < 5", [[], [1, 2], [2, 1], [2, 3]]),
    (NUMBERS, "self.min() + 1 == self.max()", [[], [1, 2], [1]]),
    (NUMBERS, "self.indexOf(1) == self.lastIndexOf(1)", [[], [1, 2], [1, 1]]),
    (NUMBERS, "self.all(i, n, i == n)", [[0, 1], [1]]),
    (NUMBERS, "self[1] == 1", [[0, 1], [1]]),
    (TEXTS, "sets.contains(['a', 'b'], self) && sets.intersects(self, ['a'])", [["a"], ["b"], ["a", "c"]]),
    (TEXTS, "self.all(a, self.exists_one(b, a == b))", [["a", "b"], ["a", "a"]]),
    (fields(a=INTEGER), "self.?a.orValue(0) == 0", [{}, {"a": 0}, {"a": 1}]),
    (fields(a=INTEGER), "self.a > 0", [{}, {"a": 1}]),
    (fields(a=INTEGER | {"nullable": True}), "has(self.a)", [{"a": None}, {"a": 1}]),
    (fields(**{"a-b.c": INTEGER}), "has(self.a__dash__b__dot__c)", [{}, {"a-b.c": 1}]),
    (fields(namespace=TEXT), "has(self.__namespace__) && self.namespace != ''", [{}, {"namespace": "a"}]),
    (fields(a=DURATION, b=DURATION), "self.a < self.b", [{"a": "9s", "b": "1m"}, {"a": "1d", "b": "2h"}]),
    (
        mapping(DURATION) | {"maxProperties": 4},
        "self['a-b'] == duration('1m')",
        [{"a-b": "60s"}, {"a": "1m"}],
    ),
    (
        array(fields(t=DURATION)) | {"maxItems": 4},
        "self.all(x, has(x.t))",
        [[{"t": "1s"}], [{"t": "1s"}, {}]],
    ),
    (INTEGER | {"maximum": 5}, "self == oldSelf && self > 3", [1, 6]),
    (INTEGER, {"rule": "oldSelf.hasValue() || self > 3", "optionalOldSelf": True}, [1, 6]),
    (INTEGER, {"rule": "self > oldSelf.orValue(3)", "optionalOldSelf": True}, [1, 6]),
]

FORMATTED = [
    *URLS,
    *IPS,
    *CIDRS,
    *DURATIONS,
    *NAMES,
    *(
        "3 days",
        "1 month",
        "2 secs",
        "YQ==",
        "YQ",
        "YQ=",
        "YWJj=",
        "a-b",
        "a-b-c",
        "a.io",
        "a.io.",
        "é.io",
        "a_b",
    ),
    *("2024-02-29", "2023-02-29", "2024-02-29t12:00:00z", "2024-02-29T24:00:00Z", "2024-02-29T12:00:00"),
    *("a@b", "A <a@b.io>", "a@", "a b@c", "a@b@c", "a..b@c", "#fff", "ffff", "rgb(0, 1,255)", "rgb(0,0,256)"),
    *("0321751043", "0321751044", "978-0321751041", "9780321751042", "000-00-0000", "000000000", "/%zz", "*"),
    *("4111 1111 1111 1111", "4111111111111112", "0123456789abcdef01234567", "02:00:00:00:00:01"),
    *("02:00-00:00:00:01", "02:00:00:00:00:01:02", "0200.0000.0001", "0" * 32),
    *(f"0000000A-0000-{version}000-{variant}000-000000000000" for version in "345" for variant in "0B"),
]


@pytest.fixture(scope="module")
def api(control_plane):
    with connect(control_plane) as client:
        yield client


def install(api, name, schema):
    """Gives a function that says whether the apiserver would create an object, and the CRD."""
    version = {"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": schema}}
    group = f"{name}.verdicts.test"
    spec = {"group": group, "scope": "Cluster", "names": {"kind": "A", "plural": "as"}, "versions": [version]}
    head = {"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition"}
    crd = head | {"metadata": {"name": f"as.{group}"}, "spec": spec}
    created = api.post(CRDS, json=crd)
    assert created.is_success, created.text
    deadline = time.monotonic() + 30
    while not api.get(f"/apis/{group}/v1/as").is_success:
        assert time.monotonic() < deadline

    def is_accepted(body):
        obj = body | {"apiVersion": f"{group}/v1", "kind": "A", "metadata": {"name": "a"}}
        answer = api.post(f"/apis/{group}/v1/as", json=obj, params={"dryRun": "All"})
        assert answer.status_code in (201, 422), answer.text
        return answer.is_success

    return is_accepted, crd


def disagreements(api, name, cases):
    """A case is a field's schema and its values, of which some must be accepted and some refused."""
    raw = fields(**{f"f{index}": node for index, (node, _) in enumerate(cases)})
    is_accepted, _ = install(api, name, raw)
    schema, found = Schema(raw, root=True), []
    for index, (node, values) in enumerate(cases):
        verdicts = set()
        for value in values:
            body = {f"f{index}": value}
            verdicts.add(accepted := is_accepted(body))
            if accepted == bool(broken := violations(schema, body)):
                found.append((node, value, broken, unevaluated_rules(schema, body)))
        assert verdicts == {True, False}, node
    return found


def test_cel_rules_give_the_apiservers_verdicts(api):
    cases = [
        (node | {CEL: [rule if isinstance(rule, dict) else {"rule": rule}]}, values)
        for node, rule, values in RULES
    ]
    assert disagreements(api, "rules", cases) == []


def test_formats_give_the_apiservers_verdicts(api):
    names = [*FORMATS, "k8s-short-name", "date-time"]
    cases = [({"type": "string", "format": name}, FORMATTED) for name in names]
    assert disagreements(api, "formats", cases) == []


def test_generated_values_of_each_format_are_accepted(api):
    nodes = {name: {"type": "string", "format": name} for name in (*FORMATS, "k8s-long-name", "uuid-4")}
    is_accepted, _ = install(api, "generated", fields(**nodes))
    for name, node in nodes.items():
        values = FieldValues(0).of(Schema(node))
        assert values and all(is_accepted({name: value}) for value in values), name


def test_int32_is_checked_here_though_the_apiserver_stores_any_integer(api):
    raw = fields(n=INTEGER | {"format": "int32"})
    is_accepted, _ = install(api, "int32", raw)
    assert is_accepted({"n": 2**31})
    refused = [bool(violations(Schema(raw), {"n": n})) for n in (-(2**31) - 1, -(2**31), 2**31 - 1, 2**31)]
    assert refused == [True, False, False, True]


def without_rules(raw):
    if isinstance(raw, dict):
        return {key: without_rules(value) for key, value in raw.items() if key != CEL}
    return raw


def corpus_schemas():
    texts = (path.read_text() for path in sorted(CORPUS.rglob("*.yaml")))
    crds = [each for text in texts if CEL in text for each in yaml.load_all(text, yaml.CSafeLoader) if each]
    schemas = (version["schema"]["openAPIV3Schema"] for crd in crds for version in crd["spec"]["versions"])
    return list({canonical(raw): raw for raw in schemas if raw != without_rules(raw)}.values())


@needs_corpus
def test_the_corpus_rules_give_the_apiservers_verdicts(api):
    verdicts = []
    for index, raw in enumerate(corpus_schemas()):
        is_accepted, crd = install(api, f"corpus{index}", clone(raw))
        schema = Schema(raw, root=True)
        assert not list(uncompilable_rules(schema))
        unruled, field_values = (
            Crd.parse(
                without_rules(
                    crd
                    | {
                        "spec": crd["spec"]
                        | {
                            "versions": [
                                crd["spec"]["versions"][0]
                                | {"schema": {"openAPIV3Schema": without_rules(raw)}}
                            ]
                        }
                    }
                )
            ),
            FieldValues(0),
        )
        builder = ObjectBuilder(unruled, "v1", field_values, Random(0))
        ruled = [path for path, node in schema.walk() if rules_of(node)]
        for path, node in unruled.versions["v1"].schema.walk():
            if any(path[:-1] == each or path == each for each in ruled):
                for value in field_values.of(node):
                    if obj := builder.build([FieldRequest(path, node, [value])]):
                        verdicts.append(is_accepted(obj))
                        assert verdicts[-1] == (not violations(schema, obj)), obj
    print(len(verdicts), sum(verdicts))
    assert verdicts.count(True) > 20 and verdicts.count(False) > 20
