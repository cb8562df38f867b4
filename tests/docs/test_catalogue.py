"""The manual's tables of findings say what the catalogue says."""

import re
from pathlib import Path

from crdbridge.catalogue import Id

DOCS = Path(__file__).resolve().parents[2] / "docs"
ROW = re.compile(r"^\| `([a-z-]+)` \| (error|warning|info) \| (.*?) \|", re.MULTILINE)
LINK = re.compile(r"\[([^\]]*)\]\([^)]*\)")


def test_the_tables_have_every_finding_with_its_severity_and_meaning():
    rows = [row for page in DOCS.glob("*.md") for row in ROW.findall(page.read_text())]
    documented = {(id, severity, LINK.sub(r"\1", meaning)) for id, severity, meaning in rows}
    assert documented == {(id.value, id.severity, id.meaning) for id in Id}
