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
from crdbridge_converters.schema.formats import FORMATS, NOT_ALWAYS_ENFORCED
from crdbridge_converters.schema.node import CEL, LIST_TYPE, Schema
from crdbridge_converters.schema.validation import scale_violations, violations
from crdbridge_converters.values import canonical
from tests.support.api import CRDS, connect
from tests.support.corpus import CORPUS, needs_corpus
from tests.support.schemas import FREE, INTEGER, array, crd, fields, mapping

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
VERSIONS = ["1.2.3", "v1.2.3", "1.2", "1.2.3-rc.1", "1.2.3-rc.10", "1.2.3-1", "2.0.0+x", "01.2.3", "a"]
SET = TEXTS | {LIST_TYPE: "set"}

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
    (TEXT, "double(self) <= 1 && -1 < double(self)", ["0.5", "2", "a", "1e-1", " 1", "-2"]),
    (TEXT, "int(self) <= 5 && int(1.5) == 1", ["+1", " 1", "01", "1.0", "9", ""]),
    (TEXT, "timestamp(self).getFullYear() == 2021", ["2021-01-01T00:00:00Z", "2021-01-01t00:00:00z"]),
    (TEXT, "self.substring(0, 2) == 'é世' || self.substring(2) == 'b'", ["é世", "a-b", "a", "abc"]),
    (TEXT, "self.indexOf('a', 2) < 0 && self.indexOf('世') < 1", ["a", "", "bba", "é世"]),
    (TEXT, r'self.matches(r"""^(?:[-a-z]|[%][0-9a-f]{2})+$""")', ["a%2f", "a%", "é"]),
    (TEXT, "'%s-%d'.format([self.trim().upperAscii(), 1]) == 'A-1'", [" a ", "b"]),
    (TEXT, "isQuantity(self) && sign(quantity(self)) == 0", ["Gi", ".", "+", "0.", "1ki", "1e"]),
    (TEXT, "isSemver(self)", VERSIONS),
    (TEXT, "isSemver(self, true) && semver(self, true).minor() == 2", VERSIONS),
    (TEXT, "semver(self).isLessThan(semver('1.2.3-rc.2'))", VERSIONS),
    (TEXT, "semver(self) == semver('2.0.0')", VERSIONS),
    (TEXT, "format.dns1123Subdomain().validate(self).orValue([]).size() == 0", NAMES),
    (TEXT, "!format.named('dns1123Label').value().validate(self).hasValue()", NAMES),
    ({"x-kubernetes-int-or-string": True}, "int(self) > 1 || self.endsWith('%')", [0, 2, "1%", "3", "a"]),
    (INTEGER, "self + 1 > 0", [1, 2**63 - 1, -3]),
    (NUMBERS, "self.exists(x, 4 / x == 2)", [[0, 2], [0], []]),
    (NUMBERS, "self.first().orValue(0) == 1 && self[?1].hasValue()", [[], [1], [1, 2]]),
    (SET, "self == ['a', 'b']", [["b", "a"], ["a"]]),
    (fields(a=SET, b=SET), "size(self.a + self.b) == 1", [{"a": ["a"], "b": [each]} for each in "ab"]),
    (TEXT, "self != 'a'", ["a\0b", "a"]),
    (array(DURATION) | {"maxItems": 2}, "self.max() < duration('1m')", [["1s"], ["1s", "1h"]]),
    (TEXT | {"format": "byte"}, "size(self) == 3", ["YWJj", "+/+/"]),
    (fields(a=INTEGER | {"nullable": True}), "dyn(self.a) != 2", [{"a": None}, {"a": 1}]),
    (SET, "size(self) == 2 && self[0] == 'a'", [["a", "b"], ["b", "a"], ["a"]]),
    (fields(a=fields(b=TEXT)), "self.?a.b == optional.of('x')", [{}, {"a": {}}, {"a": {"b": "x"}}]),
    (fields(a=fields(b=TEXT)), "has(self.a.b)", [{}, {"a": {}}, {"a": {"b": "x"}}]),
    (fields(a=INTEGER, b=TEXT), "(has(self.a)?1:0)+(has(self.b)?1:0)<=1", [{}, {"a": 1, "b": ""}]),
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


