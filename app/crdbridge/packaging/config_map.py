"""An APP as the chart's `files`: one folder of plain names, within a ConfigMap's size."""

import base64
import gzip
import json
import re
import tokenize
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.util import decode_source
from pathlib import Path

import yaml

from crdbridge.documents.reading import crds_among, files_in, read_objects, read_text
from crdbridge.packaging.app_files import AppFiles
from crdbridge.packaging.inventory import absolute
from crdbridge.packaging.python_sources import crd_arguments, parse_python

MOUNT = "/etc/crdbridge"
LIMIT_KIB = 254
_PLAIN_NAME = re.compile(r"[-\w][-.\w]{0,252}", re.ASCII)
# Helm deletes these words from whatever it renders.
_LOST_IN_HELM = "<no value>"


class DoesNotFit(Exception):
    """Why the APP cannot be a ConfigMap."""


@dataclass(frozen=True)
class ConfigMap:
    files: dict[str, bytes]
    entry: str
    """The APP's own file, or nothing for a folder."""

    def as_values(self) -> dict[str, str]:
        return {
            name: (base64.encodebytes(content) if name.endswith(".gz") else content).decode()
            for name, content in sorted(self.files.items())
        }

    def kib(self) -> int:
        """As the chart measures it, in Go's JSON."""
        text = json.dumps(self.as_values(), ensure_ascii=False, separators=(",", ":"))
        return len(re.sub("[<>&\u2028\u2029]", "uXXXXX", text).encode()) // 1024


@dataclass(frozen=True)
class _Reference:
    """A path in a file's text, at these offsets."""

    start: int
    end: int
    path: Path
    is_crd: bool


def as_config_map(app: AppFiles) -> ConfigMap:
    """Rules files, and the CRDs that they or `from_crd` name, move in from other folders."""
    texts: dict[Path, str] = {}
    references: dict[Path, list[_Reference]] = {}
    for file in sorted(app.files):
        if file in app.rules_files:
            texts[file] = read_text(file).plain().content
            references[file] = list(_references_in_rules(texts[file], file))
        elif file.suffix == ".py":
            texts[file] = _python_text(file)
            references[file] = list(_references_in_python(texts[file], file))
    named = [reference.path for found in references.values() for reference in found if reference.is_crd]
    crds = {path: _file_with_crd(path) for path in named}
    crd_files = set(crds.values()) - texts.keys()
    texts |= {file: read_text(file).plain().content for file in crd_files}
    beside_crds = {absolute(file) for path in crds for file in files_in([path])}
    data = {file: _data_text(file) for file in app.files - texts.keys() - beside_crds}

    for file in sorted([*data, *(file for file in texts if file.suffix == ".py")]):
        if file.parent != app.folder or file.name == "__init__.py":
            raise DoesNotFit(f"a ConfigMap has no folders, and {app.shown(file)} needs its own")
        if not _PLAIN_NAME.fullmatch(file.name):
            raise DoesNotFit(f"a ConfigMap cannot have a file named {file.name}")
    texts |= data

    for compressed in (set(), crd_files):
        names = _names(list(texts), app.folder, compressed)
        new_names = names | {path: names[file] for path, file in crds.items()}
        files = {}
        for file, text in texts.items():
            content = _renamed(text, references.get(file, []), new_names).encode()
            files[names[file]] = gzip.compress(content, mtime=0) if names[file].endswith(".gz") else content
        config_map = ConfigMap(files, names.get(app.target, ""))
        damaged = [name for name, text in config_map.as_values().items() if _LOST_IN_HELM in text]
        if not damaged and config_map.kib() < LIMIT_KIB:
            return config_map
    if damaged:
        raise DoesNotFit(f"Helm would delete the words {_LOST_IN_HELM} from {damaged[0]}")
    raise DoesNotFit(f"its files take {config_map.kib()} KiB, and must stay under {LIMIT_KIB} in a ConfigMap")


def _python_text(file: Path) -> str:
    with file.open("rb") as source:
        encoding, _ = tokenize.detect_encoding(source.readline)
    if not encoding.startswith("utf-8"):
        raise DoesNotFit(f"{file.name} is not UTF-8 text")
    return decode_source(file.read_bytes())


def _data_text(file: Path) -> str:
    try:
        return file.read_bytes().decode()
    except UnicodeDecodeError:
        raise DoesNotFit(f"{file.name} is not UTF-8 text") from None


def _file_with_crd(path: Path) -> Path:
    return absolute(crds_among(read_objects([path]), [path])[0].source) if path.is_dir() else path


def _references_in_rules(text: str, file: Path) -> Iterator[_Reference]:
    try:
        documents = list(yaml.compose_all(text, yaml.SafeLoader))
    except yaml.YAMLError:
        return  # JSON that is not YAML, as with tabs. It fits if the files that it names keep their names.
    for document in documents:
        if not isinstance(document, yaml.MappingNode):
            continue
        for key, value in document.value:
            if key.value not in ("crd", "include"):
                continue
            nodes = value.value if isinstance(value, yaml.SequenceNode) else [value]
            for node in nodes:
                if node.tag.endswith(":str"):
                    start = node.start_mark.index
                    end = start + len(text[start : node.end_mark.index].rstrip())
                    yield _Reference(start, end, absolute(file.parent / node.value), key.value == "crd")


def _references_in_python(text: str, file: Path) -> Iterator[_Reference]:
    lines = text.split("\n")

    def offset(line: int, utf8_column: int) -> int:
        before = sum(len(earlier) + 1 for earlier in lines[: line - 1])
        return before + len(lines[line - 1].encode()[:utf8_column].decode())

    for node in crd_arguments(parse_python(file)):
        assert node.end_lineno and node.end_col_offset
        if (path := absolute(file.parent / str(node.value))).exists():
            start, end = offset(node.lineno, node.col_offset), offset(node.end_lineno, node.end_col_offset)
            yield _Reference(start, end, path, is_crd=True)


def _names(files: list[Path], folder: Path, compressed: set[Path]) -> dict[Path, str]:
    """A plain name for each. Files that are in place choose first, so that they keep theirs."""
    names: dict[Path, str] = {}
    for file in sorted(files, key=lambda file: (file.parent != folder, file)):
        wanted = re.sub(r"^\.|[^-.\w]", "_", file.name[-200:], flags=re.ASCII)
        if file in compressed:
            wanted = wanted.removesuffix(".gz") + ".gz"
        name, number = wanted, 1
        while name in names.values():
            number += 1
            name = f"{number}-{wanted}"
        names[file] = name
    return names


def _renamed(text: str, references: list[_Reference], names: dict[Path, str]) -> str:
    for reference in sorted(set(references), key=lambda reference: -reference.start):
        name = names[reference.path]
        if text[reference.start : reference.end].strip("\"'") != name:
            text = text[: reference.start] + json.dumps(name) + text[reference.end :]
    return text
