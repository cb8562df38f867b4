"""`crdbridge bundle`."""

from pathlib import Path
from typing import Annotated

import typer

from crdbridge.cli.options import Files
from crdbridge.cli.terminal import printable, say


def command(
    files: Files, out: Annotated[Path, typer.Option(metavar="DIR", help="Where v1/ and v1beta1/ go.")]
) -> None:
    """Write CRDs as both v1 and v1beta1. What either cannot express goes to standard error.

    Example: crdbridge bundle crds/ --out bundle
    """
    from crdbridge.v1beta1.crd_files import Sources

    for path in Sources(files).bundle(out, say):
        print(printable(str(path)))
