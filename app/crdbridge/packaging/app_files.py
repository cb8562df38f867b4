"""The files that an APP needs in a pod."""

import os
from dataclasses import dataclass
from pathlib import Path

from crdbridge.packaging.inventory import absolute, take_inventory
from crdbridge.packaging.python_sources import import_root, named_by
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
    named = named_by({*map(Path, inventory.files), *map(absolute, included)})
    rules_files = set(map(Path, inventory.rules_files))
    found = AppFiles(
        Path(inventory.target), inventory.attribute, inventory.crds, named.files, rules_files, named.libraries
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
