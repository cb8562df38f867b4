"""Starting and stopping etcd and kube-apiserver on loopback."""

import os
import re
import subprocess
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Self

from crdbridge.controlplane import tools
from crdbridge.controlplane.access_keys import Credentials
from crdbridge.controlplane.processes import Process, ProcessGroup, answers, free_ports, kill, wait_until
from crdbridge_converters.errors import CrdbridgeError

_ATTEMPTS = 3
_ETCD_OPTIONS = (
    ["--unsafe-no-fsync"],
    # Consistent lists wait for a progress notice. The flag was renamed in etcd 3.6.
    ["--watch-progress-notify-interval=1s", "--experimental-watch-progress-notify-interval=1s"],
)


class _PortTaken(CrdbridgeError):
    """Another process took a port between our choosing it and the server binding it."""


class LocalPlane:
    """What `ControlPlane` wraps, with the controls that crdbridge's own tests need."""

    def __init__(self, version: str | None = None, apiserver_flags: Sequence[str] = ()) -> None:
        self._version = version
        self._extra_flags = apiserver_flags

    def __enter__(self) -> Self:
        self.bin = tools.kubernetes(self._version)
        for _ in range(_ATTEMPTS - 1):
            with suppress(_PortTaken):
                return self._start()
        return self._start()

    def __exit__(self, *_: object) -> None:
        self.processes.close()

    def kubectl(self, *args: str | os.PathLike[str], input: str | None = None, check: bool = True) -> str:
        # HOME keeps kubectl's cache and preferences apart from the user's.
        env = {"HOME": str(self.folder), "KUBECACHEDIR": str(self.folder / "cache"), "KUBERC": "off"}
        return self._run(
            "kubectl", args, os.environ | env | {"KUBECONFIG": str(self.kubeconfig)}, input, check
        )

    def etcdctl(self, *args: str) -> str:
        return self._run("etcdctl", [f"--endpoints={self.etcd_url}", *args], {})

    def stop_apiserver(self) -> None:
        kill(self._apiserver)

    def start_apiserver(self) -> None:
        """Starts it on the same port, with the same data and credentials, and waits until it is ready."""
        flags = [
            f"--etcd-servers={self.etcd_url}",
            "--bind-address=127.0.0.1",
            f"--secure-port={self._port}",
            # Otherwise it looks for a default route, which an offline machine lacks.
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            f"--cert-dir={self.folder}",
            "--authorization-mode=RBAC",
            "--service-account-issuer=https://kubernetes.default.svc",
            "--api-audiences=https://kubernetes.default.svc",
            "--service-cluster-ip-range=10.0.0.0/16",
            # No controller makes the default accounts that this plugin demands of pods.
            "--disable-admission-plugins=ServiceAccount",
            *self._credentials.flags,
        ]
        # Before 1.20 it also listens on a port with no authentication.
        if re.search(r"v1\.1\d\.", self._run("kube-apiserver", ["--version"], {})):
            flags.append("--insecure-port=0")
        # The default namespace can appear after /readyz passes.
        urls = [f"{self.url}/readyz", f"{self.url}/api/v1/namespaces/default"]
        self._apiserver = self._launch(
            "kube-apiserver",
            [*flags, *self._extra_flags],
            lambda: all(answers(url, self._credentials.token, self._credentials.ca) for url in urls),
        )

    def _start(self) -> Self:
        self._port, client_port, peer_port = free_ports(3)
        self.url = f"https://127.0.0.1:{self._port}"
        self.etcd_url = f"http://127.0.0.1:{client_port}"
        self.processes = ProcessGroup()
        self.folder = self.processes.folder
        self.kubeconfig = self.folder / "kubeconfig"
        try:
            self._credentials = Credentials(self.folder)
            self._credentials.write_kubeconfig(self.kubeconfig, self.url)
            self._start_etcd(f"http://127.0.0.1:{peer_port}")
            self.start_apiserver()
        except BaseException:
            self.processes.close()
            raise
        return self

    def _start_etcd(self, peer_url: str) -> None:
        flags = [
            f"--data-dir={self.folder / 'etcd'}",
            f"--listen-client-urls={self.etcd_url}",
            f"--advertise-client-urls={self.etcd_url}",
            f"--listen-peer-urls={peer_url}",
            f"--initial-advertise-peer-urls={peer_url}",
            f"--initial-cluster=default={peer_url}",
            # A lone member need not wait a second to elect itself.
            "--heartbeat-interval=20",
            "--election-timeout=100",
        ]
        # etcd's help leaves out some flags, so each is put to the parser.
        for spellings in _ETCD_OPTIONS:
            flags += islice(filter(self._etcd_accepts, spellings), 1)
        self._launch("etcd", flags, lambda: answers(f"{self.etcd_url}/health"))

    def _etcd_accepts(self, flag: str) -> bool:
        return "etcd Version" in self._run("etcd", [flag, "--version"], {}, check=False)

    def _launch(self, name: str, flags: list[str], ready: Callable[[], bool]) -> Process:
        log = self.folder / f"{name}.log"
        with log.open("ab") as output:
            # An empty environment: a proxy would catch calls to webhooks, and ETCD_* overrides flags.
            process = self.processes.spawn([self.bin / name, *flags], stdout=output, stderr=output, env={})
        try:
            wait_until(ready, process, name)
        except CrdbridgeError as error:
            tail = "\n".join(log.read_text(errors="replace").strip().splitlines()[-10:])
            message = f"{error}. Its log ends:\n{tail}"
            # Both servers exit with the same status whatever the cause, so only the log tells.
            if "address already in use" in tail:
                raise _PortTaken(message) from None
            raise CrdbridgeError(message) from None
        return process

    def _run(
        self,
        name: str,
        args: Sequence[str | os.PathLike[str]],
        env: dict[str, str],
        input: str | None = None,
        check: bool = True,
    ) -> str:
        command = [Path(self.bin, name), *args]
        try:
            done = subprocess.run(
                command, input=input or "", env=env, capture_output=True, encoding="utf-8", errors="replace"
            )
        except OSError as error:
            raise CrdbridgeError(f"cannot run {command[0]}: {error.strerror}") from None
        if check and done.returncode:
            called = " ".join([name, *map(str, args)])
            raise CrdbridgeError(f"{called} exited with status {done.returncode}: {done.stderr.strip()}")
        return done.stdout
