"""What the user's Python names in its text. A function may import or read only when it is called."""

import ast
import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from crdbridge.packaging.inventory import absolute
from crdbridge_converters.errors import InputError


@dataclass
class Named:
    files: set[Path] = field(default_factory=set)
    libraries: set[str] = field(default_factory=set)
    """Top-level modules that are neither the user's files nor in the standard library."""


def named_by(files: set[Path]) -> Named:
    """These files, the user's modules that they import at any depth, and the files that those name."""
    named = Named(set(files))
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
                named.libraries.add(top)
        unread += sorted(file for file in found - named.files if file.suffix == ".py")
        named.files |= found
    return named


def parse_python(source: Path) -> ast.Module:
    try:
        return ast.parse(source.read_bytes())
    except SyntaxError as error:
        raise InputError(f"{source}:{error.lineno or 1}: SyntaxError: {error.msg}") from None


def import_root(file: Path) -> Path:
    """The folder above the outermost package that the file is in."""
    return next((folder for folder in file.parents if not (folder / "__init__.py").is_file()), file.parent)


def crd_arguments(tree: ast.Module) -> Iterator[ast.Constant]:
    """Each plain string that is given to `from_crd` as its path."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Call) and getattr(node.func, "attr", None) == "from_crd":
            for argument in [*node.args, *(keyword.value for keyword in node.keywords)]:
                if isinstance(argument, ast.Constant) and isinstance(argument.value, str):
                    yield argument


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
