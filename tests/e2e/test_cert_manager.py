import json
import shutil
from pathlib import Path

from crdbridge.documents.reading import read_objects
from crdbridge_converters.durations import parse_duration
from tests.support.corpus import CORPUS, needs_corpus
from tests.support.serving import Serve, established, uninstall, unique

CASE = CORPUS / "conversions" / "cert-manager-certificate"


def read(path):
    return read_objects([path])[0].value


def content(obj):
    """Without what Go's typed structs add: a respelled duration and an empty status."""
    spec = {
        key: parse_duration(v) if key in ("duration", "renewBefore") else v for key, v in obj["spec"].items()
    }
    return obj["apiVersion"], spec, obj["metadata"].get("annotations"), obj.get("status") or None


@needs_corpus
def test_goldens_created_at_one_version_read_back_as_the_goldens_at_another(control_plane, tmp_path):
    shutil.copy(CASE / "crd.yaml", tmp_path)
    shutil.copy(Path(__file__).parents[1] / "conversions" / f"{CASE.name}.yaml", tmp_path)
    compared = 0
    with Serve.at_url(control_plane, tmp_path, "--name", unique()):
        established(control_plane, "certificates.cert-manager.io")
        for folder in (CASE / "golden").iterdir():
            source = read(folder / "v1alpha2.yaml")
            source["metadata"] |= {"name": folder.name, "namespace": "default"}
            control_plane.kubectl("create", "-f", "-", input=json.dumps(source))
            for golden in folder.iterdir():
                path = f"/apis/cert-manager.io/{golden.stem}/namespaces/default/certificates/{folder.name}"
                assert content(json.loads(control_plane.kubectl("get", "--raw", path))) == content(
                    read(golden)
                )
                compared += golden.stem != "v1alpha2"
    uninstall(control_plane, "certificates.cert-manager.io")
    assert compared >= 13
