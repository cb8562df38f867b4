"""An APP as the chart's `files`: one folder of plain names, within a ConfigMap's size."""

import ast
import base64
import gzip
import json
import re
import tokenize
from dataclasses import dataclass
from importlib.util import decode_source
from pathlib import Path

from crdbridge.documents.editing import edited
from crdbridge.documents.reading import Document, crds_among, documents_in, files_in, read_objects, read_text
from crdbridge.packaging.app_files import AppFiles, absolute, parse_python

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


def as_config_map(app: AppFiles) -> ConfigMap:
    """Rules files, and the CRDs that they or `from_crd` name, move in from other folders."""
    rules = {file: documents_in(read_text(file).plain()) for file in sorted(app.rules_files)}
    texts = {file: _python_text(file) for file in sorted(app.modules)}
    arguments = {file: _crd_arguments(file) for file in texts}
    texts |= {file: read_text(file).plain().content for file in rules}
    named = [path for found in arguments.values() for path in found.values()]
    for file, documents in rules.items():
        paths = [document.value.get("crd") for document in documents]
        named += [absolute(file.parent / path) for path in paths if isinstance(path, str)]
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
            if rules.get(file):
                content = _rules_renamed(rules[file], file.parent, new_names).encode()
            else:
                content = _python_renamed(text, arguments.get(file, {}), new_names)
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


def _crd_arguments(file: Path) -> dict[ast.Constant, Path]:
    """Each string that is given to `from_crd`, with the file or folder that it names."""
    paths = {}
    for node in ast.walk(parse_python(file)):
        if isinstance(node, ast.Call) and getattr(node.func, "attr", None) == "from_crd":
            for argument in [*node.args, *(keyword.value for keyword in node.keywords)]:
                if isinstance(argument, ast.Constant) and isinstance(argument.value, str):
                    paths[argument] = absolute(file.parent / argument.value)
    return {argument: path for argument, path in paths.items() if path.exists()}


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


def _rules_renamed(documents: list[Document], folder: Path, names: dict[Path, str]) -> str:
    def renamed(value: object) -> object:
        if isinstance(value, list):
            return [renamed(item) for item in value]
        return names.get(absolute(folder / value), value) if isinstance(value, str) else value

    values = [
        {key: renamed(value) if key in ("crd", "include") else value for key, value in document.value.items()}
        for document in documents
    ]
    return edited(documents, values)


def _python_renamed(text: str, arguments: dict[ast.Constant, Path], names: dict[Path, str]) -> bytes:
    lines = text.encode().split(b"\n")  # A node's columns count bytes.
    for node in sorted(arguments, key=lambda node: (node.lineno, node.col_offset), reverse=True):
        assert node.end_lineno
        if (name := names[arguments[node]]) != node.value:
            before = lines[node.lineno - 1][: node.col_offset]
            after = lines[node.end_lineno - 1][node.end_col_offset :]
            lines[node.lineno - 1 : node.end_lineno] = [before + json.dumps(name).encode() + after]
    return b"\n".join(lines)
