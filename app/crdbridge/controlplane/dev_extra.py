"""Turning a missing optional dependency into a message that says how to install it."""

from collections.abc import Iterator
from contextlib import contextmanager

from crdbridge_converters.errors import CrdbridgeError


@contextmanager
def dev_extra() -> Iterator[None]:
    """Around imports that only the extra `dev` provides."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise CrdbridgeError(
            f"{error.name} is not installed. Install crdbridge again with its dev extra: crdbridge[dev]"
        ) from None
