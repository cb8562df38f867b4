"""Replacing files atomically."""

import errno
import gzip
import os
import shutil
import signal
import uuid
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from crdbridge.documents.reading import Text, read_text
from crdbridge_converters.errors import CrdbridgeError

_STOP_SIGNALS = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT")


def replace_files(contents: Mapping[Text, str]) -> None:
    """All are written beside their files before the first is renamed, so a full disk changes none.

    A Text with no content may stand for a file that is not there yet.
    """
    replaced: list[str] = []
    with _stop_signals_held() as received, ExitStack() as cleanup:
        try:
            staged = {}
            for text, content in contents.items():
                staged[text] = _stage(text, content, cleanup)
                if received:
                    raise OSError("the command was stopped")
            for text in staged:
                if text.content and read_text(text.source) != text:
                    raise OSError("it changed while it was being converted")
            for text, (temporary, target) in staged.items():
                temporary.replace(target)
                replaced.append(text.source)
        except OSError as error:
            outcome = f"already replaced: {', '.join(replaced)}" if replaced else "no file was changed"
            raise CrdbridgeError(
                f"{text.source}: cannot be written: {error.strerror or error}; {outcome}"
            ) from None


@contextmanager
def _stop_signals_held() -> Iterator[list[int]]:
    """Signals that would end the process take effect only after the block. Gives those that are waiting."""
    received: list[int] = []
    try:
        with ExitStack() as restore:
            for number in (getattr(signal, name) for name in _STOP_SIGNALS if hasattr(signal, name)):
                if signal.getsignal(number) != signal.SIG_IGN:
                    with suppress(ValueError):  # Only the main thread may set a handler.
                        before = signal.signal(number, lambda number, _: received.append(number))
                        restore.callback(signal.signal, number, before)
            yield received
    finally:
        if received:
            signal.raise_signal(received[0])


def _stage(text: Text, content: str, cleanup: ExitStack) -> tuple[Path, Path]:
    """Write the content beside its file. Gives the temporary file, and the file that it will replace."""
    target = Path(os.path.realpath(text.source))
    is_new = not text.content and not target.exists()
    if is_new:
        target.parent.mkdir(parents=True, exist_ok=True)
    elif not target.is_file():
        raise OSError("it is not a regular file")
    elif not os.access(target, os.W_OK):
        raise OSError(errno.EACCES, "it is read-only")
    data = (text.byte_order_mark + content).encode(text.encoding)
    temporary = target.with_name(f".crdbridge-{uuid.uuid4().hex}")
    temporary.touch(0o666 if is_new else 0o600, exist_ok=False)
    cleanup.callback(temporary.unlink, missing_ok=True)
    with temporary.open("wb") as file:
        file.write(gzip.compress(data, mtime=0) if text.source.endswith(".gz") else data)
        file.flush()
        os.fsync(file.fileno())
    if not is_new:
        with suppress(PermissionError):
            os.chown(temporary, target.stat().st_uid, target.stat().st_gid)
        shutil.copymode(target, temporary)
    return temporary, target
