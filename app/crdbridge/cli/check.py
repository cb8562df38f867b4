"""`crdbridge check`."""

import sys
from contextlib import redirect_stdout
from functools import partial
from typing import Annotated

import typer

from crdbridge.cli.options import APP_HELP, Context, Kubeconfig, expect_one_stdin
from crdbridge.cli.report import Allow, Output, report
from crdbridge_converters.errors import InputError


def command(
    new_file: Annotated[str, typer.Argument(metavar="NEW_FILE", help="The new CRDs: a file or a folder.")],
    old: Annotated[
        str | None, typer.Option(metavar="FILE", help="Compare with this, offline, and not with the cluster.")
    ] = None,
    objects: Annotated[
        list[str] | None,
        typer.Option(
            metavar="FILE...", help="Objects to judge too: files, folders, or - for standard input."
        ),
    ] = None,
    app: Annotated[
        str | None, typer.Option("--app", metavar="APP", help=f"Convert the objects first. {APP_HELP}")
    ] = None,
    exact: Annotated[
        bool, typer.Option("--exact", help="Dry-run each object in a local control plane, to evaluate CEL.")
    ] = False,
    allow: Allow = None,
    output: Output = "text",
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Say whether a change of a CRD harms its objects or its clients. Only reads.

    Example: crdbridge check crd.yaml --old released/crd.yaml --objects samples/
    """
    from crdbridge.cluster.client import Cluster
    from crdbridge.findings import waivers
    from crdbridge.lifecycle.checking import check_files

    if old is not None and (kubeconfig or context):
        raise InputError(
            "--old compares two files and reads no cluster: drop it, or --kubeconfig and --context"
        )
    expect_one_stdin(new_file, old, *(objects or ()))
    allowed = waivers(allow, only_known=True)
    against = partial(Cluster, kubeconfig, context) if old is None else old
    # A converter's print() would break `-o json`.
    with redirect_stdout(sys.stderr):
        findings = list(check_files(new_file, against, objects or [], app, exact, allowed))
    report(findings, output)
