"""Running the user's Python, and reporting where it failed."""

import importlib
import importlib.util
import sys
import sysconfig
import traceback
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType

import crdbridge
import crdbridge_converters
from crdbridge_converters.errors import CrdbridgeError, InputError

_NOT_THE_USERS = ("<", sysconfig.get_path("stdlib"), *crdbridge.__path__, *crdbridge_converters.__path__)


def import_file(path: Path) -> ModuleType:
    """Import it under the name that its siblings import it by, so that it runs once."""
    # Not resolved: a ConfigMap's files link into a folder that the kubelet deletes on each update.
    path = path.absolute()
    root, name = path.parent, path.stem
    with _failures_as_input_errors(str(path)):
        _add_to_import_path(root)
        while (root / "__init__.py").is_file() and root.name.isidentifier():
            root, name = root.parent, f"{root.name}.{name}".removesuffix(".__init__")
        if root != path.parent:
            _add_to_import_path(root)
        if _imports_as(name, path):
            return importlib.import_module(name)
        # The name is taken, as for `operator.py`, or is no module name at all.
        name = f"_crdbridge_app_{uuid.uuid4().hex}"
        spec = importlib.util.spec_from_file_location(name, path)
        assert spec and spec.loader
        module = sys.modules[name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        return module


def import_named(name: str) -> ModuleType:
    with _failures_as_input_errors(name):
        _add_to_import_path(Path.cwd())
        try:
            return importlib.import_module(name)
        except ModuleNotFoundError as error:
            if f"{name}.".startswith(f"{error.name}."):
                raise InputError(f"{name}: no such file, folder or module") from None
            raise


@contextmanager
def separate_imports() -> Iterator[None]:
    """An APP that is loaded in here imports its own modules, and leaves none for the next APP to find.

    Use its converters in here too, since a function may import when it is called.
    """
    path_before, imported_before = list(sys.path), set(sys.modules)
    finder = _OwnModulesFirst()
    sys.meta_path.insert(0, finder)
    try:
        yield
    finally:
        sys.meta_path.remove(finder)
        folders = [*finder.folders, *(entry for entry in sys.path if entry not in path_before)]
        imported = sys.modules.keys() - imported_before
        own = {name for name in imported if "." not in name and _lies_in(sys.modules[name], folders)}
        for name in imported:
            if name.partition(".")[0] in own:
                del sys.modules[name]
        sys.path[:] = path_before


class _OwnModulesFirst:
    """Another release of the APP may be installed, in the working folder, or on PYTHONPATH."""

    def __init__(self) -> None:
        self.folders: list[str] = []

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if path is not None or name in sys.stdlib_module_names:
            return None
        spec = PathFinder.find_spec(name, self.folders)
        if spec and spec.origin is None:
            # A folder with no __init__.py gives way to a real package, as it does in Python's own search.
            if (package := PathFinder.find_spec(name)) and package.origin:
                return None
            spec.submodule_search_locations = list(spec.submodule_search_locations or ())
        return spec


def _lies_in(module: ModuleType, folders: list[str]) -> bool:
    """Directly, since a project's folder may hold its virtual environment too."""
    spec = getattr(module, "__spec__", None)
    if spec is None:
        return False
    places = spec.submodule_search_locations or [spec.origin or ""]
    parents = {Path(place).parent.resolve() for place in places if Path(place).is_absolute()}
    return any(Path(folder).resolve() in parents for folder in folders)


def _add_to_import_path(folder: Path) -> None:
    for finder in sys.meta_path:
        if isinstance(finder, _OwnModulesFirst):
            finder.folders.append(str(folder))
    # Last, so that a user's `secrets.py` or `kubernetes.py` cannot replace what crdbridge imports later.
    if str(folder) not in sys.path:
        sys.path.append(str(folder))
    importlib.invalidate_caches()


def _imports_as(name: str, path: Path) -> bool:
    try:
        spec = importlib.util.find_spec(name)
    except (ModuleNotFoundError, ValueError):
        return False
    return bool(spec and spec.origin and Path(spec.origin).resolve() == path.resolve())


@contextmanager
def _failures_as_input_errors(app: str) -> Iterator[None]:
    try:
        with redirect_stdout(sys.stderr):
            yield
    except CrdbridgeError:
        raise
    except SyntaxError as error:
        where = f"{error.filename or app}:{error.lineno or 1}"
        raise InputError(f"{where}: {type(error).__name__}: {error.msg}") from None
    except (Exception, SystemExit) as error:
        lines = [
            f"{frame.filename}:{frame.lineno}"
            for frame in traceback.extract_tb(error.__traceback__)
            if not frame.filename.startswith(_NOT_THE_USERS) and "site-packages" not in frame.filename
        ]
        raise InputError(f"{lines[-1] if lines else app}: {type(error).__name__}: {error}") from None
