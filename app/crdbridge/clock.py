"""Where time comes from. Code that waits is given a clock, so that a test can run it on virtual time."""

import time
from typing import Protocol


class Clock(Protocol):
    def time(self) -> float:
        """Seconds since the epoch, which may differ between machines."""

    def monotonic(self) -> float: ...

    def sleep(self, seconds: float, /) -> None: ...


SYSTEM: Clock = time