def definition(name, schema):
    raw = crd(group=f"{name}.verdicts.test", v1={})
    raw["spec"]["scope"] = "Cluster"
    raw["spec"]["versions"][0]["schema"]["openAPIV3Schema"] = schema
    return raw


def install(api, name, schema, **version):
    """Gives a function that lists the fields for which the apiserver would refuse to create an object."""
    raw = definition(name, schema)
    raw["spec"]["versions"][0] |= version
    created = api.post(CRDS, json=raw)
    assert created.is_success, created.text
    api_version = f"{raw['spec']['group']}/v1"
    deadline = time.monotonic() + 30
    while not api.get(f"/apis/{api_version}/widgets").is_success:
        assert time.monotonic() < deadline

    def refused(body):
        obj = {"metadata": {"name": "a"}} | body | {"apiVersion": api_version, "kind": "Widget"}
        answer = api.post(f"/apis/{api_version}/widgets", json=obj, params={"dryRun": "All"})
        assert answer.status_code in (201, 422), answer.text
        return (
            [] if answer.is_success else [cause.get("field") for cause in answer.json()["details"]["causes"]]
        )

    return refused


def ruled(node, rule):
    return node | {CEL: [rule if isinstance(rule, dict) else {"rule": rule}]}


def test_cel_rules_give_the_apiservers_verdicts(api):
    raw = fields(**{f"f{index}": ruled(node, rule) for index, (node, rule, _) in enumerate(RULES)})
    refused, schema, disagreements = install(api, "rules", raw), Schema(raw, root=True), []
    for index, (_, rule, values) in enumerate(RULES):
        verdicts = set()
        for value in values:
            body = {f"f{index}": value}
            verdicts.add(accepted := not refused(body))
            broken = violations(schema, body)
            if accepted == bool(broken) or (accepted and unevaluated_rules(schema, body)):
                disagreements.append((rule, value, broken))
        assert verdicts == {True, False}, rule
    assert disagreements == []


def test_rules_on_the_name_give_the_apiservers_verdicts(api):
    raw = fields(metadata=fields(name=ruled(TEXT, "self.startsWith('a')")))
    raw = ruled(raw, "self.metadata.name.endsWith('z') && self.kind == 'Widget'")
    refused = install(api, "names", raw)
    bodies = [{"kind": "Widget", "metadata": {"name": name}} for name in ("az", "a", "z")]
    assert [bool(refused(body)) for body in bodies] == [False, True, True]
    assert [bool(violations(Schema(raw, root=True), body)) for body in bodies] == [False, True, True]


def test_a_rule_that_cannot_be_evaluated_refuses_nothing_that_the_apiserver_accepts(api):
    cases = {
        "cost": (NUMBERS | {"maxItems": 150}, "self.all(a, self.exists_one(b, a == b))", list(range(150))),
    }
    raw = fields(**{name: ruled(node, rule) for name, (node, rule, _) in cases.items()})
    body, schema = {name: value for name, (_, _, value) in cases.items()}, Schema(raw, root=True)
    assert not install(api, "unevaluated", raw)(body) and not violations(schema, body)
    assert [each.place for each in unevaluated_rules(schema, body)] == [(name,) for name in cases]


def test_formats_give_the_apiservers_verdicts(api):
    names = [*sorted(FORMATS.keys() - NOT_ALWAYS_ENFORCED), "date-time", "uuid-4"]
    raw = fields(**{name: array({"type": "string", "format": name}) for name in names})
    refused, schema = install(api, "formats", raw), Schema(raw, root=True)
    for name in names:
        theirs = set(refused({name: FORMATTED}))
        ours = {f"{name}[{each.place[1]}]" for each in violations(schema, {name: FORMATTED})}
        differing = [text for index, text in enumerate(FORMATTED) if f"{name}[{index}]" in theirs ^ ours]
        assert (name, differing) == (name, []) and 0 < len(theirs) < len(FORMATTED)


