"""From the wheel to working pods, by the tutorial."""

import yaml

from tests.pods.images import BASE
from tests.pods.programs import ROOT
from tests.pods.tutorial import IMAGE


def test_tutorial_ends_with_pods_that_convert(tutorial_output, node, images):
    last_read = yaml.safe_load(tutorial_output.rpartition("backup.example.com/nightly serverside-applied")[2])
    assert last_read["metadata"]["uid"] == node.get("backups", "nightly")["metadata"]["uid"]
    assert last_read["spec"] == {
        "archive": {"compression": "Gzip"},
        "bucket": "archive",
        "folder": "shop",
        "volumes": [{"name": "database", "timeoutSeconds": 90}, {"name": "uploads"}],
    }
    node.kubectl("rollout", "status", "deployment/backups-crdbridge", "--namespace=backups")

    base = images.size(BASE)
    print(f"\n    the image adds {(images.size(IMAGE) - base) / 1e6:.0f} MB to a base of {base / 1e6:.0f} MB")


def test_webhook_behind_a_service_is_reached_through_the_apiserver(tutorial_output, node, installed):
    crd = ROOT / "examples/backup/crd.yaml"
    assert "0 errors" in node.run(installed / "crdbridge", "verify", crd, "--webhook", "cluster")
