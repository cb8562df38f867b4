"""Noticing, from another thread, that the event loop is blocked, and saying by what."""

import asyncio
import sys
import threading
import time
import traceback
from types import FrameType

from crdbridge import logs
from crdbridge_converters.direction import Direction
from crdbridge_converters.errors import Origin
from crdbridge_converters.pipeline import Pipeline
from crdbridge_converters.values import name_of

LOG_SECONDS = 3
UNREADY_SECONDS = 10
UNHEALTHY_SECONDS = 30
"""The apiserver has given up on its request by then."""
_CHECK_SECONDS = 0.25
_NOT_USERS_PACKAGES = sys.stdlib_module_names | {"crdbridge", "crdbridge_converters"}


class Watchdog:
    """Create it on the thread that converts."""

    def __init__(self) -> None:
        self._thread = threading.get_ident()
        self._last_ran = time.monotonic()

    async def mark_progress(self) -> None:
        """Runs on the loop that converts."""
        while True:
            self._last_ran = time.monotonic()
            await asyncio.sleep(_CHECK_SECONDS)

    async def watch(self) -> None:
        """Runs on another thread. It logs again each time the wait has doubled."""
        threshold: float = LOG_SECONDS
        while True:
            await asyncio.sleep(_CHECK_SECONDS)
            seconds = time.monotonic() - self._last_ran
            if seconds < LOG_SECONDS:
                threshold = LOG_SECONDS
            elif seconds >= threshold:
                threshold = 2 * seconds
                if conversion := conversion_at(sys._current_frames()[self._thread]):
                    logs.warning("a conversion is blocking the server", seconds=round(seconds), **conversion)

    def unready(self) -> str | None:
        return self._blocked_for(UNREADY_SECONDS)

    def unhealthy(self) -> str | None:
        return self._blocked_for(UNHEALTHY_SECONDS)

    def _blocked_for(self, limit: float) -> str | None:
        seconds = time.monotonic() - self._last_ran
        return f"the server has been blocked for {seconds:.0f} s" if seconds > limit else None


def conversion_at(innermost: FrameType) -> dict[str, str]:
    """Read from the stack, so that a conversion pays nothing to be watched. Empty if none is running."""
    found: dict[str, str] = {}
    users_file = None
    for frame, line in reversed(list(traceback.walk_stack(innermost))):
        package = frame.f_globals.get("__name__", "").partition(".")[0]
        if package == "crdbridge_converters":
            variables = frame.f_locals
            owner = variables.get("self")
            if isinstance(owner, Pipeline) and "name" in variables:
                metadata = {key: variables.get(key) for key in ("namespace", "name")}
                found["object"] = f"{owner.crd.kind} {name_of({'metadata': metadata})}"
            elif isinstance(owner, Direction):
                found["step"] = f"{owner.source} -> {owner.target}"
        elif found and package not in _NOT_USERS_PACKAGES:
            users_file = users_file or frame.f_code.co_filename
            if frame.f_code.co_filename == users_file:
                found["line"] = str(Origin(users_file, line))
    return found
