"""`crdbridge apply`."""

from typing import Annotated

import typer

from crdbridge.cli.options import Context, Kubeconfig
from crdbridge.cli.report import Allow, Output, report
from crdbridge.cli.terminal import printable, say


def command(
    files: Annotated[
        list[str],
        typer.Argument(metavar="CRD_FILE...", help="Files, folders, bundles, or - for standard input."),
    ],
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Check, and write nothing.")] = False,
    allow: Allow = None,
    output: Output = "text",
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Check CRDs against the cluster, then install or upgrade them. An error in one stops them all.

    Example: crdbridge apply crds/ --dry-run
    """
    from crdbridge.cluster.client import Cluster
    from crdbridge.findings import errors, waivers
    from crdbridge.lifecycle.checking import apply, crds_for, expect_applicable

    allowed = waivers(allow, only_known=True)
    crds, cluster = crds_for(files, lambda: Cluster(kubeconfig, context))
    for crd in crds.values():
        expect_applicable(crd)
    results = {name: apply(cluster, crd, allowed, dry_run=True) for name, crd in crds.items()}
    stopped = any(errors(each.findings) for each in results.values())
    for name in results:
        if not stopped and not dry_run:
            results[name] = apply(cluster, crds[name], allowed, dry_run=False)
            stopped = bool(errors(results[name].findings))
        line = f"{name} {'not applied' if stopped else results[name].outcome}{' (dry run)' * dry_run}"
        if output == "json":
            say(line)
        else:
            print(printable(line), flush=True)
    report([finding for each in results.values() for finding in each.findings], output)
