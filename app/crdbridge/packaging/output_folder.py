"""Writing a package over an earlier one, and over nothing else."""

import hashlib
import os
import tempfile
from contextlib import suppress
from pathlib import Path

import msgspec

from crdbridge_converters.errors import CrdbridgeError, InputError

RECORD = ".crdbridge-package.json"
"""By path, the SHA-256 of each file that the last run wrote."""


def write_folder(files: dict[str, bytes], folder: Path) -> None:
    """Every file is written aside before the first is replaced, so a full disk changes none."""
    try:
        if os.path.lexists(folder) and not folder.is_dir():
            raise InputError(f"{folder} is not a folder: choose another with --out")
        earlier = _read_record(folder / RECORD)
        digests = {name: _digest(content) for name, content in sorted(files.items())}
        for name in sorted(earlier | digests):
            _expect_ours(folder, name, earlier.get(name), digests.get(name))
        files = files | {RECORD: msgspec.json.format(msgspec.json.encode(digests)) + b"\n"}
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder, prefix=".crdbridge-") as aside:
            for number, content in enumerate(files.values()):
                Path(aside, str(number)).write_bytes(content)
            for name in earlier.keys() - files.keys():
                _remove(folder, name)
            for number, name in enumerate(files):
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                Path(aside, str(number)).replace(folder / name)
    except OSError as error:
        raise CrdbridgeError(f"{error.filename or folder}: cannot be written: {error.strerror}") from None


def _digest(content: bytes) -> str:
    """Git may change line ends, which is no edit."""
    return hashlib.sha256(content.replace(b"\r\n", b"\n")).hexdigest()


def _read_record(record: Path) -> dict[str, str]:
    if not os.path.lexists(record):
        return {}
    with suppress(msgspec.DecodeError):
        digests = msgspec.json.decode(record.read_bytes(), type=dict[str, str])
        if not any(Path(name).is_absolute() or ".." in Path(name).parts for name in digests):
            return digests
    raise InputError(f"{record} is not as `package` wrote it: choose another folder with --out")


def _expect_ours(folder: Path, name: str, earlier: str | None, new: str | None) -> None:
    path = folder / name
    for parent in (folder / parent for parent in Path(name).parents[:-1]):
        if parent.is_symlink() or parent.is_file():
            raise InputError(
                f"will not write into {parent}, a link or a file: choose another folder with --out"
            )
    if not os.path.lexists(path):
        return
    if path.is_file() and not path.is_symlink() and _digest(path.read_bytes()) in (earlier, new):
        return
    if earlier:
        raise InputError(
            f"will not overwrite {path}, which was edited after `package` wrote it: move it away, or choose "
            "another folder with --out. Keep your own values in a file of their own, for helm's --values"
        )
    raise InputError(
        f"will not overwrite {path}, which `package` did not write: choose another folder with --out"
    )


def _remove(folder: Path, name: str) -> None:
    (folder / name).unlink(missing_ok=True)
    with suppress(OSError):  # The first folder that is not empty ends this.
        for parent in Path(name).parents[:-1]:
            (folder / parent).rmdir()
