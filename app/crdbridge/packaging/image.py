"""The Dockerfile and its build context: crdbridge's own, with what an APP adds."""

import re
from importlib.metadata import packages_distributions, requires
from pathlib import Path

from crdbridge.documents.reading import read_text
from crdbridge.packaging.app_files import AppFiles
from crdbridge.packaging.own_source import as_archive
from crdbridge.packaging.python_sources import import_root
from crdbridge_converters.errors import InputError

APP_FOLDER = "/app"
_COPY_SOURCE = "COPY . /src\n"
_REMOVE_PIP = "RUN pip uninstall --yes pip\n"
_INSTALL_REQUIREMENTS = """\
COPY image/requirements.txt /tmp/requirements.txt
# The converters' packages may not replace those that crdbridge was tested with.
RUN pip list --format freeze --exclude pip > /tmp/installed.txt \\
 && pip install --constraint /tmp/installed.txt --requirement /tmp/requirements.txt
"""
_NAMES_A_FILE = re.compile(r"\s*(-[rce]|--(requirement|constraint|editable)|[./~]|([^#]*@\s*)?file:)")


def build_context(
    own: dict[str, bytes], requirements: Path | None, app: dict[str, bytes]
) -> dict[str, bytes]:
    files = {".dockerignore": b"*\n!image\n", "image/crdbridge.tar.gz": as_archive(own)}
    dockerfile = own["Dockerfile"].decode().replace("\r\n", "\n")
    dockerfile = dockerfile.replace(_COPY_SOURCE, "ADD image/crdbridge.tar.gz /src/\n")
    if requirements:
        files["image/requirements.txt"] = _checked(requirements).encode()
        dockerfile = dockerfile.replace(_REMOVE_PIP, _INSTALL_REQUIREMENTS + _REMOVE_PIP)
    if app:
        files |= {f"image/app/{name}": content for name, content in app.items()}
        dockerfile += f"COPY --chown=65532:65532 image/app {APP_FOLDER}\n"
    return files | {"Dockerfile": dockerfile.encode()}


def requirements_of(app: AppFiles) -> Path | None:
    """The requirements.txt beside a Python APP, or beside the package that it is in."""
    folders = [app.folder, import_root(app.folder / "__init__.py")] if app.modules else []
    return next(filter(Path.is_file, (folder / "requirements.txt" for folder in folders)), None)


def missing_from_image(modules: set[str]) -> list[str]:
    """Those that neither crdbridge nor a package that it asks for provides."""
    wanted = [line for line in requires("crdbridge") or () if "extra ==" not in line]
    installed = {_project(line) for line in wanted}
    providers = packages_distributions()
    return sorted(
        module
        for module in modules
        if not module.startswith("crdbridge")
        and installed.isdisjoint(map(_project, providers.get(module, ())))
    )


def _project(requirement: str) -> str:
    return re.split(r"[^-.\w]", requirement)[0].lower().replace("_", "-")


def _checked(requirements: Path) -> str:
    text = read_text(requirements).plain().content
    for number, line in enumerate(text.split("\n"), start=1):
        if _NAMES_A_FILE.match(line):
            raise InputError(
                f"{requirements}:{number}: this names another file or folder, which the image's build "
                "will not have: list the packages themselves"
            )
    return text
