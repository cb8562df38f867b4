"""Output that cannot be written whole, and signals."""

import os
import resource
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.widgets import CRD, write_app

pytestmark = pytest.mark.slow

WIDGET = "apiVersion: files.test/v1\nkind: Widget\nmetadata: {name: a}\nspec: {cron: x}\n"
CONVERT = "convert app in --to v2"
COMMANDS = [CONVERT, "modernize app/crd.json"]
# The APP runs inside the command, so it can send the signal at an exact point.
SIGNALLING = """
import os
real = os.{function}
def signalling(*args):
    os.kill(os.getpid(), {number})
    return real(*args)
os.{function} = signalling
"""


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_app(Path("app"))
    Path("in").mkdir()
    for name in ("a.yaml", "b.yaml"):
        Path("in", name).write_text(WIDGET)


def crdbridge(command, unbuffered="", **options):
    arguments = [sys.executable, "-B", "-m", "crdbridge", *command.split()]
    env = os.environ | {"PYTHONUNBUFFERED": unbuffered}
    return subprocess.run(arguments, env=env, stderr=subprocess.PIPE, text=True, timeout=60, **options)


def limit_file_size():
    resource.setrlimit(resource.RLIMIT_FSIZE, (3, 3))


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize("unbuffered", ["1", ""])
def test_output_that_is_cut_short_is_an_error(command, unbuffered):
    with open("out", "w") as output:
        done = crdbridge(command, unbuffered, stdout=output, preexec_fn=limit_file_size)
    assert (done.returncode, done.stderr) == (1, "error: standard output is incomplete: File too large\n")


def test_a_pipe_with_no_reader_is_an_error():
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer) as output:
        done = crdbridge(CONVERT, stdout=output)
    assert (done.returncode, done.stderr) == (1, "error: standard output is incomplete: Broken pipe\n")


def test_a_closed_output_is_an_error():
    done = crdbridge(CONVERT, preexec_fn=lambda: os.close(1))
    assert (done.returncode, done.stderr) == (1, "error: standard output is incomplete: it is closed\n")


def test_a_pipe_that_does_not_block_gets_everything():
    Path("in/a.yaml").write_text(WIDGET.replace("x}", "x" * 2**20 + "}"))
    done = crdbridge(CONVERT, "1", stdout=subprocess.PIPE, preexec_fn=lambda: os.set_blocking(1, False))
    assert done.returncode == 0 and done.stdout.count("kind: Widget") == 2


def test_a_bundle_that_cannot_be_written_leaves_no_part_of_a_file():
    done = crdbridge("bundle app/crd.json --out out", preexec_fn=limit_file_size)
    assert done.returncode == 1 and f"{CRD['metadata']['name']}.yaml: cannot be written" in done.stderr
    assert not [path for path in Path("out").rglob("*") if path.is_file()]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP, signal.SIGINT])
@pytest.mark.parametrize(("function", "version"), [("fsync", "v1"), ("replace", "v2")])
def test_a_signal_leaves_all_files_converted_or_none_and_no_other(number, function, version):
    Path("app/signalling.py").write_text(SIGNALLING.format(function=function, number=int(number)))
    done = crdbridge(f"{CONVERT} --in-place", preexec_fn=lambda: signal.signal(number, signal.SIG_DFL))
    assert done.returncode in (-number, 128 + number) and "Traceback" not in done.stderr
    assert sorted(os.listdir("in")) == ["a.yaml", "b.yaml"]
    assert all(f"files.test/{version}" in path.read_text() for path in Path("in").iterdir())


def test_a_signal_that_is_ignored_stops_nothing():
    Path("app/signalling.py").write_text(SIGNALLING.format(function="fsync", number=int(signal.SIGHUP)))
    done = crdbridge(f"{CONVERT} --in-place", preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_IGN))
    assert done.returncode == 0 and "files.test/v2" in Path("in/b.yaml").read_text()
