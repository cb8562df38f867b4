"""Each real conversion of the corpus, served as a black box and learned again."""

import re

import pytest

from crdbridge import ConversionError
from crdbridge.loader.apps import load_app
from crdbridge.loader.resource import pipeline_of, registry_of
from crdbridge.verify.differing_fields import differences
from crdbridge.verify.field_values import FieldValues
from crdbridge.verify.samples import Generator
from crdbridge.verify.webhook_pipeline import without_zeros
from crdbridge_converters.schema.field_paths import path_of
from crdbridge_converters.schema.paths import render
from crdbridge_converters.schema.pruning import prune
from tests.support.any_webhook import converting_with, reviewing, run_against
from tests.support.conversions import project, resource_of
from tests.support.corpus import needs_corpus

pytestmark = [needs_corpus, pytest.mark.slow]

# What each original computes with CEL or with a function. Nothing else may be left to a person.
COMPUTED = {
    "cert-manager-certificate": None,
    "metallb-bgppeer": None,
    "osm-meshconfig": None,
    "cluster-api-machinehealthcheck": r"spec\.remediationTemplate\.namespace",
    "knative-serving": r"spec\.(resources|deployments)\[\].*|.*-gateway\.selector\.\*",
    "kubebuilder-cronjob": None,
    "prometheus-alertmanagerconfig": r"spec\.route\.routes\[\]",
    "strimzi-kafka": r".*\.(logging|metrics|metricsConfig|listeners|\w+Service)\b.*",
}
LARGE = ("kubebuilder-cronjob", "prometheus-alertmanagerconfig", "strimzi-kafka")


@pytest.mark.parametrize(
    "case", [pytest.param(each, marks=[pytest.mark.soak] * (each in LARGE)) for each in COMPUTED]
)
def test_all_but_the_computed_fields_are_learned_and_no_rule_is_wrong_on_fresh_objects(tmp_path, case):
    original = resource_of(case, carry=False)
    project(case, tmp_path)
    command = ("init", "crd.yaml", "--webhook", "WEBHOOK", "--out", "out")
    done = run_against(reviewing(converting_with(original)), tmp_path, *command)
    assert done.returncode == bool(COMPUTED[case]), done.stderr
    text = (tmp_path / "out" / "rules.yaml").read_text()
    comments = " ".join(re.findall(r"## TO DO: (.*?)(?=##   |\Z)", text, re.DOTALL))
    named = re.findall(r"\b(?:spec|status|metadata)\.[^\s,]+", comments)
    assert [path for path in named if not re.fullmatch(COMPUTED[case], path)] == []

    (learned,) = load_app(str(tmp_path / "out" / "rules.yaml"))
    registry_of(learned).carry, pipeline = False, pipeline_of(original)
    wrong, compared = {}, 0
    for source, target in pipeline.directions:
        for sample in Generator(pipeline, source, FieldValues(77), 77).samples():
            # No answer shows an annotation that the webhook reads and never writes.
            if not sample.whole or "annotations" in sample.obj["metadata"]:
                continue
            try:
                expected = original.convert(sample.obj, target)
            except ConversionError:
                continue
            compared += 1
            got, schema = learned.convert(sample.obj, target), pipeline.schemas[target]
            for each in (expected, got):
                prune(schema, each)
            for place, _, _ in differences(without_zeros(expected), without_zeros(got)):
                path = render(path_of(schema, place))
                if not any(path.startswith(each) or each.startswith(path) for each in named):
                    wrong.setdefault(path, sample.obj)
    assert wrong == {}
    assert compared > 500
