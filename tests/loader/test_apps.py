import os
import sys

import pytest

from crdbridge.loader.apps import app_paths, load_app
from crdbridge_converters.errors import InputError
from tests.support.widgets import PYTHON, write_app


@pytest.fixture(autouse=True)
def forget_imports(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    yield
    for name, module in list(sys.modules.items()):
        if str(vars(module).get("__file__")).startswith(str(tmp_path)):
            del sys.modules[name]


def test_a_folder_skips_what_is_not_a_converter(tmp_path):
    write_app(tmp_path, PYTHON, "widgets.py")
    (tmp_path / "also.py").write_text("from widgets import widget\n")
    (tmp_path / "test_widgets.py").write_text("raise SystemExit\n")
    (tmp_path / "values.yaml").write_text("crd: {install: true}\n")
    (tmp_path / "template.yaml").write_text("a: {{ .b }}\n")
    assert len(load_app(str(tmp_path))) == 1


@pytest.mark.parametrize("make", [os.mkfifo, lambda path: path.symlink_to("gone")])
@pytest.mark.parametrize("name", ["more.yaml", "more.py"])
def test_a_folders_converters_that_cannot_be_read_are_named(tmp_path, make, name):
    write_app(tmp_path)
    make(tmp_path / name)
    with pytest.raises(InputError, match=f"{name}: cannot be read"):
        load_app(str(tmp_path))


def test_a_mounted_configmap_is_loaded_once(tmp_path):
    write_app(tmp_path / "..2026_01_01")
    (tmp_path / "..data").symlink_to("..2026_01_01")
    for name in ("crd.json", "rules.yaml"):
        (tmp_path / name).symlink_to(f"..data/{name}")
    assert len(load_app(str(tmp_path))) == 1


@pytest.mark.parametrize("name", ["operator.py", "my-app.v2.py"])
def test_any_file_name_will_do(tmp_path, name):
    assert len(load_app(write_app(tmp_path, PYTHON, name))) == 1


@pytest.mark.parametrize("spec", ["pkg.widgets", "pkg.widgets:widget", "pkg/widgets.py", "pkg"])
def test_a_package_may_use_relative_imports(tmp_path, monkeypatch, spec):
    write_app(tmp_path / "pkg", "from . import helper\n" + PYTHON, "widgets.py")
    (tmp_path / "pkg/__init__.py").touch()
    (tmp_path / "pkg/helper.py").touch()
    monkeypatch.chdir(tmp_path)
    assert len(load_app(spec)) == 1
    assert app_paths(spec) == [tmp_path / "pkg"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("import json\njson.loads('')\n", r"broken\.py:2: JSONDecodeError"),
        ("\ndef (\n", r"broken\.py:2: SyntaxError"),
        ("import not_installed\n", r"broken\.py:1: ModuleNotFoundError"),
        ("raise SystemExit(0)\n", r"broken\.py:1: SystemExit"),
        ("", "found no Resource"),
        (PYTHON.rpartition("widget.between")[0], "no route"),
    ],
)
def test_broken_python_is_an_input_error(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        load_app(write_app(tmp_path, text, "broken.py"))


@pytest.mark.parametrize("spec", ["gone.py", "gone/", "gone.module:app", "json:loads", ""])
def test_an_app_that_is_not_there_is_an_input_error(spec):
    with pytest.raises(InputError, match=r"no such file|no Resource named"):
        load_app(spec)
