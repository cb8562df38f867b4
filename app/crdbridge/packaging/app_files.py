"""The files that an APP needs in a pod: those that it reads as it loads, and those that its Python names."""

import ast
import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from crdbridge.packaging.inventory import absolute, take_inventory
from crdbridge_converters.errors import InputError


@dataclass(frozen=True)
class AppFiles:
    target: Path
    """The APP's file or folder."""
    attribute: str
    crds: dict[str, str]
    """By name, a digest of the CRD."""
    files: set[Path]
    rules_files: set[Path]
    libraries: set[str]
    """Top-level modules that are neither the user's files nor in the standard library."""

    @property
    def folder(self) -> Path:
        return self.target if self.target.is_dir() else self.target.parent

    @property
    def modules(self) -> set[Path]:
        return {file for file in self.files if file.suffix == ".py"}

    @property
    def root(self) -> Path:
        """The deepest folder that holds every file, and every package under its own name."""
        folders = [self.folder, *(file.parent for file in self.files), *map(import_root, self.modules)]
        return Path(os.path.commonpath(folders))

    def shown(self, file: Path) -> str:
        return file.relative_to(self.root).as_posix()

    def spec_at(self, path: str) -> str:
        """The APP, once its file or folder is at `path`."""
        return f"{path}:{self.attribute}" if self.attribute else path


def find_app_files(app: str, included: list[Path]) -> AppFiles:
    for path in included:
        if not path.is_file():
            raise InputError(f"--include {path}: no such file")
    inventory = take_inventory(app)
    files, libraries = _named_by({*map(Path, inventory.files), *map(absolute, included)})
    rules_files = set(map(Path, inventory.rules_files))
    found = AppFiles(
        Path(inventory.target), inventory.attribute, inventory.crds, files, rules_files, libraries
    )
    if found.modules:
        # A library may read .env or a kubeconfig as it is imported.
        for file in sorted(found.files - set(map(absolute, included))):
            if any(part.startswith(".") for part in file.relative_to(found.root).parts):
                raise InputError(
                    f"{app} reads {file}, which is hidden and may hold secrets. "
                    "If it belongs in the chart or the image, name it with --include"
                )
    return found


def _named_by(given: set[Path]) -> tuple[set[Path], set[str]]:
    """These files, the user's modules that they import at any depth, and the files that those name.

    A function may import or read only when it is called, so this reads the text. It gives the libraries too.
    """
    files, libraries = set(given), set()
    unread = sorted(file for file in files if file.suffix == ".py")
    roots = sorted({import_root(file) for file in unread})
    while unread:
        source = unread.pop()
        tree = parse_python(source)
        found = set(_files_in_strings(tree, source.parent))
        for level, name in _imports(tree):
            top = name.partition(".")[0]
            if not level and top in sys.stdlib_module_names:
                continue
            folders = source.parents[level - 1 : level] if level else roots
            modules = {file for folder in folders for file in _module_files(folder, name)}
            found |= modules
            if not level and not any(_has_module(folder, top) for folder in folders):
                libraries.add(top)
        unread += sorted(file for file in found - files if file.suffix == ".py")
        files |= found
    return files, libraries


def parse_python(source: Path) -> ast.Module:
    try:
        return ast.parse(source.read_bytes())
    except SyntaxError as error:
        raise InputError(f"{source}:{error.lineno or 1}: SyntaxError: {error.msg}") from None


def import_root(file: Path) -> Path:
    """The folder above the outermost package that the file is in."""
    return next((folder for folder in file.parents if not (folder / "__init__.py").is_file()), file.parent)


def _imports(tree: ast.Module) -> Iterator[tuple[int, str]]:
    """Each name that may be a module, with the number of dots before it."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from ((0, alias.name) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            prefix = f"{node.module}." if node.module else ""
            yield from ((node.level, prefix + alias.name) for alias in node.names)


def _has_module(folder: Path, name: str) -> bool:
    return (folder / f"{name}.py").is_file() or (folder / name).is_dir()


def _module_files(folder: Path, name: str) -> Iterator[Path]:
    for part in name.split("."):
        yield from filter(Path.is_file, [folder / f"{part}.py", folder / part / "__init__.py"])
        folder /= part


def _files_in_strings(tree: ast.Module, folder: Path) -> Iterator[Path]:
    """Only inside the folder, and never a hidden file, since a string may be a file's name by chance."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            path = Path(node.value)
            is_inside = not path.is_absolute() and not any(part.startswith(".") for part in path.parts)
            if is_inside and path.suffix != ".py" and os.path.isfile(folder / path):
                yield absolute(folder / path)
