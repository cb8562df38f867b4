"""Helm from conda-forge, kept apart from the user's own settings."""

import json
import shutil
import subprocess
from pathlib import Path

import yaml

from crdbridge.controlplane import tools
from tests.support.serving import unique

CHART = Path(__file__).resolve().parents[2] / "charts" / "crdbridge"
RULES_VALUES = CHART / "ci" / "rules-values.yaml"


class Helm:
    def __init__(self, home, major=4):
        self._home = home
        self._program = tools.install(f"kubernetes-helm={major}") / "helm"

    def start(self, *args, values=None, **options):
        if values:
            file = self._home / f"{unique()}.json"
            file.write_text(json.dumps(values, ensure_ascii=True))
            args = (*args, "--values", file)
        # Helm's cache, configuration and default kubeconfig are all under HOME.
        env = {"HOME": str(self._home)}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen([self._program, *map(str, args)], env=env, **pipes, **options)

    def run(self, *args, fails=False, **options):
        """Its output, or with `fails` its error."""
        process = self.start(*args, **options)
        output, error = process.communicate(timeout=120)
        assert bool(process.returncode) == fails, output + error
        return error if fails else output

    def template(self, *flags, **values):
        """The chart with its rules example, and `values` over that, as for a cluster that runs hooks."""
        flags = ("--api-versions=batch/v1/Job", *flags)
        return self.run("template", "r", CHART, "-n", "ops", "-f", RULES_VALUES, *flags, values=values)

    def render(self, *flags, **values):
        return objects(self.template(*flags, **values))

    def render_parent(self, namespace, **values):
        """A chart that has ours as its subchart, and puts the exported stanza in a `Stanza` object."""
        parent = self._home / unique()
        shutil.copytree(CHART, parent / "charts" / "crdbridge")
        dependency = {"name": "crdbridge", "version": "*", "condition": "crdbridge.enabled"}
        chart = {"apiVersion": "v2", "name": "operator", "version": "1.0.0", "dependencies": [dependency]}
        (parent / "Chart.yaml").write_text(json.dumps(chart))
        (parent / "templates").mkdir()
        (parent / "templates" / "stanza.yaml").write_text(
            'kind: Stanza\nconversion: {{- include "crdbridge.conversion" .Subcharts.crdbridge | nindent 2 }}'
        )
        (own,) = objects(RULES_VALUES.read_text())
        values = {"global": {"team": "a"}, "crdbridge": own | values | {"enabled": True}}
        return objects(self.run("template", "op", parent, "-n", namespace, values=values))


def objects(text):
    return [obj for obj in yaml.load_all(text, yaml.CSafeLoader) if obj]


def one(rendered, kind, uninstalling=False):
    """Of the objects that are installed, or of those that exist only during an uninstall."""
    (found,) = (obj for obj in rendered if obj["kind"] == kind and _is_for_uninstall(obj) == uninstalling)
    return found


def _is_for_uninstall(obj):
    return obj.get("metadata", {}).get("annotations", {}).get("helm.sh/hook") == "pre-delete"


def pod_of(workload):
    return workload["spec"]["template"]["spec"]


def args_of(workload):
    return pod_of(workload)["containers"][0]["args"]
