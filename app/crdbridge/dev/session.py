"""`crdbridge dev`: a control plane, and a webhook that follows edits."""

import os
import shlex
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib.util import cache_from_source
from pathlib import Path

from crdbridge.controlplane.dev_extra import dev_extra
from crdbridge.controlplane.plane import LocalPlane
from crdbridge.controlplane.processes import Process, answers, free_ports, kill, wait_until
from crdbridge.dev.app_contents import AppContents, read_app_contents
from crdbridge.documents.reading import SUFFIXES
from crdbridge.state.replicas import LABEL, replicas_of
from crdbridge_converters.errors import CrdbridgeError, InputError
from crdbridge_converters.values import decode

with dev_extra():
    import watchfiles

_PRINT_APPLIED_RELEASE = "-o=jsonpath={.metadata.annotations.crdbridge/release}"
_GRACE_SECONDS = 5


@contextmanager
def _exit_cleanly_on_signals() -> Iterator[None]:
    received: list[int] = []

    def leave(number: int, _: object) -> None:
        received.append(number)
        sys.exit(128 + number)

    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, leave)
    try:
        yield
    except KeyboardInterrupt:
        # watchfiles turns whatever a signal handler raises into KeyboardInterrupt.
        sys.exit(128 + (received[0] if received else signal.SIGINT))


@_exit_cleanly_on_signals()
def run(app: str, version: str | None, command: Sequence[str], say: Callable[[str], None]) -> int:
    """Returns the command's exit status. Without a command, runs until a signal."""
    contents = read_app_contents(app)
    if contents.error:
        raise InputError(contents.error)
    watcher = _FileWatcher()
    watcher.watch(contents)
    say("Starting etcd and kube-apiserver")
    with LocalPlane(version) as plane:
        webhook = _Webhook(app, plane, watcher, say)
        webhook.start(contents)
        say(f"Ready: {', '.join(contents.crds)}")
        if not command:
            say("Paste these into another terminal. Edits to the converters reload; Ctrl-C stops.")
            print(f"export KUBECONFIG={shlex.quote(str(plane.kubeconfig))}")
            print(f'export PATH={shlex.quote(str(plane.bin))}:"$PATH"', flush=True)
            while True:
                webhook.reload_if_edited()
        with _running(command, plane) as child:
            while (status := child.poll()) is None:
                webhook.reload_if_edited()
            # A negative status is the signal that ended it, which a shell reports as 128 + signal.
            return status if status >= 0 else 128 - status


class _FileWatcher:
    def __init__(self) -> None:
        self._files: set[str] = set()
        self._folders: set[str] = set()
        self._batches: Iterator[set[tuple[watchfiles.Change, str]]] = iter(())

    def watch(self, contents: AppContents) -> None:
        """Watch these files and folders, as well as those of earlier calls."""
        self._files |= contents.files
        if contents.folders <= self._folders:
            return
        self._folders |= contents.folders
        # Folders and not files, because editors save by replacing the file.
        self._batches = watchfiles.watch(
            *(folder for folder in self._folders if Path(folder).is_dir()),
            watch_filter=self._matters,
            recursive=False,
            rust_timeout=100,
            yield_on_timeout=True,
        )
        self.saw_edit()  # the generator starts to watch at its first step

    def saw_edit(self) -> bool:
        """Whether a file changed since the last call. Waits a moment for one."""
        changed = {path for _, path in next(self._batches)}
        for path in changed:
            # Python trusts bytecode while the source has the same size and the same second.
            with suppress(OSError):
                Path(cache_from_source(path)).unlink()
        return bool(changed)

    def _matters(self, _: watchfiles.Change, path: str) -> bool:
        may_join_the_app = path.endswith((".py", *SUFFIXES)) and not Path(path).name.startswith(".")
        return path in self._files or may_join_the_app


