"""Child processes and a scratch folder that never outlive this process."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import urllib3

from crdbridge_converters.errors import CrdbridgeError

Process = subprocess.Popen[bytes]


class ProcessGroup:
    """Apart from the terminal's group, so Ctrl-C reaches only the owner, which decides what stops."""

    def __init__(self) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="crdbridge-"))
        self._members: list[Process] = []
        self._reaper = subprocess.Popen(
            [sys.executable, "-I", "-S", Path(__file__).with_name("reaper.py"), self.folder],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            process_group=0,
        )

    def spawn(self, command: Sequence[str | Path], **options: Any) -> Process:
        try:
            process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, process_group=self._reaper.pid, **options
            )
        except OSError as error:
            raise CrdbridgeError(f"cannot run {command[0]}: {error.strerror}") from None
        self._members.append(process)
        return process

    def close(self) -> None:
        for process in reversed(self._members):
            kill(process)
        shutil.rmtree(self.folder, ignore_errors=True)
        with self._reaper as reaper:
            # Closing the pipe would not do: a forked copy of this process may hold it open.
            if reaper.poll() is None:
                os.killpg(reaper.pid, signal.SIGKILL)


def kill(process: Process) -> None:
    process.kill()
    process.wait()


def free_ports(count: int) -> list[int]:
    return [_reserved_port() for _ in range(count)]


def _reserved_port() -> int:
    """Left in TIME_WAIT: for a minute the kernel gives it only to a server that asks for it by number."""
    with socket.create_server(("127.0.0.1", 0)) as server, socket.create_connection(server.getsockname()):
        server.accept()[0].close()
        return int(server.getsockname()[1])


def wait_until(ready: Callable[[], bool], process: Process, name: str, seconds: float = 120) -> None:
    deadline = time.monotonic() + seconds
    while not ready():
        if process.poll() is not None:
            raise CrdbridgeError(f"{name} exited with status {process.returncode} before it was ready")
        if time.monotonic() > deadline:
            raise CrdbridgeError(f"{name} was not ready after {seconds:g}s")
        time.sleep(0.05)


def answers(url: str, token: str | None = None, ca: str | None = None) -> bool:
    """Whether a GET gives 200. It goes direct, whatever proxy the environment names."""
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    try:
        with urllib3.PoolManager(ca_cert_data=ca, retries=False, timeout=2) as pool:
            return pool.request("GET", url, headers=headers).status == 200
    except urllib3.exceptions.HTTPError:
        return False
