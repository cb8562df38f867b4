import gzip
import json
import os
from pathlib import Path

import pytest

from crdbridge.documents.reading import MAX_BYTES, files_in, read_crd, read_crds, read_documents, read_objects
from crdbridge_converters.errors import InputError
from tests.support.corpus import CORPUS, needs_corpus
from tests.support.widgets import CRD

BOMB = "a0: &a0 [xxxxxxxx]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(12))


def multiplied(value, levels, form="[{}]"):
    """Each level has ten aliases of the one before."""
    lines = [f"a{n + 1}: &a{n + 1} {form.format(f'*a{n},' * 10)}\n" for n in range(levels)]
    return f"a0: &a0 {value}\n" + "".join(lines)


@pytest.fixture
def file(tmp_path):
    return tmp_path / "f.yaml"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_encodings_and_line_ends_change_nothing(file, encoding, newline):
    file.write_text("---\n# none\n---\na: é\nb: |\n  x\n---\n", encoding, newline=newline)
    (document,) = read_documents(file)
    assert document.value == {"a": "é", "b": "x\n"}
    assert document.where(("b", "absent")) == f"{file}:5"


def test_json_may_be_concatenated_with_tabs_and_surrogate_escapes(file):
    file.write_text('{"a": 123456789012345678901234567890}{\n\t"b": "\\ud83d\\ude00",\n\t"c": 1\n}')
    first, second = read_documents(file)
    assert [first.value, second.value] == [{"a": 123456789012345678901234567890}, {"b": "😀", "c": 1}]
    assert second.where(("c",)) == f"{file}:3"


def test_aliases_are_copies(file):
    file.write_text("a: &x {k: [1]}\nb: *x\nc: {<<: *x}\nd: {<<: [*x]}\n")
    value = read_documents(file)[0].value
    value["a"]["k"].append(2)
    assert value["b"] == value["c"] == value["d"] == {"k": [1]}


def test_a_template_may_be_merged_into_many_items(file):
    fields = ", ".join(f"k{n}: x" for n in range(40))
    file.write_text(f"a: &a {{{fields}}}\nitems:\n" + "- {<<: *a, name: b}\n" * 500)
    assert [len(item) for item in read_documents(file)[0].value["items"]] == [41] * 500


def test_json_may_hold_characters_that_yaml_may_not(file):
    file.write_text('{"a": "\x7f"}')
    assert read_documents(file)[0].value == {"a": "\x7f"}