class _Webhook:
    """`crdbridge serve` in a child process, on ports that stay the same."""

    def __init__(
        self, app: str, plane: LocalPlane, watcher: _FileWatcher, say: Callable[[str], None]
    ) -> None:
        self._app = app
        self._plane = plane
        self._watcher = watcher
        self._say = say
        self._port, self._admin_port = free_ports(2)
        self._process: Process | None = None
        self._digest: str | None = None
        self._starts = 0

    def start(self, contents: AppContents) -> None:
        # Each start is a higher release, so that undoing an edit is not taken for a rollback.
        self._starts += 1
        release = f"0.0.{self._starts}"
        flags = {
            "release": release,
            "lease-duration": "3s",
            "url": f"https://127.0.0.1:{self._port}/convert",
            "port": self._port,
            "admin-port": self._admin_port,
            "kubeconfig": self._plane.kubeconfig,
            "namespace": "default",
            "drain": "0s",
            "settle": "2s",
            "log-format": "text",
        }
        serve = [sys.executable, "-P", "-m", "crdbridge", "serve", self._app, "--show-values"]
        # Standard output belongs to the user's command, even if a converter prints.
        self._process = self._plane.processes.spawn(
            serve + [f"--{name}={value}" for name, value in flags.items()],
            stdout=sys.stderr,
            env=os.environ | {"PYTHONUNBUFFERED": "1", "TMPDIR": str(self._plane.folder)},
        )
        wait_until(lambda: self._ready(contents.crds, release), self._process, "the webhook")
        self._digest = contents.digest

    def reload_if_edited(self) -> None:
        """Waits a moment for an edit. Also says so if the webhook has exited."""
        if self._watcher.saw_edit():
            self._reload()
        if self._process and (status := self._process.poll()) is not None:
            self._say(f"error: the webhook exited with status {status}. Save a file to start it again")
            self._process = None

    def _reload(self) -> None:
        contents = read_app_contents(self._app)
        self._watcher.watch(contents)
        if contents.error:
            self._say(f"error: {contents.error}\nNot reloaded. Mend the file and save it again")
            return
        if self._process:
            if contents.digest == self._digest:
                return
            _stop(self._process)
        try:
            self.start(contents)
        except CrdbridgeError as error:
            self._say(f"error: {error}. Save a file to start it again")
            if self._process:
                kill(self._process)
            self._process = None
        else:
            self._say(f"Reloaded: {', '.join(contents.crds)}")

    def _ready(self, crds: list[str], release: str) -> bool:
        """A CRD that is held back counts, since the webhook's log says why."""
        if not answers(f"http://127.0.0.1:{self._admin_port}/readyz"):
            return False
        leases = decode(self._plane.kubectl("get", "leases", "--selector", LABEL, "-o=json"))["items"]
        replicas = replicas_of(leases).values()
        holds = [replica.held(name) for replica in replicas for name in crds]
        if any(hold and hold.reason != "rollout" for hold in holds):
            return True
        if any(replica.awaits_hook(name) for replica in replicas for name in crds):
            return False
        return all(
            self._plane.kubectl("get", f"crd/{name}", _PRINT_APPLIED_RELEASE, check=False) == release
            for name in crds
        )


@contextmanager
def _running(command: Sequence[str], plane: LocalPlane) -> Iterator[Process]:
    env = os.environ | {
        "KUBECONFIG": str(plane.kubeconfig),
        "KUBECACHEDIR": str(plane.folder / "cache"),
        "PATH": os.pathsep.join([str(plane.bin), *os.get_exec_path()]),
    }
    try:
        child = subprocess.Popen(command, env=env)
    except OSError as error:
        raise InputError(f"cannot run {command[0]}: {error.strerror}") from None
    try:
        yield child
    except KeyboardInterrupt:
        # The terminal sent Ctrl-C to the command too. Let it finish, as pytest does with its summary.
        with suppress(subprocess.TimeoutExpired):
            child.wait(_GRACE_SECONDS / 2)
        raise
    finally:
        _stop(child)


def _stop(process: Process) -> None:
    process.terminate()
    try:
        with suppress(subprocess.TimeoutExpired):
            process.wait(_GRACE_SECONDS)
    finally:
        kill(process)
