"""`crdbridge.testing.ControlPlane`: the public face of a local control plane, for users' tests."""

import os
from pathlib import Path
from typing import Self

from crdbridge.controlplane.plane import LocalPlane
from crdbridge_converters.errors import CrdbridgeError


class ControlPlane:
    """A real etcd and kube-apiserver on loopback, for the length of a `with` block.

    `version` is a Kubernetes version such as "1.29" or "1.34.3". KUBEBUILDER_ASSETS, if set, overrides it.
    """

    def __init__(self, version: str | None = None) -> None:
        self._version = version
        self._plane: LocalPlane | None = None

    def __enter__(self) -> Self:
        if self._plane:
            raise CrdbridgeError("this control plane is already running")
        self._plane = LocalPlane(self._version).__enter__()
        return self

    def __exit__(self, *_: object) -> None:
        self._running().__exit__()
        self._plane = None

    @property
    def kubeconfig(self) -> Path:
        """An administrator's kubeconfig."""
        return self._running().kubeconfig

    def kubectl(self, *args: str | os.PathLike[str], input: str | None = None, check: bool = True) -> str:
        """Runs kubectl and returns its standard output. With `check`, a failure raises with its message."""
        return self._running().kubectl(*args, input=input, check=check)

    def _running(self) -> LocalPlane:
        if not self._plane:
            raise CrdbridgeError("the control plane is not running. Use `with ControlPlane() as plane:`")
        return self._plane
