"""Linux namespaces that keep a node apart from the machine. No network link leads out of them."""

import ctypes
import os
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

ADDRESS = "10.250.0.1"
_CGROUPS = Path("/sys/fs/cgroup")


class Namespaces:
    def __init__(self, folder):
        self._folder = folder
        self._started = []
        self._kinds = ["--net", "--mount", "--uts", "--ipc"]
        # This keeps containers within our own limits. Cgroup v2 cannot do so below a group with processes.
        if not (_CGROUPS / "cgroup.controllers").exists():
            self._kinds.append("--cgroup")

    def __enter__(self):
        self._earlier_cgroups = _container_cgroups()
        script = ["bash", Path(__file__).with_suffix(".sh"), self._folder, ADDRESS]
        self._first = subprocess.Popen(
            ["unshare", *self._kinds, "--pid", "--mount-proc", "--kill-child", *script],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,
        )
        assert self._first.stdout.readline() == b"prepared\n", "cannot prepare the namespaces"
        own = f"/proc/{self._first.pid}/ns"
        self.network_file = f"{own}/net"
        self.enter = ["nsenter", f"--target={self._first.pid}", *self._kinds, f"--pid={own}/pid_for_children"]
        """Put before a command, this runs it inside."""
        return self

    def __exit__(self, *_):
        self._first.communicate()
        for process in self._started:
            process.wait()
        # Cgroups are all that the kernel leaves. It refuses to remove one that is in use.
        for cgroup in sorted(_container_cgroups() - self._earlier_cgroups, reverse=True):
            with suppress(OSError):
                cgroup.rmdir()

    def start(self, program, *args):
        """Runs it inside until the end, with a log of its name."""
        with (self._folder / f"{Path(program).name}.log").open("w") as log:
            command = [*self.enter, program, *args]
            # No other variable: a proxy would catch the apiserver's calls to the webhook.
            env = {"PATH": os.environ["PATH"]}
            self._started.append(subprocess.Popen(command, stdout=log, stderr=log, env=env))

    def check_running(self):
        for process in self._started:
            name = Path(process.args[len(self.enter)]).name
            assert process.poll() is None, f"{name} has exited. See {self._folder / name}.log"

    @contextmanager
    def network(self):
        """Moves this thread into the network, with the threads and processes that it starts meanwhile."""
        with open("/proc/thread-self/ns/net") as outside, open(self.network_file) as inside:
            _join(inside)
            try:
                yield
            finally:
                _join(outside)


def _join(namespace):
    # Python 3.11 has no os.setns.
    if ctypes.CDLL(None, use_errno=True).setns(namespace.fileno(), 0):
        raise OSError(ctypes.get_errno(), "cannot join the namespace", namespace.name)


def _container_cgroups():
    return set(_CGROUPS.glob("**/k8s.io/**"))
