"""Showing a long operation's progress on standard error."""

import time
from contextlib import AbstractContextManager

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from crdbridge.cli.report import show_findings
from crdbridge.cli.terminal import say
from crdbridge.findings import Finding

_SECONDS_BETWEEN_LINES = 5


class Display(AbstractContextManager["Display"]):
    """A bar on a terminal, and a line now and then elsewhere."""

    def __init__(self) -> None:
        console = Console(stderr=True)
        columns = (*Progress.get_default_columns(), MofNCompleteColumn())
        self._bar = Progress(*columns, console=console, transient=True)
        self._task = self._bar.add_task("objects")
        self._said = time.monotonic()

    def __exit__(self, *_: object) -> None:
        self._clear()

    def say(self, message: str) -> None:
        self._clear()
        say(message)

    def show(self, findings: list[Finding]) -> None:
        self._clear()
        show_findings(findings)

    def advance(self, done: int, total: int | None = None) -> None:
        if self._bar.console.is_terminal:
            self._bar.start()
            self._bar.update(self._task, completed=done, total=total)
        elif done == total or time.monotonic() - self._said > _SECONDS_BETWEEN_LINES:
            self._said = time.monotonic()
            say(f"{done:,} objects" if total is None else f"{done:,} of {total:,} objects")

    def wait(self, seconds: float) -> None:
        time.sleep(seconds)

    def _clear(self) -> None:
        if self._bar.live.is_started:
            self._bar.stop()
