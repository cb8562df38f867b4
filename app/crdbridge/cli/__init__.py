"""The command line. Each module here has a `command`, which imports what it needs when it runs."""

import sys
from importlib import import_module
from importlib.metadata import version
from typing import Annotated

import typer

from crdbridge.cli.help import Command, Commands
from crdbridge.cli.terminal import checked_output, say
from crdbridge_converters.errors import CrdbridgeError, InputError

_GROUPS = {
    "Writing converters": ("init", "convert", "verify", "dev"),
    "Running the webhook": ("package", "serve", "wait"),
    "Changing a CRD": ("check", "apply", "migrate", "retire"),
    "Repairing and uninstalling": ("doctor", "detach"),
    "Legacy v1beta1 CRDs": ("modernize", "bundle"),
    "Settings": ("completion",),
}
# Each command, and its group in --help.
COMMANDS = {name: group for group, names in _GROUPS.items() for name in names}
_TAKE_SEVERAL = ("--objects", "--golden", "--golden-from", "--allow")


def _spread(args: list[str]) -> list[str]:
    """`--objects a b` as `--objects a --objects b`, so that a shell's glob works."""
    spread: list[str] = []
    flag = None
    for index, arg in enumerate(args):
        if arg == "--":
            return spread + args[index:]
        if arg.startswith("-") and arg != "-":
            flag = arg if arg in _TAKE_SEVERAL else None
        elif flag and spread[-1] != flag:
            spread.append(flag)
        spread.append(arg)
    return spread


def _root(
    context: typer.Context,
    show: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """Change a Kubernetes CRD's version without an outage or a lost field."""
    if show:
        print(version("crdbridge"))
        raise typer.Exit
    if context.invoked_subcommand is None:
        print(context.get_help())
        raise typer.Exit(2)


def main() -> None:
    app = typer.Typer(
        cls=Commands,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["--help", "-h"]},
    )
    app.callback(invoke_without_command=True)(_root)
    for name in [name for name in sys.argv[1:2] if name in COMMANDS] or COMMANDS:
        module = import_module(f"crdbridge.cli.{name}")
        app.command(name, cls=Command, rich_help_panel=COMMANDS[name])(module.command)
    try:
        with checked_output():
            app(_spread(sys.argv[1:]), prog_name="crdbridge")
    except CrdbridgeError as error:
        say(f"error: {error}")
        sys.exit(2 if isinstance(error, InputError) else 1)
