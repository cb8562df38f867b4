"""Change a Kubernetes CRD's version without an outage or a lost field."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from crdbridge.loader.resource import Resource
    from crdbridge.webhook.app import create_app
    from crdbridge_converters.errors import ConversionError

__all__ = ["ConversionError", "Resource", "create_app"]

_HOMES = {
    "ConversionError": "crdbridge_converters.errors",
    "Resource": "crdbridge.loader.resource",
    "create_app": "crdbridge.webhook.app",
}


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that offline commands do not pay for FastAPI.
    if name not in _HOMES:
        raise AttributeError(f"module 'crdbridge' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
