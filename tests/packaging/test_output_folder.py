import json
from pathlib import Path

import pytest

from crdbridge.packaging.output_folder import RECORD, write_folder
from crdbridge_converters.errors import InputError
from tests.packaging.packaged import OUT, contents, write

FIRST = {"Dockerfile": b"one\n", "chart/values.yaml": b"one\n", "image/app/a.py": b"one\n"}
SECOND = {"Dockerfile": b"one\n", "chart/values.yaml": b"two\n"}


def refusal():
    before = contents(Path())
    with pytest.raises(InputError) as raised:
        write_folder(SECOND, OUT)
    assert contents(Path()) == before
    return str(raised.value)


def test_second_run_replaces_and_removes_its_own_files_and_keeps_the_users():
    write_folder(FIRST, OUT)
    write({OUT / "chart/templates/mine.yaml": "mine", OUT / "chart/values.yaml": "one\r\n"})
    write_folder(SECOND, OUT)
    now = contents(OUT)
    del now[RECORD]
    assert now == SECOND | {"chart/templates/mine.yaml": b"mine"}
    assert not (OUT / "image").exists()


@pytest.mark.parametrize("name", FIRST)
def test_edited_file_is_neither_replaced_nor_removed(name):
    write_folder(FIRST, OUT)
    write({OUT / name: "edited"})
    assert f"{name}, which was edited" in refusal()


@pytest.mark.parametrize(
    "files, message",
    [
        ({"deploy/Dockerfile": "mine"}, "Dockerfile, which `package` did not write"),
        ({"deploy/Dockerfile/a": "mine"}, "Dockerfile, which `package` did not write"),
        ({"deploy/chart": "mine"}, "a link or a file"),
        ({"deploy": "mine"}, "is not a folder"),
        ({f"deploy/{RECORD}": "<<<<<<< HEAD"}, "is not as `package` wrote it"),
        ({f"deploy/{RECORD}": json.dumps({"../a": ""}), "a": ""}, "is not as `package` wrote it"),
    ],
)
def test_what_is_not_ours_is_left_alone(files, message):
    write(files)
    assert message in refusal()


def test_linked_folder_is_not_written_through():
    write({"mine/a": "", "deploy/a": ""})
    (OUT / "chart").symlink_to("../mine")
    assert "a link or a file" in refusal()
