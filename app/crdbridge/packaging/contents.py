"""What `package` writes for an APP: a chart, manifests, and a Dockerfile with its build context."""

import gzip
import io
import re
import tarfile
import tempfile
from dataclasses import dataclass
from importlib.metadata import packages_distributions, requires, version
from pathlib import Path, PurePosixPath

import crdbridge
import crdbridge_certs
import crdbridge_converters
from crdbridge.documents.editing import edited
from crdbridge.documents.reading import Text, documents_in, read_text
from crdbridge.lifecycle.crd_bodies import merged
from crdbridge.lifecycle.ownership import is_observed
from crdbridge.packaging.app_files import AppFiles, import_root, take_inventory
from crdbridge.packaging.config_map import MOUNT, ConfigMap, DoesNotFit, as_config_map
from crdbridge.packaging.manifests import Manifests
from crdbridge_converters.crd import Crd
from crdbridge_converters.errors import InputError
from crdbridge_converters.values import Object, show

_CHART = "charts/crdbridge"
# pyproject.toml has a wheel hold these in `_IN_WHEEL`.
_BESIDE_THE_CODE = (_CHART, "Dockerfile", "LICENSE", "README.md", "pyproject.toml", "requirements.txt")
_IN_WHEEL = Path(__file__).parent / "repository"
_PACKAGES = {"app": crdbridge, "certs": crdbridge_certs, "converters": crdbridge_converters}

_NO_RELEASE = "0.0.0"
_IMAGE = re.compile(r"(\w[-.\w:/@]*?)(?::(\w[-.\w]*))?", re.ASCII)
_APP_FOLDER = "/app"
_COPY_SOURCE = "COPY . /src\n"
_REMOVE_PIP = "RUN pip uninstall --yes pip\n"
_INSTALL_REQUIREMENTS = """\
COPY image/requirements.txt /tmp/requirements.txt
# The converters' packages may not replace those that crdbridge was tested with.
RUN pip list --format freeze --exclude pip > /tmp/installed.txt \\
 && pip install --constraint /tmp/installed.txt --requirement /tmp/requirements.txt
"""
_NAMES_A_FILE = re.compile(r"\s*(-[rce]|--(requirement|constraint|editable)|[./~]|([^#]*@\s*)?file:)")


@dataclass(frozen=True)
class Package:
    files: dict[str, bytes]
    app_files: list[str]
    """As a pod has them."""
    why_in_image: str | None
    requirements: Path | None
    missing_modules: list[str]


def package(
    app: AppFiles, image: str | None = None, release: str | None = None, olm: bool = False
) -> Package:
    crds = [Crd(raw) for raw in app.crds.values()]
    mode = "observe" if is_observed("apply", crds) else "apply"
    if olm and (mode == "observe" or not image):
        raise InputError("--olm needs --image, and takes CRDs and no XRD")
    fitting: ConfigMap | None = None
    in_image: dict[str, bytes] = {}
    why_in_image = None
    try:
        config_map = as_config_map(app)
        if fault := _fault_in_copy(app, config_map.files, config_map.entry):
            raise DoesNotFit(f"it does not load from a ConfigMap: {fault}")
        fitting, path = config_map, PurePosixPath(MOUNT, config_map.entry)
    except DoesNotFit as reason:
        why_in_image = str(reason)
        in_image = {app.shown(file): file.read_bytes() for file in app.files}
        path = PurePosixPath(_APP_FOLDER, app.shown(app.target))
        if fault := _fault_in_copy(app, in_image, app.shown(app.target)):
            raise InputError(
                f"a copy of {app.target} does not load, so a pod could not: {fault}. "
                "Name each file relative to the one that uses it, as in Path(__file__).parent / NAME"
            ) from None

    own = _own_files()
    requirements = _requirements_of(app)
    spec, in_chart = app.spec_at(str(path)), fitting.as_values() if fitting else {}
    repository, tag = _repository_and_tag(image) if image else ("", "")
    values = {"apps": [spec], "crds": {"names": sorted(app.crds), "mode": mode}, "files": in_chart}
    files = _chart(
        own, values | {"image": {"repository": repository, "tag": tag}, "release": release or _NO_RELEASE}
    )
    image = f"{repository or 'crdbridge'}:{tag or version('crdbridge')}"
    manifests = Manifests(crds, spec, fitting, image, release or _NO_RELEASE)
    files |= manifests.kustomize(mode) | (manifests.olm() if olm else {})
    files |= _build_context(own, requirements, in_image)
    missing = _missing_from_image(app.libraries) if app.modules and not requirements else []
    return Package(files, sorted(in_chart or in_image), why_in_image, requirements, missing)


