"""Other projects' conversions, held to those projects' own objects."""

from itertools import permutations

import pytest

from crdbridge import ConversionError
from crdbridge.loader.resource import registry_of
from crdbridge_converters.schema.paths import parse, select
from crdbridge_converters.values import canonical
from tests.support.conversions import CASES, CONVERTERS, read, resource_of
from tests.support.corpus import needs_corpus

pytestmark = needs_corpus

# Their goldens are a converter's output, so they hold only from the oldest version.
RECORDED = ("cert-manager-certificate", "strimzi-kafka")


def files(pattern):
    return [path for case in CONVERTERS for path in sorted((CASES / case).glob(pattern))]


def case_of(path):
    return path.relative_to(CASES).parts[0]


def name_of(path):
    return str(path.relative_to(CASES).with_suffix(""))


def golden_pairs():
    for folder in files("golden/*"):
        versions = sorted(folder.iterdir(), key=lambda path: (path.stem == "v1", path.stem))
        for source, target in permutations(versions, 2):
            if source == versions[0] or case_of(folder) not in RECORDED:
                yield pytest.param(source, target, id=f"{name_of(source)}-{target.stem}")


def add_cert_manager_noise(obj, golden):
    obj["metadata"]["creationTimestamp"] = None
    obj["status"] = {}
    if golden.startswith("duration"):
        assert obj["spec"]["duration"] == "24h"
        obj["spec"]["duration"] = "24h0m0s"


def add_strimzi_noise(obj, golden):
    if golden == "complex":
        for amounts in select(obj, parse("spec(.*)*.resources.*")):
            if str(amounts.get("cpu")).replace(".", "").isdigit():
                amounts["cpu"] = float(amounts["cpu"])
        for owner in ("kafka", "zookeeper"):
            for probe in ("livenessProbe", "readinessProbe"):
                assert obj["spec"][owner][probe] == {"initialDelaySeconds": 15, "timeoutSeconds": 5}
                obj["spec"][owner][probe] = {}
    elif golden != "old-config":
        for name in ("log.message.format.version", "inter.broker.protocol.version"):
            if obj["spec"]["kafka"]["config"].get(name) == "2.7":
                obj["spec"]["kafka"]["config"][name] = 2.7


NOISE = {"cert-manager-certificate": add_cert_manager_noise, "strimzi-kafka": add_strimzi_noise}


def assert_same(found, expected):
    assert found == expected
    assert canonical(found) == canonical(expected), "true is not 1"


def test_every_case_has_a_converter():
    assert {path.parent.name for path in CASES.glob("*/MAPPING.md")} == set(CONVERTERS)


@pytest.mark.parametrize(("source", "target"), list(golden_pairs()))
def test_golden_matches_without_carry(source, target):
    case = case_of(source)
    converted = resource_of(case, carry=False).convert(read(source), target.stem)
    if case in NOISE:
        NOISE[case](converted, source.parent.name)
    assert_same(converted, read(target))


@pytest.mark.parametrize("carry", [False, True])
@pytest.mark.parametrize(
    ("name", "place"),
    [
        ("toleration-conflict", "spec.kafka.tolerations"),
        ("to-two-tls-sidecars", "spec.topicOperator.tlsSidecar"),
        ("to-twice", "spec.topicOperator"),
        ("different-policies", "spec.kafka.template"),
        ("different-ranges", "spec.kafka.template"),
    ],
)
def test_what_strimzi_refuses_fails_at_its_field(name, place, carry):
    (path,) = (CASES / "strimzi-kafka" / "must-fail" / name).iterdir()
    with pytest.raises(ConversionError) as refusal:
        resource_of("strimzi-kafka", carry=carry).convert(read(path), "v1beta2")
    assert (refusal.type, refusal.value.path) == (ConversionError, place)


@pytest.mark.parametrize("path", files("samples/*") + files("golden/*/*"), ids=name_of)
def test_object_returns_exactly_from_every_other_version(path):
    resource, obj = resource_of(case_of(path), carry=True), read(path)
    home = obj["apiVersion"].rpartition("/")[2]
    for version in set(registry_of(resource).versions) - {home}:
        away = resource.convert(obj, version)
        assert away["apiVersion"].endswith(f"/{version}")
        assert_same(resource.convert(away, home), obj)
