"""`crdbridge init`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from crdbridge.cli.terminal import printable, say


def command(
    crd_file: Annotated[
        str, typer.Argument(metavar="CRD_FILE", help="A CRD with several versions, or - for standard input.")
    ],
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Where to write. By default, the CRD's plural.")
    ] = None,
) -> None:
    """Write a starting project that lists each difference between a CRD's versions.

    Example: crdbridge init crd.yaml --out crontabs
    """
    from crdbridge.scaffold.project import plan, write

    project = plan(crd_file)
    folder = out or Path(project.name)
    written = write(project, folder)
    for reason in project.skipped:
        say(f"skipped: {reason}")
    app = shlex.quote(str(folder / "converters.py"))
    lines = [
        *(f"wrote {path}" for path in written),
        "",
        "Next:",
        f"  1. Decide each commented difference in {app}",
        f"  2. Test the conversions:      crdbridge verify {app}",
        f"  3. Try them on an apiserver:  crdbridge dev {app}",
    ]
    print(printable("\n".join(lines)))
