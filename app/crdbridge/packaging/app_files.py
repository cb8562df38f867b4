"""The files that an APP needs in a pod: those that it reads as it loads, and those that its Python names."""

import ast
import os
import pickle
import site
import subprocess
import sys
import tempfile
import traceback
from collections.abc import Iterator
from dataclasses import dataclass, replace
from importlib.util import source_from_cache
from pathlib import Path
from typing import Any

import crdbridge
import crdbridge_certs
import crdbridge_converters
from crdbridge.documents.reading import read_documents
from crdbridge.loader import importing, rules_file
from crdbridge.loader.apps import load_app, locate_app
from crdbridge.loader.resource import files_included_by, registry_of
from crdbridge_converters.errors import CrdbridgeError, InputError
from crdbridge_converters.values import Object

_CACHED = f".{sys.implementation.cache_tag}.pyc"
_SYSTEM = ("/dev", "/etc", "/proc", "/sys", "/usr/share")


@dataclass(frozen=True)
class AppFiles:
    """Paths are absolute, with links kept as the APP names them."""

    target: Path
    """The APP's file or folder."""
    attribute: str
    crds: dict[str, Object]
    """By name."""
    files: set[Path]
    """All that it needs, which a folder's other manifests are not."""
    rules_files: set[Path]
    """With those that they include."""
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
    loaded = take_inventory(app)
    files, libraries = _named_by({*loaded.files, *map(absolute, included)})
    found = replace(loaded, files=files, libraries=libraries)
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


def take_inventory(app: str, working_folder: Path | None = None) -> AppFiles:
    """What the APP reads as it loads. That takes a new process, since Python imports a file only once."""
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "report")
        command = [
            sys.executable,
            "-B",
            "-P",
            "-c",
            f"from {__name__} import _report; _report()",
            app,
            str(report),
        ]
        done = subprocess.run(command, cwd=working_folder, stdin=subprocess.DEVNULL, capture_output=True)
        if done.returncode or not report.exists():
            raise InputError(f"{app}: loading it ended Python with status {done.returncode}")
        found: AppFiles | str = pickle.loads(report.read_bytes())
    if isinstance(found, str):
        raise InputError(found)
    return found


def absolute(path: str | Path) -> Path:
    """With no `..`. Links are followed only where one comes before a `..`."""
    short = os.path.abspath(path)
    return Path(short if os.path.realpath(short) == os.path.realpath(path) else os.path.realpath(path))


class _Reads:
    """An audit hook. A CRD or a module may be anywhere, so this records what a load really reads."""

    def __init__(self) -> None:
        self.asked_for: set[str] = set()
        """By the user's Python, or by a rules file."""
        self.scanned: set[str] = set()
        """By the loader, in search of rules."""

    def __call__(self, event: str, args: tuple[Any, ...]) -> None:
        if event != "open" or not isinstance(args[0], str) or args[2] & (os.O_WRONLY | os.O_RDWR):
            return
        path = source_from_cache(args[0]) if args[0].endswith(_CACHED) else args[0]
        callers = {frame.f_globals.get("__name__") for frame, _ in traceback.walk_stack(sys._getframe())}
        is_asked_for = callers & {importing.__name__, rules_file.__name__}
        (self.asked_for if is_asked_for else self.scanned).add(os.path.join(os.getcwd(), path))


def _load(app: str) -> AppFiles:
    reads = _Reads()
    sys.addaudithook(reads)
    with importing.separate_imports():
        resources = load_app(app)
        place, attribute = locate_app(app)
    target = absolute(place)
    if _is_installed(target):
        raise InputError(f"{app} is an installed package: give the path of its source")
    needed = _users_files(reads.asked_for, target)
    rules = {file for file in _users_files(reads.scanned, target) if _holds_rules(file)}
    rules.update(absolute(file) for resource in resources for file in files_included_by(resource))
    crds = [registry_of(resource).crd for resource in resources]
    return AppFiles(target, attribute, {crd.name: crd.raw for crd in crds}, needed | rules, rules, set())


def _users_files(opened: set[str], target: Path) -> set[Path]:
    home = target if target.is_dir() else target.parent
    files = {absolute(name) for name in list(opened) if os.path.isfile(name)}
    return {
        file
        for file in files
        if not _is_installed(file)
        and (file.is_relative_to(home) or not any(map(file.is_relative_to, _SYSTEM)))
    }


def _is_installed(path: Path) -> bool:
    folders = [
        os.path.dirname(os.__file__),
        *site.getsitepackages(),
        site.getusersitepackages(),
        *crdbridge.__path__,
        *crdbridge_certs.__path__,
        *crdbridge_converters.__path__,
    ]
    return any(path.resolve().is_relative_to(os.path.realpath(folder)) for folder in folders)


def _holds_rules(file: Path) -> bool:
    try:
        return bool(rules_file.rules_among(read_documents(file)))
    except InputError:
        return False  # The APP has loaded, so this is a folder's other YAML, such as a template.


def _report() -> None:
    """The new process's whole work."""
    _, app, report = sys.argv
    try:
        found: AppFiles | str = _load(app)
    except CrdbridgeError as error:
        found = str(error)
    Path(report).write_bytes(pickle.dumps(found))
