"""`crdbridge modernize`."""

import sys
from typing import Annotated

import typer

from crdbridge.cli.options import CLUSTER, Context, Files, Kubeconfig, expect_one_stdin
from crdbridge.cli.terminal import say


def command(
    files: Files,
    objects: Annotated[
        list[str] | None, typer.Option(metavar="FILE...", help="Real objects, whose data must be kept.")
    ] = None,
    cluster: Annotated[
        bool, typer.Option("--cluster", help="Read the cluster's objects too.", rich_help_panel=CLUSTER)
    ] = False,
    prune: Annotated[
        bool, typer.Option("--prune", help="Keep unknown fields only where free-form or seen in objects.")
    ] = False,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Print v1beta1 CRDs as v1, pruning nothing. Changes of meaning go to standard error.

    Example: crdbridge modernize legacy.yaml > crd.yaml
    """
    from crdbridge.cluster.client import Cluster
    from crdbridge.v1beta1.crd_files import Sources, observe
    from crdbridge.v1beta1.modernizing import modernize

    expect_one_stdin(*files, *(objects or ()))
    sources = Sources(files)
    client = Cluster(kubeconfig, context) if cluster or kubeconfig or context else None
    seen = observe(sources.crds, objects or [], client)
    for crd in sources.crds:
        if prune and not crd.prunes and not seen[crd.name].types:
            say(f"warning: no {crd.kind} was seen in --objects or --cluster, so fields in use may be pruned")
    text = sources.rewritten(lambda crd: modernize(crd, seen[crd.name], prune), say)
    sys.stdout.buffer.write(text.encode())
