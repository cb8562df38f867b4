"""Replacing files atomically."""

import errno
import gzip
import os
import shutil
import tempfile
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from pathlib import Path

from crdbridge.documents.reading import Text, read_text
from crdbridge_converters.errors import CrdbridgeError


def replace_files(contents: Mapping[Text, str]) -> None:
    """All are written beside their files before the first is renamed, so a full disk changes none."""
    replaced: list[str] = []
    with ExitStack() as cleanup:
        try:
            staged = {}
            for text, content in contents.items():
                staged[text] = _stage(text, content, cleanup)
            for text in staged:
                if read_text(text.source) != text:
                    raise OSError("it changed while it was being converted")
            for text, (temporary, target) in staged.items():
                temporary.replace(target)
                replaced.append(text.source)
        except OSError as error:
            outcome = f"already replaced: {', '.join(replaced)}" if replaced else "no file was changed"
            raise CrdbridgeError(
                f"{text.source}: cannot be replaced: {error.strerror or error}; {outcome}"
            ) from None


def _stage(text: Text, content: str, cleanup: ExitStack) -> tuple[Path, Path]:
    """Write the content beside its file. Gives the temporary file, and the file that it will replace."""
    target = Path(text.source).resolve()
    if not target.is_file():
        raise OSError("it is not a regular file")
    if not os.access(target, os.W_OK):
        raise OSError(errno.EACCES, "it is read-only")
    data = content.encode(text.encoding)
    descriptor, name = tempfile.mkstemp(dir=target.parent, prefix=".crdbridge-")
    cleanup.callback(Path(name).unlink, missing_ok=True)
    with open(descriptor, "wb") as file:
        file.write(gzip.compress(data, mtime=0) if text.source.endswith(".gz") else data)
        file.flush()
        os.fsync(descriptor)
    with suppress(PermissionError):
        os.chown(name, target.stat().st_uid, target.stat().st_gid)
    shutil.copymode(target, name)
    return Path(name), target
