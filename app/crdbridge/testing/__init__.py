"""Test converters: on generated objects, and against a real kube-apiserver."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from crdbridge.controlplane.control_plane import ControlPlane
    from crdbridge.verify.python_api import verify

__all__ = ["ControlPlane", "verify"]

_HOMES = {"verify": "crdbridge.verify.python_api", "ControlPlane": "crdbridge.controlplane.control_plane"}


def __getattr__(name: str) -> Any:
    # Loaded on first use: every pytest run in the environment imports this package, for the plugin.
    if name not in _HOMES:
        raise AttributeError(f"module 'crdbridge.testing' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