def _fault_in_copy(app: AppFiles, files: dict[str, bytes], entry: str) -> str | None:
    """Load the files as a pod will: in another folder, with nothing around them."""
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary, "app")
        for name, content in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)
        try:
            copy = take_inventory(app.spec_at(str(folder / entry)), working_folder=Path(temporary))
        except InputError as error:
            return str(error).replace(f"{folder}/", "")
    if outside := sorted(file for file in copy.files if not file.is_relative_to(folder)):
        return f"it still reads {outside[0]}"
    return None if copy.crds == app.crds else "its CRDs come out differently"


def _repository_and_tag(image: str) -> tuple[str, str]:
    """They are joined by a colon, so a digest's own counts as that."""
    if not (parts := _IMAGE.fullmatch(image)):
        raise InputError(f"--image looks like registry.example.com/name:1.0.0, not {show(image)}")
    return parts[1], parts[2] or ""


def _chart(own: dict[str, bytes], values: Object) -> dict[str, bytes]:
    """A copy of the chart whose default values are the APP's. The other values and the comments stay."""
    chart = {f"chart{name.removeprefix(_CHART)}": own[name] for name in own if name.startswith(f"{_CHART}/")}
    documents = documents_in(Text("values.yaml", chart["chart/values.yaml"].decode()))
    return chart | {"chart/values.yaml": edited(documents, [merged(documents[0].value, values)]).encode()}


def _build_context(
    own: dict[str, bytes], requirements: Path | None, app: dict[str, bytes]
) -> dict[str, bytes]:
    files = {".dockerignore": b"*\n!image\n", "image/crdbridge.tar.gz": _as_archive(own)}
    dockerfile = own["Dockerfile"].decode().replace("\r\n", "\n")
    dockerfile = dockerfile.replace(_COPY_SOURCE, "ADD image/crdbridge.tar.gz /src/\n")
    if requirements:
        files["image/requirements.txt"] = _checked(requirements).encode()
        dockerfile = dockerfile.replace(_REMOVE_PIP, _INSTALL_REQUIREMENTS + _REMOVE_PIP)
    if app:
        files |= {f"image/app/{name}": content for name, content in app.items()}
        dockerfile += f"COPY --chown=65532:65532 image/app {_APP_FOLDER}\n"
    return files | {"Dockerfile": dockerfile.encode()}


def _requirements_of(app: AppFiles) -> Path | None:
    """The requirements.txt beside a Python APP, or beside the package that it is in."""
    folders = [app.folder, import_root(app.folder / "__init__.py")] if app.modules else []
    return next(filter(Path.is_file, (folder / "requirements.txt" for folder in folders)), None)


def _missing_from_image(modules: set[str]) -> list[str]:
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


def _own_files() -> dict[str, bytes]:
    """The running crdbridge's chart, Dockerfile and code, by their paths in its repository."""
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


def _as_archive(files: dict[str, bytes]) -> bytes:
    """A .tar.gz with no time or owner, so that the same files keep an image's cached layers."""
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        for name, content in sorted(files.items()):
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            tar.addfile(entry, io.BytesIO(content))
    return gzip.compress(archive.getvalue(), mtime=0)
