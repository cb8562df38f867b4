"""`crdbridge` as a process that is forked from one which has imported everything.

Importing takes a command one to two seconds of CPU, and the tests run hundreds of commands. A forked one is
still a process of its own, with its own signals, streams and exit status. Where a test sets a variable that
Python reads at start, such as PYTHONPATH, a new Python is started instead.
"""

import multiprocessing
import os
import pkgutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import crdbridge

_CONTEXT = multiprocessing.get_context("forkserver")
_OURS = [each.name for each in pkgutil.walk_packages(crdbridge.__path__, "crdbridge.")]
_CONTEXT.set_forkserver_preload([__name__, *(name for name in _OURS if not name.endswith("__main__"))])


is_enabled = True
"""A benchmark turns it off, since it measures start-up and memory."""
_READ_AT_START = ("PYTHON", "LANG", "LC_")


def start(args, stdout, stderr, stdin=os.devnull, cwd=None, env=None):
    """The streams are the paths of files."""
    args = list(map(str, args))
    env = {name: str(value) for name, value in (os.environ if env is None else env).items()}
    if is_enabled and not any(
        name.startswith(_READ_AT_START) for name, _ in env.items() - os.environ.items()
    ):
        return _Forked(args, (stdin, stdout, stderr), cwd or os.getcwd(), env)
    with open(stdin) as given, open(stdout, "a") as output, open(stderr, "a") as errors:
        command = [sys.executable, "-m", "crdbridge", *args]
        return subprocess.Popen(command, stdin=given, stdout=output, stderr=errors, cwd=cwd, env=env)


class _Forked:
    """The part of `subprocess.Popen` that the tests use."""

    def __init__(self, args, streams, cwd, env):
        self.args = ["crdbridge", *args]
        self._process = _CONTEXT.Process(target=_main, args=(self.args, streams, cwd, env), daemon=True)
        self._process.start()
        self.pid = self._process.pid

    def poll(self):
        return self._process.exitcode

    def wait(self, timeout=None):
        self._process.join(timeout)
        if self.poll() is None:
            raise subprocess.TimeoutExpired(self.args, timeout)
        return self.poll()

    def send_signal(self, number):
        if self.poll() is None:
            os.kill(self.pid, number)

    def terminate(self):
        self._process.terminate()

    def kill(self):
        self._process.kill()


def run(args, cwd=None, env=None, input=None, timeout=240):
    """As `subprocess.run`, with the output captured as text."""
    with tempfile.TemporaryDirectory() as folder:
        stdin, stdout, stderr = (Path(folder, name) for name in ("in", "out", "err"))
        stdin.write_text(input or "")
        process = start(args, stdout, stderr, stdin, cwd, env)
        try:
            status = process.wait(timeout)
        finally:
            process.kill()
        return subprocess.CompletedProcess(process.args, status, stdout.read_text(), stderr.read_text())


def _main(argv, streams, cwd, environment):
    from crdbridge.cli import main

    os.dup2(os.open(streams[0], os.O_RDONLY), 0)
    for number in (1, 2):
        os.dup2(os.open(streams[number], os.O_WRONLY | os.O_CREAT | os.O_APPEND), number)
    sys.stdin = open(0, closefd=False)  # noqa: SIM115
    signal.signal(signal.SIGINT, signal.default_int_handler)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(environment)
    sys.argv = argv
    main()
