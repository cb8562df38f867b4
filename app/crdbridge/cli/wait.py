"""`crdbridge wait`."""

from functools import partial
from typing import Annotated, Literal

import typer

from crdbridge.cli.options import APP_HELP, Context, Kubeconfig, seconds, semantic

_as_for_serve = partial(typer.Option, help="As given to serve.", rich_help_panel="Release options")


def command(
    apps: Annotated[list[str], typer.Argument(metavar="APP...", help=APP_HELP)],
    name: Annotated[str, _as_for_serve()] = "crdbridge",
    namespace: Annotated[str | None, _as_for_serve()] = None,
    release: Annotated[str, _as_for_serve(metavar="VERSION")] = "0.0.0",
    crds: Annotated[Literal["apply", "attach"], _as_for_serve()] = "apply",
    timeout: Annotated[str, typer.Option(metavar="DURATION", help="When to give up.")] = "4m",
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Wait until a release is ready and its CRDs are applied, or fail with what holds it back.

    Example: crdbridge wait converters.py --namespace operators --release 1.4.0
    """
    from crdbridge.cluster.client import Cluster
    from crdbridge.lifecycle.crd_bodies import ReleaseFile
    from crdbridge.lifecycle.goals.release import wait
    from crdbridge.lifecycle.ownership import Installation
    from crdbridge.loader.apps import load_app
    from crdbridge.loader.resource import registry_of

    version, patience = semantic(release), seconds("--timeout", timeout)
    files = [ReleaseFile.of(registry_of(resource).crd, version) for resource in load_app(*apps)]
    cluster = Cluster(kubeconfig, context)
    installation = Installation(f"{namespace or cluster.namespace}/{name}", attach=crds == "attach")
    wait(cluster, installation, files, patience)
    print(f"Release {version} has arrived: {', '.join(file.crd.name for file in files)}")
