"""The converters in tests/conversions, each loaded beside its CRD from the corpus."""

import json
import shutil
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from crdbridge.documents.reading import read_objects
from crdbridge.loader.apps import load_app
from crdbridge.loader.resource import registry_of
from tests.support.corpus import CORPUS

CASES = CORPUS / "conversions"
CONVERTERS = {
    path.stem: path
    for path in sorted((Path(__file__).parents[1] / "conversions").glob("*-*.*"))
    if path.suffix in (".py", ".yaml")
}


def read(path):
    return read_objects([path])[0].value


@cache
def _crd_text(case):
    """As JSON, which loads faster."""
    return json.dumps(read(CASES / case / "crd.yaml"))


def project(case, folder):
    """Write the case's converter and CRD into a folder, and give the converter's path."""
    (folder / "crd.yaml").write_text(_crd_text(case))
    return Path(shutil.copy(CONVERTERS[case], folder))


@cache
def resource_of(case, carry=True):
    with TemporaryDirectory() as folder:
        (resource,) = load_app(str(project(case, Path(folder))))
    registry_of(resource).carry = carry
    return resource
