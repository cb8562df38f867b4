"""The chart's alerts, run by Prometheus's own `promtool test rules`."""

import json
import shutil
import subprocess

import pytest

from tests.chart.helm import one

POD = 'namespace="ops",service="r-crdbridge",instance="a"'
DAY = 86400
HEALTHY = {
    "up": "1x60",
    "crdbridge_ready": "1x60",
    "crdbridge_certificate_expiry_timestamp_seconds": f"{20 * DAY}x60",
    "crdbridge_ca_expiry_timestamp_seconds": f"{900 * DAY}x60",
    'crdbridge_held{crd="c",reason="harm"': "0x60",
    'crdbridge_failures_total{group="g",kind="K"': "3x60",
}
# A sample each minute. Each case has what it changes, and the alert that fires after 40 minutes.
CASES = [
    ({}, None),
    ({"up": "0x60"}, "Down"),
    ({"crdbridge_ready": "0x60"}, "Down"),
    ({"crdbridge_ready": "1x37 0x20"}, None),
    ({'crdbridge_failures_total{group="g",kind="K"': "3x35 4x20"}, "ConversionsFailing"),
    ({'crdbridge_failures_total{group="g",kind="New"': "_x35 1x20"}, "ConversionsFailing"),
    ({"crdbridge_certificate_expiry_timestamp_seconds": f"{6 * DAY}x60"}, "CertificateExpiring"),
    ({"crdbridge_ca_expiry_timestamp_seconds": f"{29 * DAY}x60"}, "CAExpiring"),
    ({'crdbridge_held{crd="c",reason="harm"': "1x60"}, "UpgradeHeld"),
    ({'crdbridge_held{crd="c",reason="rollout"': "0x20 1x40"}, None),
    ({'crdbridge_held{crd="c",reason="rollout"': "1x60"}, "RolloutStalled"),
]


@pytest.mark.skipif(
    not shutil.which("promtool"), reason="needs promtool, which conda-forge lacks: see `make alerts`"
)
def test_each_alert_fires_for_its_cause_and_for_no_other(helm, tmp_path):
    rules = one(helm.render(alerts={"enabled": True}), "PrometheusRule")["spec"]
    assert {f"Crdbridge{alert}" for _, alert in CASES if alert} == {
        each["alert"] for each in rules["groups"][0]["rules"]
    }

    def case(changes, alert):
        series = [
            {"series": f"{name}{',' if '{' in name else '{'}{POD}}}", "values": values}
            for name, values in (HEALTHY | changes).items()
        ]
        firing = [{"labels": f'{{alertname="Crdbridge{alert}"}}', "value": 1}] if alert else []
        asked = {
            "expr": 'count by (alertname) (ALERTS{alertstate="firing"})',
            "eval_time": "40m",
            "exp_samples": firing,
        }
        return {"interval": "1m", "input_series": series, "promql_expr_test": [asked]}

    (tmp_path / "rules.yaml").write_text(json.dumps(rules))
    (tmp_path / "test.yaml").write_text(
        json.dumps({"rule_files": ["rules.yaml"], "tests": [case(*each) for each in CASES]})
    )
    command = ["promtool", "test", "rules", "test.yaml"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
