import json
import os
import queue
import shlex
import shutil
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest
import yaml

from tests.support.leftovers import processes_naming

EXAMPLE = Path(__file__).parents[2] / "examples" / "crontab"
DEV = [sys.executable, "-m", "crdbridge", "dev"]
APP = """\
from crdbridge import Resource
from stamp import STAMP

crontab = Resource.from_crd("../crds/crd.yaml", carry=False)
crontab.between("v1beta1", "v1")


@crontab.converter("v1beta1", "v1alpha1")
def down(obj):
    obj["metadata"]["labels"] = {"stamp": STAMP}


@crontab.converter("v1alpha1", "v1beta1")
def up(obj):
    pass
"""


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    folder = tmp_path / "scratch"
    folder.mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    return folder


@pytest.mark.apiserver
def test_command_sees_converted_objects_and_gives_its_status(scratch):
    script = "kubectl create -f crontab.yaml >&2; kubectl get crontabs.v1.example.com backup -o json; exit 7"
    command = [*DEV, "converters.py", "--", "sh", "-c", script]
    done = subprocess.run(command, cwd=EXAMPLE, capture_output=True, text=True, timeout=300)
    assert done.returncode == 7, done.stderr
    assert json.loads(done.stdout)["spec"]["schedule"] == "0 3 * * *"
    assert not processes_naming(scratch)
    assert not list(scratch.iterdir())


@pytest.mark.slow
def test_broken_app_is_refused_before_anything_starts(tmp_path):
    (tmp_path / "broken.py").write_text("import no_such_module\n")
    done = subprocess.run([*DEV, tmp_path / "broken.py"], capture_output=True, text=True, timeout=60)
    assert done.returncode == 2
    assert "no_such_module" in done.stderr
    assert "Starting" not in done.stderr
    assert "Traceback" not in done.stderr


@pytest.mark.apiserver
def test_edits_reload_and_a_broken_one_keeps_the_old_webhook(tmp_path, scratch):
    for name in ("app", "crds"):
        (tmp_path / name).mkdir()
    crd = Path(shutil.copy(EXAMPLE / "crd.yaml", tmp_path / "crds"))
    (tmp_path / "app/converters.py").write_text(APP)
    stamp = tmp_path / "app/stamp.py"
    lines = queue.Queue()

    def save(text):
        # The same size and time, as in a quick edit, which would pass for the cached bytecode.
        stamp.with_suffix(".new").write_text(text)
        os.utime(stamp.with_suffix(".new"), (1e9, 1e9))
        stamp.with_suffix(".new").replace(stamp)

    def line_with(text):
        while text not in (line := lines.get(timeout=90)):
            print(line, end="")
        return line

    def kubectl(*args):
        command = [f"{exports} && kubectl {shlex.join(args)}"]
        return subprocess.check_output(command, shell=True, text=True, env=os.environ | {"HOME": tmp_path})

    def stamp_of_new(name):
        body = {"apiVersion": "example.com/v1", "kind": "CronTab", "metadata": {"name": name}}
        (tmp_path / "new.json").write_text(json.dumps(body))
        kubectl("create", "--validate=false", "-f", str(tmp_path / "new.json"))
        return kubectl("get", "crontabs.v1alpha1.example.com", name, "-o=jsonpath={.metadata.labels.stamp}")

    save('STAMP = "one"\n')
    command = [*DEV, tmp_path / "app/converters.py"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as dev:
        reader = threading.Thread(target=lambda: [lines.put(line) for line in dev.stdout], daemon=True)
        reader.start()
        try:
            exports = " && ".join(line_with(f"export {name}=").strip() for name in ("KUBECONFIG", "PATH"))
            save("STAMP = (\n")
            line_with("Not reloaded")
            assert stamp_of_new("first") == "one"
            save('STAMP = "two"\n')
            line_with("Reloaded")
            assert stamp_of_new("second") == "two"
            edited = yaml.safe_load(crd.read_text())
            edited["spec"]["names"]["categories"] = ["mine"]
            crd.write_text(yaml.safe_dump(edited))
            line_with("Reloaded")
            assert "mine" in kubectl("get", "crd", "-o=jsonpath={..categories}")
            assert processes_naming(scratch)
        finally:
            dev.terminate()
            reader.join(60)
    assert dev.returncode == 128 + signal.SIGTERM
    assert not processes_naming(scratch)
