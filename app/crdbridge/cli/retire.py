"""`crdbridge retire`."""

from typing import Annotated

import typer

from crdbridge.cli.migrate import RATE, Converters, DryRun, Rate, Settle, converters_for
from crdbridge.cli.options import Context, CrdName, Kubeconfig, seconds
from crdbridge.cli.report import Allow
from crdbridge_converters.errors import CrdbridgeError


def command(
    name: CrdName,
    version: Annotated[str, typer.Argument(metavar="VERSION", help="The version to remove.")],
    storage: Annotated[str | None, typer.Option(metavar="VERSION", help="Move storage here first.")] = None,
    rewrite_owner_references: Annotated[
        bool,
        typer.Option(
            "--rewrite-owner-references", help="Point other objects' ownerReferences at the storage version."
        ),
    ] = False,
    app: Converters = None,
    settle: Settle = "60s",
    rate: Rate = RATE,
    dry_run: DryRun = False,
    allow: Allow = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Take a version out of a CRD: migrate, stop serving it, repair managedFields, remove it.

    Example: crdbridge retire crontabs.example.com v1alpha1 --app converters.py
    """
    from crdbridge.cli.progress import Display
    from crdbridge.cluster.client import Cluster
    from crdbridge.findings import waivers
    from crdbridge.lifecycle.goals.migration import Retirement, is_retired, storage_after
    from crdbridge.lifecycle.rewriting.all_objects import RewriteOptions
    from crdbridge.lifecycle.runner import Runner, Unsafe
    from crdbridge.state.records import RELEASE

    options = RewriteOptions(rate, converters_for(name, app))
    patience, allowed = seconds("--settle", settle), waivers(allow)
    with Display() as display:
        runner = Runner(Cluster(kubeconfig, context), name, display, options, allowed)
        if is_retired(runner.crd, version):
            print(f"{version} of {name} is retired already")
            return
        stays = storage_after(runner.crd, version, storage)
        goal = Retirement(version, stays, patience, options.registry, rewrite_owner_references)
        try:
            if dry_run:
                print("\n".join(f"Would {action.description}" for action in runner.preview(goal)))
                return
            runner.run(goal)
        except Unsafe:
            raise CrdbridgeError(f"{version} stays in {name}, for the errors above") from None
    advice = "" if RELEASE in runner.crd.annotations else ". Take it out of the CRD's manifest too"
    print(f"Retired {version} of {name}{advice}")
