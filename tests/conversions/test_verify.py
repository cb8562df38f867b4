"""Each conversion passes `verify --strict`. What is waived lies in the project's own API or mapping."""

import pytest

from crdbridge.findings import errors
from crdbridge.testing import verify
from tests.support.conversions import CASES, CONVERTERS, resource_of
from tests.support.corpus import needs_corpus

QUICK = ("kubebuilder-cronjob", "osm-meshconfig", "cluster-api-machinehealthcheck")
STRICTER = "the newer schema is stricter, and upstream passes the value on too"
NO_KEY = "its items have nothing that identifies them"
WAIVERS = {
    "cert-manager-certificate": {
        "invalid-output:spec.keyAlgorithm": "only v1 has Ed25519, and upstream passes it on too",
        "invalid-output:spec.privateKey.algorithm": "the same",
        "invalid-output:spec": "the older versions do not require a spec",
    },
    "cluster-api-machinehealthcheck": {
        "object-refused:spec.nodeStartupTimeout": "v1beta1 takes any string, and Go cannot decode it either",
        "object-refused:spec.unhealthyConditions[].timeout": "the same",
        "invalid-output:spec": STRICTER,
        "invalid-output:status": STRICTER,
    },
    "kubebuilder-cronjob": {
        "stored-object-refused:spec.schedule": (
            "v1's schema takes any string, and v2 has no form for one such as @hourly. Upstream fails too"
        ),
        "object-refused:spec.schedule": "v2 takes a field with a space in it, which v1 cannot hold",
    },
    "metallb-bgppeer": {
        "invalid-output:spec.nodeSelectors[].matchExpressions[].values": (
            "v1beta1 requires values even for the operator Exists, and upstream writes an empty list too"
        ),
        "invalid-output:spec.peerPort": STRICTER,
        "default-differs:spec.peerPort": "only v1beta2 has the default",
        "keyless-carry:spec.nodeSelectors": NO_KEY,
    },
    "osm-meshconfig": {"default-differs:spec.sidecar": "upstream gives the new fields no default either"},
    "prometheus-alertmanagerconfig": {
        "invalid-output:spec.receivers": "each version requires fields that the other does not",
        "carried-only:spec.route.routes": "the schema leaves child routes open, and unknown keys are dropped",
        "keyless-carry:spec.inhibitRules": NO_KEY,
        "keyless-carry:spec.receivers": NO_KEY,
        "keyless-carry:spec.route": NO_KEY,
    },
    "strimzi-kafka": {
        "object-refused:spec": "upstream refuses a field that is set at both its old and its new place",
        "invalid-output:spec.kafka.listeners": STRICTER,
        "carried-only:spec": "the function maps these one way, since v1beta1 has their new places too",
        "edit-ignored:spec": "a logging name counts only where the type is external",
    },
}
# The other goldens are recorded output, with noise that test_corpus.py accounts for.
EXACT_GOLDENS = ("cluster-api-machinehealthcheck", "kubebuilder-cronjob", "prometheus-alertmanagerconfig")


@needs_corpus
@pytest.mark.slow
@pytest.mark.parametrize(
    "case", [pytest.param(case, marks=[pytest.mark.soak] * (case not in QUICK)) for case in CONVERTERS]
)
def test_strict_verify_finds_only_the_waived(case):
    golden = CASES / case / "golden" if case in EXACT_GOLDENS else None
    allow = list(WAIVERS.get(case, ()))
    assert not errors(verify(resource_of(case, carry=True), allow=allow, strict=True, golden=golden))
