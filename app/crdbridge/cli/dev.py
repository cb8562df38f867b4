from typing import Annotated

import typer

from crdbridge.cli.options import App
from crdbridge.cli.terminal import say


def command(
    app: App,
    to_run: Annotated[
        list[str] | None,
        typer.Argument(metavar="[-- COMMAND...]", help="Run this against the cluster; exit with its status."),
    ] = None,
    kubernetes_version: Annotated[
        str | None, typer.Option(metavar="VERSION", help="Such as 1.29 or 1.34.3.")
    ] = None,
) -> None:
    """Run a local kube-apiserver with your CRDs and converters, and reload them when they change.

    Example: crdbridge dev converters.py -- kubectl apply -f crontab.yaml
    """
    from crdbridge.dev.session import run

    raise typer.Exit(run(app, kubernetes_version, to_run or [], say))
