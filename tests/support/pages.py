"""Running the commands of the manual as they are typed."""

import os
import re
import subprocess
import sys
from pathlib import Path

from crdbridge.controlplane import tools

ROOT = Path(__file__).resolve().parents[2]


def blocks(page, language="sh"):
    found = re.findall(r"^```(\w*)\n(.*?)^```", (ROOT / page).read_text(), re.MULTILINE | re.DOTALL)
    return [text for written_in, text in found if written_in == language]


def start(script, folder, plane=None):
    """With our own programs, and the plane as the cluster. Any failure ends it."""
    programs = [tools.kubernetes(), tools.install("kubernetes-helm=4"), Path(sys.executable).parent]
    env = os.environ | {"PATH": os.pathsep.join([*map(str, programs), os.environ["PATH"]]), "KUBERC": "off"}
    env |= {
        "KUBECACHEDIR": str(folder / ".cache"),
        "KUBECONFIG": str(plane.kubeconfig) if plane else os.devnull,
    }
    env |= {f"HELM_{what}_HOME": str(folder / ".helm") for what in ("CACHE", "CONFIG", "DATA")}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return subprocess.Popen(["bash", "-ec", script], cwd=folder, env=env, **pipes)


def run(script, folder, plane=None, fails=False):
    """All that it prints."""
    process = start(script, folder, plane)
    output, _ = process.communicate(timeout=300)
    assert bool(process.returncode) == fails, output
    return output
