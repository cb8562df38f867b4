"""Each kind of APP converts from what Helm renders and the image holds."""

import gzip
import os
import random
from pathlib import Path

import pytest

from crdbridge.packaging.app_files import AppFiles
from crdbridge.packaging.config_map import as_config_map
from tests.packaging.packaged import MOVE, OUT, PYTHON, ROOT, Pod, contents, crd, package, rules, write

pytestmark = pytest.mark.slow

FUNCTIONS = """\
from pathlib import Path
from crdbridge import Resource

widget = Resource.from_crd("crd.yaml")

@widget.converter("v1", "v2")
def up(obj):
    {statement}
    obj["spec"]["new"] = obj["spec"].pop("old") + suffix

@widget.converter("v2", "v1")
def down(obj):
    obj["spec"]["old"] = obj["spec"].pop("new")[:1]
"""


def noise(kib):
    return random.Random(0).randbytes(kib * 512).hex()


def test_folder_of_rules_brings_includes_and_crds_from_other_folders_and_no_other_manifest(helm):
    write(
        {
            "src/app/widgets.yaml": "include: [lib/all.yaml]\n" + rules("../a/crd.yaml # note", "{use: all}"),
            "src/app/lib/all.yaml": "include: [more/all.yaml]\ndefine: {all: [{use: inner}]}",
            "src/app/lib/more/all.yaml": f"define: {{inner: [{MOVE}]}}",
            "src/app/gadgets.yaml": rules("../b"),
            "src/app/secret.yaml": "apiVersion: v1\nkind: Secret\n",
            "src/a/crd.yaml": crd(),
            "src/b/crd.yaml": crd("Gadget"),
            "src/b/secret.yaml": "apiVersion: v1\nkind: Secret\n",
        }
    )
    package("src/app")
    pod = Pod(helm)
    assert set(pod.mounted) == {
        "widgets.yaml",
        "gadgets.yaml",
        "all.yaml",
        "2-all.yaml",
        "crd.yaml",
        "2-crd.yaml",
    }
    assert pod.granted_crds() == {"widgets.example.com", "gadgets.example.com"}
    assert pod.converted() == pod.converted("Gadget") == {"new": "a"}


def test_python_brings_what_its_functions_import_and_read_when_called(helm):
    helper = "from pathlib import Path\nsuffix = Path(__file__).with_name('suffix.txt').read_text()\n"
    write(
        {
            "src/converters.py": FUNCTIONS.format(statement="from helper import suffix"),
            "src/helper.py": helper,
            "src/suffix.txt": "!",
            "src/unused.py": "",
            "src/crd.yaml": crd(),
        }
    )
    package("src/converters.py:widget")
    pod = Pod(helm)
    assert set(pod.mounted) == {"converters.py", "helper.py", "suffix.txt", "crd.yaml"}
    assert pod.converted() == {"new": "a!"}


@pytest.mark.parametrize(
    "app, text",
    [
        ("src/app/a.py", PYTHON.format(crd="'../crd.yaml'")),
        pytest.param("src/app/a.yaml", rules("../crd.yaml"), marks=pytest.mark.soak),
    ],
    ids=["python", "rules"],
)
def test_large_crd_is_compressed_and_named(helm, app, text):
    large = crd(description="words " * 60_000)
    write({app: text, "src/crd.yaml": large})
    package(app)
    pod = Pod(helm)
    assert gzip.decompress(pod.mounted["crd.yaml.gz"]).decode() == large
    assert pod.granted_crds() == {"widgets.example.com"}
    assert pod.converted() == {"new": "a"}


def test_crd_is_compressed_from_the_very_size_that_the_chart_refuses(helm):
    def files_at(size):
        write({"rules.yaml": rules(), "crd.yaml": crd(description="<é>" * 100 + "x" * size)})
        target, described = Path("rules.yaml").absolute(), Path("crd.yaml").absolute()
        return as_config_map(AppFiles(target, "", {}, {target, described}, {target}, set())).as_values()

    fits, too_large = 120_000, 131_000
    while too_large - fits > 1:
        middle = (fits + too_large) // 2
        fits, too_large = (middle, too_large) if "crd.yaml" in files_at(middle) else (fits, middle)
    files = files_at(fits)
    assert "x" * fits in helm.template(files=files)
    assert "must stay under" in helm.run(
        *("template", "r", ROOT / "charts/crdbridge", "--set", "image.repository=i"),
        values={"files": files | {"crd.yaml": files["crd.yaml"] + "  "}},
        fails=True,
    )


