"""The Backup example as the releases that the pages about shipping go through."""

import json
import shutil

import yaml

from tests.support.pages import ROOT

CRD = "backups.example.com"
OLD, NEW = "v1alpha1", "v1"
EXAMPLE = ROOT / "examples" / "backup"


def write_release(folder, storage=OLD, served=(OLD, NEW), listed=(OLD, NEW), edit=lambda text: text):
    """`edit` changes the text of both files."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    crd, rules = (yaml.safe_load(edit((EXAMPLE / name).read_text())) for name in ("crd.yaml", "rules.yaml"))
    versions = [each for each in crd["spec"]["versions"] if each["name"] in listed]
    crd["spec"]["versions"] = [
        each | {"served": each["name"] in served, "storage": each["name"] == storage} for each in versions
    ]
    (folder / "crd.yaml").write_text(json.dumps(crd))
    (folder / "rules.yaml").write_text(json.dumps(rules if len(listed) > 1 else rules | {"steps": []}))


def changing_a_value(text):
    return text.replace('timeoutSeconds"}', 'timeoutSeconds", unit: ms}')


def refusing_a_value(text):
    return text.replace("[none, gzip]", "[none]")


def create(node):
    node.kubectl("apply", "--server-side", "--filename", EXAMPLE / "backup.yaml")


def seconds(node):
    return node.get(f"backups.{NEW}.example.com", "nightly")["spec"]["volumes"][0]["timeoutSeconds"]
