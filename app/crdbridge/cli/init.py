"""`crdbridge init`."""

import shlex
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated

import typer

from crdbridge.cli.terminal import printable, say
from crdbridge_converters.errors import InputError


def command(
    crd_file: Annotated[
        str,
        typer.Argument(
            metavar="CRD_FILE",
            help="A CRD with several versions, or - for standard input. With --undecided, an APP.",
        ),
    ],
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Where to write. By default, the CRD's plural.")
    ] = None,
    rules: Annotated[bool, typer.Option("--rules", help="Write a rules file in YAML, not Python.")] = False,
    undecided: Annotated[
        bool,
        typer.Option("--undecided", help="Write nothing. List the differences that an APP's rules leave."),
    ] = False,
) -> None:
    """Write a starting project that lists each difference between a CRD's versions.

    Example: crdbridge init crd.yaml --rules --out crontabs

    Example: crdbridge init --undecided crontabs
    """
    if not undecided:
        _write_project(crd_file, out, rules_file=rules)
    elif out or rules:
        raise InputError("--undecided only prints, in the APP's own form: leave out --out and --rules")
    else:
        _list_undecided(crd_file)


def _list_undecided(app: str) -> None:
    from crdbridge.loader.apps import load_app
    from crdbridge.loader.resource import registry_of
    from crdbridge.scaffold.undecided import undecided_lines
    from crdbridge_converters.registry import ADDS_MISSING_STEPS

    ADDS_MISSING_STEPS.set(True)
    with redirect_stdout(sys.stderr):  # A converter's print() must not end up among the rules.
        resources = load_app(app)
    lines = [line for resource in resources for line in undecided_lines(registry_of(resource), app)]
    text = "\n".join(lines).rstrip() or "## There are no steps."
    sys.stdout.buffer.write(f"{printable(text)}\n".encode())


def _write_project(crd_file: str, out: Path | None, *, rules_file: bool) -> None:
    from crdbridge.scaffold.project import plan, write

    project = plan(crd_file, rules_file=rules_file)
    folder = out or Path(project.name)
    written = write(project, folder)
    for reason in project.skipped:
        say(f"skipped: {reason}")
    app = shlex.quote(str(folder / project.app))
    lines = [
        *(f"wrote {path}" for path in written),
        "",
        "Next:",
        f"  1. Decide each commented difference in {app}",
        f"  2. List those that are left:  crdbridge init --undecided {app}",
        f"  3. Test the conversions:      crdbridge verify {app} --strict",
        f"  4. Try them on an apiserver:  crdbridge dev {app}",
    ]
    print(printable("\n".join(lines)))
