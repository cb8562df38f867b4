"""`crdbridge migrate`, and the flags that `retire` shares with it."""

from typing import TYPE_CHECKING, Annotated

import typer

from crdbridge.cli.options import APP_HELP, Context, CrdName, Kubeconfig, seconds
from crdbridge.cli.report import Allow
from crdbridge_converters.errors import CrdbridgeError, InputError
from crdbridge_converters.values import show

if TYPE_CHECKING:
    from crdbridge_converters.registry import Registry

_PACE = "Pace options"
Converters = Annotated[
    str | None, typer.Option("--app", metavar="APP", help=f"Translates managedFields. {APP_HELP}")
]
Settle = Annotated[
    str, typer.Option(metavar="DURATION", help="How long writes under way may take.", rich_help_panel=_PACE)
]
Rate = Annotated[
    int, typer.Option(min=1, metavar="N", help="Objects a second, at most.", rich_help_panel=_PACE)
]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Say what would happen, and change nothing.")]
RATE = 200


def converters_for(name: str, app: str | None) -> "Registry | None":
    from crdbridge.lifecycle.checking import registries_in

    if app is None:
        return None
    registries = registries_in(app)
    if name not in registries:
        raise InputError(f"{app} converts {', '.join(registries)}, and not {show(name, 260)}")
    return registries[name]


def command(
    name: CrdName,
    app: Converters = None,
    settle: Settle = "60s",
    rate: Rate = RATE,
    dry_run: DryRun = False,
    allow: Allow = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Rewrite every object at the storage version, repair managedFields, and trim storedVersions.

    Example: crdbridge migrate crontabs.example.com --app converters.py
    """
    from crdbridge.cli.progress import Display
    from crdbridge.cluster.client import Cluster
    from crdbridge.findings import waivers
    from crdbridge.lifecycle.goals.migration import Migration
    from crdbridge.lifecycle.rewriting.all_objects import RewriteOptions
    from crdbridge.lifecycle.runner import Runner, Unsafe

    options = RewriteOptions(rate, converters_for(name, app), dry_run)
    patience, allowed = seconds("--settle", settle), waivers(allow)
    with Display() as display:
        runner = Runner(Cluster(kubeconfig, context), name, display, options, allowed)
        try:
            runner.run(Migration(0 if dry_run else patience))
        except Unsafe:
            raise CrdbridgeError(f"{name} is not migrated, and its storedVersions is as it was") from None
    outcome = runner.outcome
    print(
        f"{'Would migrate' if dry_run else 'Migrated'} {name}: {outcome.objects:,} objects, "
        f"{outcome.repaired:,} with managedFields repaired, {outcome.regenerated:,} with a new generation"
    )
