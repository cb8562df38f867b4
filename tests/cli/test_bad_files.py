"""Every command that reads files, given what people really save."""

import shutil
from pathlib import Path

import pytest
import yaml

from tests.support.serving import EXAMPLE

BACKUP = EXAMPLE.with_name("backup")
OFFLINE = [
    ("crd.yaml", "init crd.yaml --out new"),
    ("crd.yaml", "check crd.yaml --old good.yaml"),
    ("crd.yaml", "check good.yaml --old crd.yaml"),
    ("backup.yaml", "check good.yaml --old good.yaml --objects backup.yaml --app rules.yaml"),
    ("crd.yaml", "modernize crd.yaml"),
    ("backup.yaml", "modernize good.yaml --objects backup.yaml"),
    ("crd.yaml", "bundle crd.yaml --out new"),
    *((name, "convert rules.yaml backup.yaml --to v1") for name in ("crd.yaml", "rules.yaml", "backup.yaml")),
]
OTHERS = [
    ("crd.yaml", "apply crd.yaml"),
    ("crd.yaml", "check crd.yaml"),
    ("backup.yaml", "verify rules.yaml --objects backup.yaml"),
    ("rules.yaml", "verify rules.yaml"),
    ("rules.yaml", "dev rules.yaml"),
    ("rules.yaml", "wait rules.yaml"),
    ("rules.yaml", "serve rules.yaml --url https://127.0.0.1:1/convert"),
    ("rules.yaml", "migrate backups.example.com --app rules.yaml"),
    ("rules.yaml", "retire backups.example.com v1alpha1 --app rules.yaml"),
]
BOMB = (
    "a0: &a0 ["
    + "x, " * 9
    + "x]\n"
    + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}*a{n}]\n" for n in range(9))
)
BAD = {
    "a Helm template": (
        lambda text: "# A chart's.\n{{- if .Values.on }}\n" + text + "{{- end }}\n",
        ":2: ",
        "template",
    ),
    "a duplicate key": (lambda text: "extra: 1\nextra: 2\n" + text, ":2: ", "extra"),
    "an alias bomb": (lambda text: BOMB + text, ":", "alias"),
    "aliases of nothing": (lambda text: BOMB.replace("x", "{}").partition("a5:")[0] + text, ":", "alias"),
    "a tab": (lambda text: "extra:\n\tmore: 1\n" + text, ":2: ", "tab"),
    "a list": (lambda text: "- a\n- b\n", ":1: ", "list"),
}


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    for file in BACKUP.glob("*.yaml"):
        shutil.copy(file, tmp_path)
    shutil.copy(BACKUP / "crd.yaml", tmp_path / "good.yaml")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("crdbridge.logs.configure", lambda **_: None)


@pytest.mark.parametrize(("name", "command"), OFFLINE + OTHERS)
def test_bad_file_is_named_with_its_line_and_cause(run, name, command):
    good = Path(name).read_text()
    for fault, (spoil, line, cause) in BAD.items():
        Path(name).write_text(spoil(good))
        status, _, errors = run(*command.split())
        assert status == 2 and name + line in errors and cause in errors, (fault, errors)
    assert not Path("new").exists()


@pytest.mark.parametrize(("name", "command"), [each for each in OFFLINE + OTHERS if each[0] != "backup.yaml"])
def test_wrong_kind_is_named(run, name, command):
    Path(name).write_text("# Not it.\napiVersion: apps/v1\nkind: Deployment\nmetadata: {name: a}\n")
    status, _, errors = run(*command.split())
    assert status == 2 and f"{name}:2: " in errors and "Deployment" in errors


@pytest.mark.parametrize(("name", "command"), OFFLINE)
def test_ordinary_file_gives_the_clean_files_result(run, name, command):
    def result():
        shutil.rmtree("new", ignore_errors=True)
        status, output, _ = run(*command.split())
        written = [each.read_text() for each in sorted(Path().glob("new/**/*.yaml"))]
        texts = [output] if command.startswith(("convert", "modernize")) else written
        return status, output if not texts else [list(yaml.safe_load_all(text)) for text in texts]

    text, clean = Path(name).read_text(), result()
    assert clean[0] == 0
    for data in (
        text.replace("\n", "\r\n").encode("utf-8-sig"),
        text.replace("\n", "\r\n").encode("utf-16"),
        f"---\n{text.rstrip()}".encode(),
        yaml.safe_dump(yaml.safe_load(text), sort_keys=True).encode(),
    ):
        Path(name).write_bytes(data)
        assert result() == clean, data[:40]
