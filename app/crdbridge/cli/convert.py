"""`crdbridge convert`."""

import sys
from contextlib import redirect_stdout
from functools import partial
from typing import Annotated, Literal

import typer

from crdbridge.cli.options import App, Files
from crdbridge.cli.terminal import say
from crdbridge_converters.errors import InputError

_output_option = partial(typer.Option, rich_help_panel="Output options")
_carry_option = partial(typer.Option, rich_help_panel="Carry options")


def command(
    app: App,
    files: Files,
    to: Annotated[str, typer.Option(metavar="VERSION", help="The version to convert to.")],
    exclude: Annotated[
        list[str] | None, typer.Option(metavar="GLOB", help="Files or folders to leave out. Repeatable.")
    ] = None,
    output: Annotated[
        Literal["yaml", "json"] | None,
        _output_option("--output", "-o", help="YAML by default. JSON is one object a line."),
    ] = None,
    in_place: Annotated[
        bool, _output_option("--in-place", help="Edit the files, keeping their comments.")
    ] = False,
    explain: Annotated[
        bool, _output_option("--explain", help="Show what each rule did, and what is carried and why.")
    ] = False,
    no_carry: Annotated[
        bool, _carry_option("--no-carry", help="Drop what VERSION cannot hold, and list it.")
    ] = False,
    no_carry_spelling: Annotated[
        bool,
        _carry_option("--no-carry-spelling", help="Carry data, but not a spelling such as 90s for 1m30s."),
    ] = False,
) -> None:
    """Convert manifests to another version, with no cluster. Other kinds pass through.

    Example: crdbridge convert converters.py manifests/ --to v1 --in-place
    """
    from crdbridge.convert.file_converter import FileConverter
    from crdbridge.documents.reading import STDIN
    from crdbridge.documents.writing import dump_yaml
    from crdbridge.loader.apps import load_app
    from crdbridge.loader.resource import registry_of
    from crdbridge_converters.values import encode

    if in_place and output:
        raise InputError("--in-place keeps each file's format, so it takes no --output")
    if in_place and STDIN in files:
        raise InputError("--in-place needs files, not standard input")
    resources = load_app(app)
    if no_carry:
        for resource in resources:
            registry_of(resource).carry = False
    converter = FileConverter(
        resources,
        to,
        files,
        exclude or (),
        carry_spellings=not no_carry_spelling,
        explain=say if explain else None,
    )
    objects = []
    with redirect_stdout(sys.stderr):  # A converter's print() must not end up in the manifests.
        if in_place:
            for file in converter.rewrite():
                say(f"converted {file}")
        else:
            objects = converter.objects()
    for line in converter.notes:
        say(line)
    lines = (encode(obj) + b"\n" for obj in objects)
    sys.stdout.buffer.write(b"".join(lines) if output == "json" else dump_yaml(objects).encode())
