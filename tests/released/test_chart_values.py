"""`helm upgrade` from the release, with the values that it was installed with."""

import pytest

from tests.chart.helm import CHART, Helm, args_of, objects, one, pod_of
from tests.released.frozen import SAMPLES, sample

RENDERED = sample("chart")
PLACEMENT = (
    "hostNetwork",
    "priorityClassName",
    "nodeSelector",
    "tolerations",
    "affinity",
    "imagePullSecrets",
)


def names(rendered):
    return {(obj["kind"], obj["metadata"]["name"]) for obj in rendered}


def settings(rendered):
    """What the values decide, and what Kubernetes lets no upgrade change."""
    deployment, service = one(rendered, "Deployment"), one(rendered, "Service")
    pod = pod_of(deployment)
    return {
        "selectors": (deployment["spec"]["selector"], service["spec"]["selector"]),
        "replicas": deployment["spec"].get("replicas"),
        "ports": service["spec"]["ports"],
        "resources": pod["containers"][0]["resources"],
        "placement": {key: pod.get(key) for key in PLACEMENT},
    }


@pytest.mark.parametrize("file", RENDERED)
def test_values_give_the_objects_and_settings_that_they_gave(file, tmp_path):
    values = ["-f", SAMPLES / "values" / "defaults.yaml", "-f", SAMPLES / "values" / file]
    in_a_cluster = ("-n", "ops", "--api-versions=batch/v1/Job")
    before, now = RENDERED[file], objects(Helm(tmp_path).run("template", "r", CHART, *in_a_cluster, *values))
    assert names(before) <= names(now)
    assert settings(now) == settings(before)
    for kind in ("Deployment", "Job"):
        old = one(before, kind)
        (new,) = (each for each in now if names([each]) == names([old]))
        assert set(args_of(old)) <= set(args_of(new))