BAD = [
    ("a: 1\nname: {{ .Release.Name }}\n", "2: this looks like a Helm template"),
    ("{{- if .Values.x }}\na: 1\n{{- end }}\n", "1: this looks like a Helm template"),
    ("a: 1\nb: 2\na: 3\n", '3: duplicate key "a", first on line 1'),
    ('{"a": 1,\n"a": 2}', '2: duplicate key "a"'),
    ('{"a": 1\n"b": 2}', "2: not valid JSON"),
    ('{"a": NaN}', "1: the document holds NaN"),
    ('{"a": "\\ud83d"}', "1: the document holds"),
    (BOMB, "aliases expand past the limit"),
    *(
        (multiplied(value, 5), "values for a file of this size")
        for value in ("{}", "[]", "''", "", "{<<: {}}")
    ),
    (multiplied("{k: {}}", 5, "{{<<: {{k: [{}]}}}}"), "values for a file of this size"),
    ("a: &a {k: " + "x" * 10**5 + "}\nb: [" + "*a," * 200 + "]", "limit of 16 MiB"),
    ("a: &a [" + "0," * 3000 + "]\nb: [" + "*a," * 90 + "]", "limit of 253,0"),
    (multiplied('"' + "a\\n" * 200 + '"', 3), "values for a file of this size"),
    ("a0: &a0 []\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(3000)), "nested deeper"),
    ("a: &a [*a]\n", "1: the alias *a"),
    ("a: " + "[" * 100_000, "1: nested deeper"),
    ('{"a": ' + "[" * 100_000, "1: nested deeper"),
    ("a: &a " + "[" * 200 + "]" * 200 + "\nb: " + "[" * 200 + "*a" + "]" * 200, "nested deeper"),
    ("a: 1\nb: .nan\n", "2: JSON cannot hold .nan"),
    ("a: !Ref x\n", "1: unknown tag !Ref"),
    ("a: !!python/object/apply:os.getcwd []\n", "1: unknown tag !!python"),
    ("a: 1\n---\n- x\n", "3: expected an object"),
    ("kind: List\nitems:\n- 1\n", "3: expected an object"),
    ("a:\n\tb: 1\n", "indent with spaces"),
    ("a:\xa01\nb: 2\n", "no-break space"),
    ("```yaml\na: 1\n```\n", "Markdown fence"),
    ('// exported\n{\n  "a": 1\n}\n', "has // comments"),
    ("a: 1\nb: \0\n", "2: not valid YAML"),
]


@pytest.mark.parametrize(("text", "message"), BAD, ids=[message for _, message in BAD])
def test_bad_input_names_file_line_and_cause(file, text, message):
    file.write_text(text)
    with pytest.raises(InputError) as caught:
        read_objects([file])
    assert str(caught.value).startswith(f"{file}:")
    assert message in str(caught.value)


def test_missing_and_mis_encoded_files_are_refused(file):
    with pytest.raises(InputError, match="No such file"):
        read_documents(file)
    file.write_text("a: 1\nb: é\n", "latin-1")
    with pytest.raises(InputError, match="2: not UTF-8"):
        read_documents(file)


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32"])
def test_an_encoding_that_kubectl_does_not_read_is_not_guessed(file, encoding):
    file.write_text("a: 1\n", encoding)
    with pytest.raises(InputError, match="save it as UTF-8"):
        read_documents(file)


def test_size_limit_counts_unpacked_bytes(tmp_path):
    (tmp_path / "f.gz").write_bytes(gzip.compress(b" " * 2**20) * (MAX_BYTES // 2**20 + 1))
    with pytest.raises(InputError, match="limit of 64 MiB"):
        read_documents(tmp_path / "f.gz")


def test_folders_are_walked_and_lists_flattened(tmp_path):
    for name in ("sub/a.yml", ".git/b.yaml", "sub/notes.txt"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("kind: List\nitems:\n- kind: A\n- kind: B\n")
    found = [(obj.value["kind"], obj.where()) for obj in read_objects([tmp_path])]
    assert found == [("A", f"{tmp_path}/sub/a.yml:3"), ("B", f"{tmp_path}/sub/a.yml:4")]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("in/z/a.yaml", "out/b.yaml"):
        Path(name).parent.mkdir(parents=True)
        Path(name).touch()


def test_links_to_folders_are_followed_and_each_file_is_read_once(folder, caplog):
    for link, target in {"in/out": "../out", "in/a": "z", "in/z/loop": "..", "out/back": "../in"}.items():
        os.symlink(target, link)
    assert list(files_in(["in"])) == ["in/z/a.yaml", "in/out/b.yaml"]
    assert not caplog.text


@pytest.mark.parametrize("target", ["..", "gone", "link"])
def test_a_link_that_is_not_followed_is_named(folder, caplog, target):
    os.symlink(target, "in/link")
    assert list(files_in(["in"])) == ["in/z/a.yaml"]
    assert "skipped 'in/link'" in caplog.text


@pytest.mark.parametrize("target", ["../fifo", "gone", "p.yaml", None])
def test_a_folders_manifest_that_is_no_regular_file_is_named(folder, target):
    os.mkfifo("fifo" if target else "in/p.yaml")
    if target:
        os.symlink(target, "in/p.yaml")
    with pytest.raises(
        InputError, match=r"in/p\.yaml: cannot be read: it is (not a regular file|a link that)"
    ):
        list(files_in(["in"]))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("kind: Pod\n", "holds no CustomResourceDefinition"),
        (json.dumps(CRD) * 2, "expected one CustomResourceDefinition, but found 2"),
        (
            "kind: CustomResourceDefinition\nspec:\n  versions:\n  - served: true\n",
            r"f\.yaml:4: .* has no name",
        ),
    ],
)
def test_read_crd_needs_one_sound_crd(file, text, message):
    file.write_text(text)
    with pytest.raises(InputError, match=message):
        read_crd(file)


@needs_corpus
@pytest.mark.slow
def test_real_crds_are_read():
    assert "kafkas.kafka.strimzi.io" in [
        crd.name for crd in read_crds([CORPUS / "conversions/strimzi-kafka"])
    ]