def test_generated_values_of_each_format_are_accepted(api):
    nodes = {name: {"type": "string", "format": name} for name in (*FORMATS, "k8s-long-name", "uuid-4")}
    refused = install(api, "generated", fields(**{name: array(node) for name, node in nodes.items()}))
    body = {name: FieldValues(0).of(Schema(node)) for name, node in nodes.items()}
    assert all(body.values()) and refused(body) == []


def test_formats_that_only_later_apiservers_enforce_are_checked_here(api):
    cases = {
        "int32": ("integer", [-(2**31), 2**31 - 1], [-(2**31) - 1, 2**31]),
        "float": ("number", [-0.5, 3.4e38], [-3.5e38, 3.5e38]),
        "k8s-short-name": ("string", ["a-1", "a" * 63], ["a.b", "a" * 64]),
        "k8s-long-name": ("string", ["a.b", "a" * 64], ["A", "a."]),
    }
    raw = fields(**{name: array({"type": type, "format": name}) for name, (type, _, _) in cases.items()})
    body = {name: good + bad for name, (_, good, bad) in cases.items()}
    assert install(api, "later", raw)(body) == []
    assert {each.place for each in violations(Schema(raw), body)} == {(n, i) for n in cases for i in (2, 3)}


def test_an_integer_past_int64_is_refused(api):
    raw = fields(n=INTEGER | {"format": "int64"})
    refused, bodies = install(api, "int64", raw), [{"n": 2**63 - 1}, {"n": 2**64}]
    assert [bool(refused(body)) for body in bodies] == [False, True]
    assert [bool(violations(Schema(raw), body)) for body in bodies] == [False, True]


def test_the_scale_subresource_gives_the_apiservers_verdicts(api):
    scale = {
        "specReplicasPath": ".spec.a.n",
        "statusReplicasPath": ".status.n",
        "labelSelectorPath": ".status.selector",
    }
    refused = install(api, "scale", FREE, subresources={"scale": scale})
    for value in (0, -1, 2**31 - 1, 2**31, 1.5, "1", "a in (", True, None, {}, []):
        specs = [{"spec": {"a": {"n": value}}}, {"spec": {"a": value}}]
        for body in (*specs, {"status": {"n": value}}, {"status": {"selector": value}}):
            ours = ["." + ".".join(each.place) for each in scale_violations(scale, body)]
            assert ours == refused(body), body


def without_rules(raw):
    if isinstance(raw, dict):
        return {key: without_rules(value) for key, value in raw.items() if key != CEL}
    return raw


def corpus_schemas():
    """Those with CEL rules. The status is validated too, since `install` adds no subresource."""
    texts = (path.read_text() for path in sorted(CORPUS.rglob("*.yaml")))
    crds = [each for text in texts if CEL in text for each in yaml.load_all(text, yaml.CSafeLoader) if each]
    schemas = (version["schema"]["openAPIV3Schema"] for each in crds for version in each["spec"]["versions"])
    return list({canonical(raw): raw for raw in schemas if raw != without_rules(raw)}.values())


def objects_near_rules(raw):
    """Each value of each field that has a rule, or whose parent has one. Some obey the rules, some not."""
    field_values, with_rules = FieldValues(0), Schema(raw, root=True)
    ruled_paths = {path for path, node in with_rules.walk() if rules_of(node)}
    for schema in (raw, without_rules(raw)):
        parsed = Crd(definition("generated", schema))
        builder = ObjectBuilder(parsed, "v1", field_values, Random(0))
        for path, node in parsed.versions["v1"].schema.walk():
            if ruled_paths & {path, path[:-1]}:
                built = (builder.build([FieldRequest(path, node, [each])]) for each in field_values.of(node))
                yield from filter(None, built)


@needs_corpus
def test_the_corpus_rules_give_the_apiservers_verdicts(api):
    verdicts = []
    for index, raw in enumerate(corpus_schemas()):
        refused, schema = install(api, f"corpus{index}", raw), Schema(raw, root=True)
        assert not list(uncompilable_rules(schema))
        for obj in {canonical(obj): obj for obj in objects_near_rules(raw)}.values():
            verdicts.append(not refused(obj))
            assert verdicts[-1] == (not violations(schema, obj)) and not unevaluated_rules(schema, obj), obj
    assert verdicts.count(True) > 20 and verdicts.count(False) > 20
