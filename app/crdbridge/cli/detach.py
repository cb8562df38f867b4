"""`crdbridge detach`."""

from typing import Annotated

import typer

from crdbridge.cli.migrate import RATE, DryRun, Rate, Settle
from crdbridge.cli.options import APP_HELP, Context, Kubeconfig, seconds
from crdbridge.cli.report import Allow
from crdbridge_converters.errors import InputError
from crdbridge_converters.values import show


def command(
    name: Annotated[list[str], typer.Argument(metavar="CRD_NAME...", help="Such as crontabs.example.com.")],
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    unserve: Annotated[
        bool, typer.Option("--unserve", help="Stop serving the versions that need it, until a reinstall.")
    ] = False,
    app: Annotated[
        list[str] | None, typer.Option("--app", metavar="APP", help=f"Translates managedFields. {APP_HELP}")
    ] = None,
    owner: Annotated[
        str | None,
        typer.Option(metavar="NAMESPACE/NAME", help="Leave alone what is not this installation's to detach."),
    ] = None,
    settle: Settle = "60s",
    rate: Rate = RATE,
    dry_run: DryRun = False,
    allow: Allow = None,
) -> None:
    """Take the webhook out of a CRD, before an uninstall or after one.

    Example: crdbridge detach crontabs.example.com --unserve --app converters.py
    """
    from crdbridge.cli.detaching import Detaching
    from crdbridge.cluster.client import Cluster
    from crdbridge.findings import waivers

    if not unserve and (app or owner):
        raise InputError(f"{'--app' if app else '--owner'} is for use with --unserve")
    if owner is not None and (owner.count("/") != 1 or not all(owner.split("/"))):
        raise InputError(f"--owner is NAMESPACE/NAME, not {show(owner)}")
    patience, allowed = seconds("--settle", settle), waivers(allow)
    cluster = Cluster(kubeconfig, context)
    Detaching(cluster, unserve, app or [], owner, patience, rate, dry_run, allowed).run(name)
