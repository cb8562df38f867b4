"""`crdbridge migrate`, and the flags that `retire` shares with it."""

from typing import TYPE_CHECKING, Annotated

import typer

from crdbridge.cli.options import APP_HELP, Context, CrdName, Kubeconfig, seconds
from crdbridge.cli.report import Allow, show_findings
from crdbridge_converters.errors import CrdbridgeError, InputError
from crdbridge_converters.values import show

if TYPE_CHECKING:
    from crdbridge.upgrade.migration.run import Options

Converters = Annotated[
    str | None, typer.Option("--app", metavar="APP", help=f"Translates managedFields. {APP_HELP}")
]
Settle = Annotated[str, typer.Option(metavar="DURATION", help="How long writes under way may take.")]
Rate = Annotated[int, typer.Option(min=1, help="Objects a second, at most.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Say what would happen, and change nothing.")]
RATE = 200


def options_from(
    name: str, app: str | None, settle: str, rate: int, allow: list[str] | None, dry_run: bool
) -> "Options":
    from crdbridge.loader.apps import load_app
    from crdbridge.loader.resource import registry_of
    from crdbridge.upgrade.migration.run import Options

    registries = {each.crd.name: each for each in map(registry_of, load_app(app))} if app else {}
    if app and name not in registries:
        raise InputError(f"{app} converts {', '.join(registries)}, and not {show(name, 260)}")
    return Options(seconds("--settle", settle), rate, registries.get(name), allow or (), dry_run)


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
    from crdbridge.findings import errors
    from crdbridge.upgrade.migration.run import migrate

    options = options_from(name, app, settle, rate, allow, dry_run)
    with Display() as display:
        outcome = migrate(Cluster(kubeconfig, context), name, options, display)
    show_findings(outcome.findings)
    if errors(outcome.findings):
        raise CrdbridgeError(f"{name} is not migrated, and its storedVersions is as it was")
    print(
        f"{'Would migrate' if dry_run else 'Migrated'} {name}: {outcome.objects:,} objects, "
        f"{outcome.repaired:,} with managedFields repaired, {outcome.regenerated:,} with a new generation"
    )
