"""The running crdbridge's chart, Dockerfile and code, by their paths in its repository."""

import gzip
import io
import tarfile
from pathlib import Path

import crdbridge
import crdbridge_certs
import crdbridge_converters

CHART = "charts/crdbridge"
# pyproject.toml has a wheel hold these in `_IN_WHEEL`.
_BESIDE_THE_CODE = (CHART, "Dockerfile", "LICENSE", "README.md", "pyproject.toml", "requirements.txt")
_IN_WHEEL = Path(__file__).parent / "repository"
_PACKAGES = {"app": crdbridge, "certs": crdbridge_certs, "converters": crdbridge_converters}


def own_files() -> dict[str, bytes]:
    repository = _IN_WHEEL if _IN_WHEEL.is_dir() else Path(__file__).resolve().parents[3]
    places = {name: repository / name for name in _BESIDE_THE_CODE}
    places |= {f"{top}/{package.__name__}": Path(package.__path__[0]) for top, package in _PACKAGES.items()}
    files = {}
    for name, place in places.items():
        if not place.is_dir():
            files[name] = place.read_bytes()
        for file in place.rglob("*"):
            is_copy = place != repository / name and file.is_relative_to(_IN_WHEEL)
            if file.is_file() and "__pycache__" not in file.parts and not is_copy:
                files[f"{name}/{file.relative_to(place).as_posix()}"] = file.read_bytes()
    return files


def as_archive(files: dict[str, bytes]) -> bytes:
    """A .tar.gz with no time or owner, so that the same files keep an image's cached layers."""
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        for name, content in sorted(files.items()):
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            tar.addfile(entry, io.BytesIO(content))
    return gzip.compress(archive.getvalue(), mtime=0)
