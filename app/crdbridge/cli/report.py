"""Printing findings."""

import json
import textwrap
from collections import Counter
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from crdbridge.cli.terminal import printable

if TYPE_CHECKING:
    from crdbridge.findings import Finding

FINDINGS = "Finding options"
Output = Annotated[
    Literal["text", "json"],
    typer.Option("--output", "-o", help="How to print findings.", rich_help_panel=FINDINGS),
]
Allow = Annotated[
    list[str] | None,
    typer.Option(metavar="ID[:PATH]...", help="Waive these findings.", rich_help_panel=FINDINGS),
]

_COLOURS = {"error": "red", "warning": "yellow", "info": "blue"}


def show_findings(findings: "list[Finding]") -> None:
    for finding in sorted(findings, key=lambda finding: list(_COLOURS).index(finding.severity)):
        lines = [str(finding).replace("\n", "\\n")]
        if isinstance(finding.object, dict):
            lines.append(f"object: {json.dumps(finding.object, ensure_ascii=False)}")
        if finding.diff:
            lines.append(finding.diff)
        if finding.fix:
            lines.append(f"fix: {finding.fix}")
        label = typer.style(finding.severity, fg=_COLOURS[finding.severity], bold=True)
        typer.echo(f"{label} {printable(textwrap.indent(chr(10).join(lines), '    ').lstrip())}")


def report(findings: "list[Finding]", output: str) -> None:
    """Print them, and exit with 1 if any is an error."""
    counts = Counter(finding.severity for finding in findings)
    if output == "json":
        print(json.dumps({"findings": [finding.model_dump() for finding in findings]}, indent=2))
    else:
        show_findings(findings)
        print(", ".join(f"{counts[name]} {name}{'s' * (counts[name] != 1)}" for name in ("error", "warning")))
    if counts["error"]:
        raise typer.Exit(1)
