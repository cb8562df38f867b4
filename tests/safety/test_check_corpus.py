"""`check` against other checkers' verdicts, and against real releases."""

import pytest

from crdbridge.documents.reading import read_crd
from crdbridge.findings import errors
from crdbridge.lifecycle.checking import check_files
from crdbridge_converters.crd import Crd
from tests.support.corpus import CORPUS, needs_corpus
from tests.support.gate import findings_between

pytestmark = needs_corpus

LOOSER = {
    "crdify/enumvalueadded": "every object and manifest that was valid still is",
    "crdify/patternremoved": "every string that matched is still accepted",
    "crdify/nullableadded": "no stored object holds a null there, and none is refused",
    "operator-controller/oneof-removed": "every combination that was allowed still is",
}
"""Peers call these unsafe."""
WARNED = {
    "version-unserved-volumesnapshotclass": "version-unserved",  # A step that every deprecation takes.
    "version-removed-referencegrant": "version-removed",  # Only a cluster knows whether it is still stored.
}
TABLE = CORPUS / "verdicts" / "verdicts.tsv"
ROWS = [line.split("\t") for line in TABLE.read_text().splitlines()[1:]] if TABLE.exists() else []


def judged(folder):
    return list(check_files(str(folder / "new.yaml"), str(folder / "old.yaml"), [], None, False, []))


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row[0])
def test_agrees_with_peers_except_on_loosenings(row):
    case, _, _, verdict, _, paths = row
    found = errors(judged(CORPUS / "verdicts" / case))
    assert bool(found) == (verdict == "unsafe" and case not in LOOSER), LOOSER.get(case)
    for path in paths.split(",") if found and paths != "-" else ():
        assert any(each.path and path.startswith(each.path) for each in found)


@pytest.mark.parametrize("folder", sorted((CORPUS / "upgrades").glob("*/")), ids=lambda folder: folder.name)
def test_agrees_with_the_notes_on_real_releases(folder):
    found, unsafe = judged(folder), "Verdict: unsafe" in (folder / "NOTES.md").read_text()
    assert bool(errors(found)) == (unsafe and folder.name not in WARNED)
    if folder.name in WARNED:
        assert [each.id for each in found if each.severity == "warning"] == [WARNED[folder.name]]


def test_removing_an_unserved_version_is_an_error_where_it_was_once_stored():
    old, new = (
        read_crd(CORPUS / f"upgrades/version-removed-referencegrant/{n}.yaml") for n in ("old", "new")
    )
    for stored, expected in ((["v1alpha2", "v1beta1"], ["version-removed"]), (["v1beta1"], [])):
        live = Crd(old.raw | {"status": {"storedVersions": stored}})
        assert [each.id for each in findings_between(live, new)] == expected


@pytest.mark.parametrize(
    "file", [*sorted(CORPUS.glob("upgrades/*/new.yaml")), *sorted(CORPUS.glob("conversions/*/crd.yaml"))]
)
@pytest.mark.slow
def test_an_unchanged_crd_has_no_error(file):
    assert not errors(findings_between(read_crd(file), read_crd(file)))
