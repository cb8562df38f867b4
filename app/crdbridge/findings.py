"""What `verify`, `check` and `doctor` report, and how a user waives it."""

import re
from collections.abc import Iterable
from typing import Any

from pydantic import BaseModel, ConfigDict

from crdbridge.catalogue import Id, Severity
from crdbridge_converters.crd import Crd

ALLOW = "crdbridge/allow"


class Finding(BaseModel):
    model_config = ConfigDict(frozen=True)

    id: str
    severity: Severity
    crd: str
    version: str | None = None
    path: str | None = None
    object: str | dict[str, Any] | None = None
    """`namespace/name`, or the object itself where `verify` made it."""
    message: str
    fix: str | None = None

    @classmethod
    def of(cls, id: Id, crd: str, message: str, severity: Severity | None = None, **more: Any) -> "Finding":
        """With the catalogue's severity, unless another is given."""
        return cls(id=id.value, severity=severity or id.severity, crd=crd, message=message, **more)

    def __str__(self) -> str:
        place = (self.crd, self.version, self.object if isinstance(self.object, str) else None, self.path)
        return f"{self.id}: {', '.join(filter(None, place))}: {self.message}"


def waive(findings: Iterable[Finding], allow: Iterable[str], *crds: Crd) -> list[Finding]:
    """A waived finding stays, as `info`. A waiver is `ID` or `ID:PATH`, given or in its CRD's annotation."""
    given = list(allow)
    annotated = {crd.name: re.split(r"[,\s]+", str(crd.annotations.get(ALLOW, ""))) for crd in crds}
    return [
        finding.model_copy(update={"severity": "info", "message": f"{finding.message} (waived)"})
        if finding.severity != "info"
        and any(_covers(waiver, finding) for waiver in (*given, *annotated.get(finding.crd, ())))
        else finding
        for finding in findings
    ]


def errors(findings: Iterable[Finding]) -> list[Finding]:
    return [finding for finding in findings if finding.severity == "error"]


def _covers(waiver: str, finding: Finding) -> bool:
    """A path covers what is under it, and `[]` covers every index."""
    id, _, path = waiver.partition(":")
    spellings = (finding.path or "", re.sub(r"\[\d+\]", "[]", finding.path or ""))
    under = re.compile(re.escape(path.removeprefix(".")) + r"($|[.\[])")
    return id == finding.id and (not path or any(map(under.match, spellings)))