IN_THE_IMAGE = {
    "a package": (
        {
            "src/ops/__init__.py": "",
            "src/ops/app.py": FUNCTIONS.format(statement="from .parts.text import suffix"),
            "src/ops/parts/text.py": "suffix = ''",
            "src/ops/crd.yaml": crd(),
        },
        "src/ops/app.py",
        "has no folders",
    ),
    "too large": (
        {"src/rules.yaml": rules(), "src/crd.yaml": crd(description=noise(400))},
        "src",
        "must stay under 254",
    ),
    "a computed path": (
        {"src/app/a.py": PYTHON.format(crd="'../' + 'crd.yaml'"), "src/crd.yaml": crd()},
        "src/app/a.py",
        "crd.yaml needs its own",
    ),
    "words that Helm deletes": (
        {"src/a.py": PYTHON.format(crd="'crd.yaml'") + "# <no value>", "src/crd.yaml": crd()},
        "src/a.py",
        "Helm would delete",
    ),
}


@pytest.mark.parametrize(
    "case", ["a package", *(pytest.param(case, marks=pytest.mark.soak) for case in list(IN_THE_IMAGE)[1:])]
)
def test_app_that_a_config_map_cannot_hold_goes_in_the_image(helm, case):
    files, app, reason = IN_THE_IMAGE[case]
    write(files)
    assert reason in package(app).stdout
    pod = Pod(helm)
    assert not pod.mounted and pod.granted_crds() == {"widgets.example.com"}
    assert pod.converted() == {"new": "a"}


def test_text_stays_text_through_values_and_templates(helm):
    texts = {
        "y": "{{ fail `no` }}\n---\nreplicas: 9\n...\n",
        "1e3": "  indented\n\ttab \r\n\x1b[0m\x00 é \x85 \u2028 😀 \ufeff \\n $(HOME)\n\n",
        "null": "true",
        "blank-lines": "a\n\n# b\n\n",
        "no-end": "a\nb",
        "empty": "",
    }
    described = crd(description="<no value> {{ .Values }}")
    write({f"src/{name}": text for name, text in texts.items()})
    write({"src/my $(rules).yaml": rules(), "src/crd.yaml": described})
    package("src/my $(rules).yaml", *(f"--include=src/{name}" for name in texts))
    pod = Pod(helm)
    assert {name: pod.mounted[name].decode() for name in texts} == texts
    assert gzip.decompress(pod.mounted["crd.yaml.gz"]).decode() == described
    assert pod.converted() == {"new": "a"}


@pytest.mark.soak
def test_files_saved_on_windows_give_the_same_package():
    clean = {"src/a.py": PYTHON.format(crd="'../w.yaml'"), "src/b.yaml": rules("../g.yaml")}
    clean |= {"w.yaml": crd(), "g.yaml": crd("Gadget")}
    write(clean)
    package("src")
    expected = contents(OUT)
    for name, text in clean.items():
        write({name: text.replace("\n", "\r\n").encode("utf-8-sig" if name.endswith(".py") else "utf-16")})
    package("src")
    assert contents(OUT) == expected


def test_folder_with_a_name_that_the_locale_cannot_decode_is_packaged():
    write({"zoë/rules.yaml": rules(), "zoë/crd.yaml": crd()})
    locale = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    assert "holds crd.yaml, rules.yaml" in package("zoë", env=os.environ | locale).stdout


def test_requirements_go_in_the_image_and_their_lack_is_a_warning():
    write({"a.py": "import hypothesis, yaml, json\n" + PYTHON.format(crd="'crd.yaml'"), "crd.yaml": crd()})
    assert "imports hypothesis, which the image may lack" in package("a").stderr
    write({"requirements.txt": "hypothesis>=6\r\n".encode("utf-16")})
    assert not package("a").stderr
    assert (OUT / "image/requirements.txt").read_bytes() == b"hypothesis>=6\n"
    dockerfile = (OUT / "Dockerfile").read_text()
    assert dockerfile.index("--requirement /tmp/requirements.txt") < dockerfile.index("uninstall --yes pip")


@pytest.mark.parametrize(
    "files, message",
    [
        ({"a.py": "1 / 0"}, "a.py:1: ZeroDivisionError"),
        ({"a.py": "open('.env')\n" + PYTHON.format(crd="'crd.yaml'"), ".env": ""}, "may hold secrets"),
        ({"requirements.txt": "rich\n-e ."}, "requirements.txt:2: this names another file"),
        pytest.param(
            {"a.py": PYTHON.format(crd="'{here}/' + 'crd.yaml'")}, "it still reads", marks=pytest.mark.soak
        ),
    ],
)
def test_app_that_could_not_run_in_a_pod_is_refused(files, message, tmp_path):
    write({"a.py": PYTHON.format(crd="'crd.yaml'"), "crd.yaml": crd()})
    write({name: text.replace("{here}", str(tmp_path)) for name, text in files.items()})
    assert message in package("a.py", status=2).stderr
    assert not OUT.exists()
