"""Packaging an APP that a test writes, and running it from what a pod would be given."""

import base64
import json
import shutil
import subprocess
import sys
from pathlib import Path

from tests.chart.helm import args_of, objects, one

ROOT = Path(__file__).resolve().parents[2]
OUT = Path("deploy")
MOVE = "{move: {from: spec.old, to: spec.new}}"
PYTHON = """\
from crdbridge import Resource
from crdbridge.rules import move

widget = Resource.from_crd({crd})
widget.between("v1", "v2", move("spec.old", "spec.new"))
"""


def crd(kind="Widget", description=""):
    def version(name, field):
        spec = {"type": "object", "properties": {field: {"type": "string"}}}
        schema = {"type": "object", "description": description, "properties": {"spec": spec}}
        return {"name": name, "served": True, "storage": name == "v2", "schema": {"openAPIV3Schema": schema}}

    plural = f"{kind.lower()}s"
    spec = {"group": "example.com", "scope": "Namespaced", "names": {"kind": kind, "plural": plural}}
    spec["versions"] = [version("v1", "old"), version("v2", "new")]
    head = {"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition"}
    return json.dumps(head | {"metadata": {"name": f"{plural}.example.com"}, "spec": spec}, indent=1)


def rules(crd_path="crd.yaml", rule=MOVE):
    return f"crd: {crd_path}\nsteps:\n  - between: [v1, v2]\n    rules: [{rule}]\n"


def write(files):
    for name, content in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())


def crdbridge(*args, status=0, **options):
    command = [sys.executable, "-B", "-m", "crdbridge", *map(str, args)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, **options)
    assert done.returncode == status and "Traceback" not in done.stderr, done.stdout + done.stderr
    return done


def package(app, *flags, **options):
    return crdbridge("package", app, "--out", OUT, *flags, **options)


def contents(folder):
    return {str(file.relative_to(folder)): file.read_bytes() for file in folder.rglob("*") if file.is_file()}


class Pod:
    """The rendered ConfigMap and the image's /app, under one folder."""

    def __init__(self, helm):
        self.rendered = objects(helm.run("template", "r", OUT / "chart", "--set", "image.repository=image"))
        self.mounted = {}
        for config_map in (obj for obj in self.rendered if obj["kind"] == "ConfigMap"):
            self.mounted |= {name: text.encode() for name, text in config_map.get("data", {}).items()}
            self.mounted |= {
                name: base64.b64decode(b) for name, b in config_map.get("binaryData", {}).items()
            }
        self.root = Path("pod").absolute()
        self.root.mkdir()
        write({self.root / "etc/crdbridge" / name: content for name, content in self.mounted.items()})
        if (OUT / "image/app").exists():
            assert "image/app /app\n" in (OUT / "Dockerfile").read_text()
            shutil.copytree(OUT / "image/app", self.root / "app")
        self.app = f"{self.root}{args_of(one(self.rendered, 'Deployment'))[1]}"

    def granted_crds(self):
        roles = [obj for obj in self.rendered if obj["kind"] == "ClusterRole"]
        rules = [
            rule for role in roles for rule in role["rules"] if "apiextensions.k8s.io" in rule["apiGroups"]
        ]
        return {name for rule in rules for name in rule["resourceNames"]}

    def converted(self, kind="Widget"):
        """What `spec.old: a` becomes, once the sources are gone."""
        shutil.rmtree("src", ignore_errors=True)
        obj = {"apiVersion": "example.com/v1", "kind": kind, "metadata": {"name": "n"}, "spec": {"old": "a"}}
        done = crdbridge("convert", self.app, "-", "--to", "v2", input=json.dumps(obj), cwd=self.root)
        return objects(done.stdout)[0]["spec"]
