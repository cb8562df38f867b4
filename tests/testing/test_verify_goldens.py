"""`--golden`, and the file and line in a finding."""

import json

import pytest

from crdbridge.testing import verify
from crdbridge_converters.errors import InputError
from tests.support.conversions import CASES, resource_of
from tests.support.corpus import needs_corpus
from tests.support.schemas import INTEGER, STRING, crd, fields, widget
from tests.support.serving import cli

OLD = fields(minutes=INTEGER | {"minimum": 0, "maximum": 5})
NEW = fields(seconds=INTEGER | {"minimum": 0, "maximum": 300}, zone=STRING)
APP = """\
from crdbridge import Resource
from crdbridge.rules import only, scale
widget = Resource.from_crd("crd.json")
widget.between(
    "v1",
    "v2",
    only("spec.zone", "v2"),
    scale("spec.minutes", "spec.seconds", 60),
)
"""
RULES = """\
crd: crd.json
steps:
  - between: [v1, v2]
    rules:
      - only: {path: spec.zone, version: v2}
      - scale: {from: spec.minutes, to: spec.seconds, factor: 61}
"""


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "crd.json").write_text(json.dumps(crd(unserved=["v0"], v0=OLD, v1=OLD, v2=NEW)))
    (tmp_path / "app.py").write_text(APP)
    (tmp_path / "golden" / "two").mkdir(parents=True)
    write(tmp_path, "v1.yaml", widget("v1", {"minutes": 2}))
    write(tmp_path, "v2.yaml", widget("v2", {"seconds": 120}))
    return tmp_path


def write(folder, name, obj):
    (folder / "golden" / "two" / name).write_text(json.dumps(obj, indent=1))


def check(folder, **options):
    return verify(folder / "app.py", golden=folder / "golden", strict=True, **options)


def test_wrong_factor_fails_the_command_with_a_diff_and_the_line_of_its_rule(folder):
    (folder / "app.py").write_text(APP.replace("60", "61"))
    result = cli("verify", "app.py", "--golden", "golden", "-o", "json", cwd=folder)
    assert result.returncode == 1
    differing = {each["path"]: each for each in json.loads(result.stdout)["findings"] if each["diff"]}
    assert differing.keys() == {"spec.minutes", "spec.seconds"}
    finding = differing["spec.seconds"]
    assert (finding["id"], finding["file"], finding["line"]) == ("golden-differs", "app.py", 8)
    assert finding["diff"].splitlines() == [
        "--- golden/two/v2.yaml",
        "+++ golden/two/v1.yaml, converted",
        "@@ spec.seconds @@",
        "-seconds: 120",
        "+seconds: 122",
    ]


def test_finding_has_the_line_of_its_rule_in_a_rules_file(folder):
    (folder / "rules.yaml").write_text(RULES)
    with pytest.raises(AssertionError, match=r"spec\.seconds: .*v2\.yaml:\d+ has \(.*rules\.yaml:6\)"):
        verify(folder / "rules.yaml", golden=folder / "golden")


def test_field_of_one_version_and_the_noise_of_go_are_no_difference(folder):
    write(
        folder,
        "v2.yaml",
        widget("v2", {"seconds": 120, "zone": "a"}, creationTimestamp=None) | {"status": {}},
    )
    assert check(folder) == []


def test_golden_that_holds_one_way_passes_from_that_version(folder):
    write(folder, "v2.yaml", widget("v2", {"seconds": 125}))
    with pytest.raises(AssertionError, match=r"-seconds: 125\n +\+seconds: 120"):
        check(folder)
    assert check(folder, golden_from=["v2"]) == []


def test_golden_that_cannot_convert_is_a_finding(folder):
    write(folder, "v1.yaml", widget("v1", {"minutes": "two"}))
    with pytest.raises(AssertionError, match=r"v1\.yaml does not convert to v2: .*app\.py:8"):
        check(folder, golden_from="v1")


@pytest.mark.parametrize(
    ("name", "obj", "message"),
    [
        ("v2.yaml", widget("v1", {}), "its file must be named v1.yaml"),
        ("v2.json", widget("v2", {}), "one file for each version"),
        ("v0.yaml", widget("v0", {}), r"v0\.yaml:2: no step converts v0"),
        ("v9.yaml", widget("v9", {}), 'no version "v9"'),
        ("v2.yaml", widget("v2", {}, labels=["a"]), "labels must map strings to strings"),
        ("v2.yaml", {"apiVersion": "v1", "kind": "Secret"}, "holds no Widget"),
    ],
)
def test_file_that_is_no_golden_is_refused(folder, name, obj, message):
    write(folder, name, obj)
    with pytest.raises(InputError, match=message):
        check(folder)


def test_goldens_that_compare_nothing_are_refused(folder):
    with pytest.raises(InputError, match='no golden has the version "v3"'):
        check(folder, golden_from="v3")
    (folder / "golden" / "two" / "v2.yaml").unlink()
    with pytest.raises(InputError, match="two or more versions"):
        check(folder)


def test_real_object_at_a_version_with_no_step_is_reported(folder):
    with pytest.raises(AssertionError, match=r"object-refused: .* no step converts v0"):
        check(folder, objects=[widget("v0", {"minutes": 1})])


@needs_corpus
@pytest.mark.slow
def test_goldens_of_the_corpus_are_read_as_they_are():
    case = "kubebuilder-cronjob"
    found = verify(
        resource_of(case, carry=True), golden=CASES / case / "golden", allow=["stored-object-refused"]
    )
    assert "golden-differs" not in {finding.id for finding in found}
