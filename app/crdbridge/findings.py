"""What `verify`, `check` and `doctor` report, and how a user waives it."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from crdbridge.catalogue import Id, Severity
from crdbridge_converters.crd import Crd
from crdbridge_converters.errors import InputError
from crdbridge_converters.values import show

ALLOW = "crdbridge/allow"
_ANY_KEY = r"""(?:\.[^.\[]+|\["(?:[^"\\]|\\.)*"\])"""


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
    file: str | None = None
    line: int | None = None
    """Of the rule or the function, in a finding of `verify`."""
    diff: str | None = None
    also_waived_by: tuple[str, ...] = Field(default=(), exclude=True, repr=False)
    """Other ids whose waivers cover this one."""
    counted_objects: frozenset[str] = Field(default=frozenset(), exclude=True, repr=False)
    """Of a finding that stands for several unconvertible objects, their names."""

    @classmethod
    def of(cls, id: Id, crd: str, message: str, severity: Severity | None = None, **more: Any) -> "Finding":
        """With the catalogue's severity, unless another is given."""
        return cls(id=id.value, severity=severity or id.severity, crd=crd, message=message, **more)

    @property
    def is_of_one_object(self) -> bool:
        """If so, each other object may give one too."""
        return (self.id.startswith("object-") or self.id == Id.INCOMPLETE) and not self.counted_objects

    def __str__(self) -> str:
        place = (self.crd, self.version, self.object if isinstance(self.object, str) else None, self.path)
        origin = f" ({self.file}:{self.line})" if self.file else ""
        return f"{self.id}: {', '.join(filter(None, place))}: {self.message}{origin}"


def waive(findings: Iterable[Finding], allow: Iterable[str], *crds: Crd) -> list[Finding]:
    """A waived finding stays, as `info`. A waiver is `ID` or `ID:PATH`, given or in its CRD's annotation."""
    given, result = list(allow), []
    for finding in findings:
        annotated = (waiver for crd in crds if crd.name == finding.crd for waiver in annotated_waivers(crd))
        is_covered = any(covers(waiver, finding) for waiver in (*given, *annotated))
        if is_covered and finding.severity != "info" and Id(finding.id).waivable:
            update = {"severity": "info", "message": f"{finding.message} (waived)"}
            finding = finding.model_copy(update=update)
        result.append(finding)
    return result


def waivers(allow: Iterable[str] | None, *, only_known: bool = False) -> list[str]:
    """The values of `--allow`, once none is found to name what cannot be waived."""
    given = list(allow or ())
    for id in (waiver.partition(":")[0] for waiver in given):
        if id not in list(Id):
            if only_known:
                raise InputError(f"--allow: no finding has the id {show(id)}")
        elif not Id(id).waivable:
            raise InputError(f"--allow: {id} cannot be waived. It means that {Id(id).meaning}")
    return given


def annotated_waivers(crd: Crd) -> list[str]:
    return str(crd.annotations.get(ALLOW, "")).replace(",", " ").split()


def waiver_for(finding: Finding) -> str:
    """The narrowest waiver that also covers the same field in other objects and list items."""
    path = re.sub(r"\[\d+\]", "[]", finding.path or "")
    # A list of waivers is split at commas and spaces, so the path stops before a key that has one.
    if re.search(r"[,\s]", path):
        path = path.partition('["')[0]
    return f"{finding.id}:{path}" if path else finding.id


def first_few(names: Sequence[str], most: int = 5) -> str:
    """For a message, however many there are."""
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def errors(findings: Iterable[Finding]) -> list[Finding]:
    return [finding for finding in findings if finding.severity == "error"]


def covers(waiver: str, finding: Finding) -> bool:
    """A path covers what is under it. `[]` covers every index, and `*` every key."""
    id, _, path = waiver.partition(":")
    spellings = (finding.path or "", re.sub(r"\[\d+\]", "[]", finding.path or ""))
    parts = map(re.escape, path.removeprefix(".").split(".*"))
    under = re.compile(_ANY_KEY.join(parts) + r"($|[.\[])")
    return id in (finding.id, *finding.also_waived_by) and (not path or any(map(under.match, spellings)))
