"""`make manifests`: the chart as `crdbridge package` takes it for the forms that need no Helm."""

from pathlib import Path
from tempfile import TemporaryDirectory

from crdbridge.packaging.manifests import RENDERED
from tests.chart.helm import CHART, Helm

MODES = ("apply", "observe")


def rendering(helm, mode):
    flags = ["--namespace=default", f"--values={RENDERED / 'values.yaml'}", f"--set=crds.mode={mode}"]
    return "# Written by `make manifests`. Edit the chart instead.\n" + helm.run(
        "template", "r", CHART, *flags
    )


if __name__ == "__main__":
    with TemporaryDirectory() as home:
        for mode in MODES:
            (RENDERED / f"{mode}.yaml").write_text(rendering(Helm(Path(home)), mode))
