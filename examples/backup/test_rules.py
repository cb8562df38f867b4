import json
import subprocess
import sys
from pathlib import Path

import crdbridge.testing


def test_conversions_lose_nothing():
    crdbridge.testing.verify("rules.yaml", strict=True)


def test_nightly_backup_converts_to_v1():
    command = ["crdbridge", "convert", "rules.yaml", "backup.yaml", "--to", "v1", "-o", "json"]
    output = subprocess.check_output([sys.executable, "-m", *command], cwd=Path(__file__).parent)
    assert json.loads(output)["spec"] == {
        "archive": {"compression": "Gzip"},
        "bucket": "archive",
        "folder": "shop",
        "volumes": [{"name": "database", "timeoutSeconds": 90}, {"name": "uploads"}],
    }
