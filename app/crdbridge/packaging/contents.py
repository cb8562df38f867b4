"""What `package` writes for an APP, and whether the APP goes in the chart or in the image."""

import tempfile
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from crdbridge.packaging.app_files import AppFiles
from crdbridge.packaging.chart import chart_with
from crdbridge.packaging.config_map import MOUNT, DoesNotFit, as_config_map
from crdbridge.packaging.image import APP_FOLDER, build_context, missing_from_image, requirements_of
from crdbridge.packaging.inventory import take_inventory
from crdbridge.packaging.own_source import own_files
from crdbridge_converters.errors import InputError


@dataclass(frozen=True)
class Package:
    files: dict[str, bytes]
    app_files: list[str]
    """As a pod has them."""
    why_in_image: str | None
    requirements: Path | None
    missing_modules: list[str]


def package(app: AppFiles) -> Package:
    in_chart: dict[str, str] = {}
    in_image: dict[str, bytes] = {}
    why_in_image = None
    try:
        config_map = as_config_map(app)
        if fault := _fault_in_copy(app, config_map.files, config_map.entry):
            raise DoesNotFit(f"it does not load from a ConfigMap: {fault}")
        in_chart, path = config_map.as_values(), PurePosixPath(MOUNT, config_map.entry)
    except DoesNotFit as reason:
        why_in_image = str(reason)
        in_image = {app.shown(file): file.read_bytes() for file in app.files}
        path = PurePosixPath(APP_FOLDER, app.shown(app.target))
        if fault := _fault_in_copy(app, in_image, app.shown(app.target)):
            raise InputError(
                f"a copy of {app.target} does not load, so a pod could not: {fault}. "
                "Name each file relative to the one that uses it, as in Path(__file__).parent / NAME"
            ) from None

    own = own_files()
    values = {"apps": [app.spec_at(str(path))], "crds.names": sorted(app.crds), "files": in_chart}
    requirements = requirements_of(app)
    files = {f"chart/{name}": content for name, content in chart_with(values, own).items()}
    files |= build_context(own, requirements, in_image)
    missing = missing_from_image(app.libraries) if app.modules and not requirements else []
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
    if outside := sorted(file for file in copy.files if not Path(file).is_relative_to(folder)):
        return f"it still reads {outside[0]}"
    return None if copy.crds == app.crds else "its CRDs come out differently"
