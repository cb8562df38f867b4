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
    crds: Annotated[Literal["apply", "attach", "observe"], _as_for_serve()] = "apply",
    before: Annotated[
        bool, typer.Option("--before", help="No pod of it has started. Fail if they would stay unready.")
    ] = False,
    allow: Annotated[list[str] | None, _as_for_serve(metavar="ID[:PATH]...")] = None,
    timeout: Annotated[str, typer.Option(metavar="DURATION", help="When to give up.")] = "4m",
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Wait until a release is ready and its CRDs are applied, or fail with what holds it back.

    Example: crdbridge wait converters.py --namespace operators --release 1.4.0
    """
    from crdbridge.cluster.client import Cluster
    from crdbridge.controller.preview import Preview
    from crdbridge.findings import waivers
    from crdbridge.lifecycle.crd_bodies import ReleaseFile
    from crdbridge.lifecycle.goals.release import wait
    from crdbridge.lifecycle.ownership import Installation, is_observed
    from crdbridge.loader.fingerprint import load_with_fingerprint
    from crdbridge.loader.resource import registry_of

    version, patience = semantic(release), seconds("--timeout", timeout)
    resources, fingerprint = load_with_fingerprint(*apps)
    registries, cluster = list(map(registry_of, resources)), Cluster(kubeconfig, context)
    observe = is_observed(crds, [each.crd for each in registries])
    installation = Installation(
        f"{namespace or cluster.namespace}/{name}", observe or crds == "attach", observe=observe
    )
    if before:
        allowed = waivers(allow, only_known=True)
        Preview(cluster, installation, registries, version, fingerprint, allowed).expect_no_hold(patience)
        print(f"Nothing is known to keep release {version} unready")
        return
    wait(cluster, installation, [ReleaseFile.of(each, version) for each in registries], patience)
    print(f"Release {version} has arrived: {', '.join(each.crd.name for each in registries)}")
