"""The manual's tables of findings say what the catalogue says."""

import re
from pathlib import Path

from crdbridge.catalogue import Id
from crdbridge.state.holds import Reason

DOCS = Path(__file__).resolve().parents[2] / "docs"
ROW = re.compile(r"^\| `([a-z-]+)` \| (error|warning|info) \| (.*?) \|", re.MULTILINE)
LINK = re.compile(r"\[([^\]]*)\]\([^)]*\)")


def test_the_tables_have_every_finding_with_its_severity_and_meaning():
    rows = [row for page in DOCS.glob("*.md") for row in ROW.findall(page.read_text())]
    documented = {(id, severity, LINK.sub(r"\1", meaning)) for id, severity, meaning in rows}
    assert documented == {(id.value, id.severity, id.meaning) for id in Id}


def test_the_table_of_holds_has_every_reason():
    table = (DOCS / "operating.md").read_text().partition("## What is held back")[2].partition("\n## ")[0]
    assert sorted(re.findall(r"^\| `([a-z]+)` \|", table, re.MULTILINE)) == sorted(Reason)
