"""`crdbridge convert`."""

import sys
from contextlib import redirect_stdout
from typing import Annotated, Literal

import typer

from crdbridge.cli.options import App, Files
from crdbridge.cli.terminal import say
from crdbridge_converters.errors import InputError


def command(
    app: App,
    files: Files,
    to: Annotated[str, typer.Option(metavar="VERSION", help="The version to convert to.")],
    output: Annotated[
        Literal["yaml", "json"] | None,
        typer.Option("--output", "-o", help="YAML by default. JSON is one object a line."),
    ] = None,
    in_place: Annotated[
        bool, typer.Option("--in-place", help="Edit the files, keeping their comments.")
    ] = False,
    no_carry: Annotated[
        bool, typer.Option("--no-carry", help="Drop what VERSION cannot hold, instead of annotating it.")
    ] = False,
) -> None:
    """Convert manifests to another version, with no cluster. Other kinds pass through.

    Example: crdbridge convert converters.py manifests/ --to v1 --in-place
    """
    from crdbridge.convert.file_converter import FileConverter
    from crdbridge.documents.writing import dump_yaml
    from crdbridge.loader.apps import load_app
    from crdbridge.loader.resource import registry_of
    from crdbridge_converters.values import encode

    if in_place and output:
        raise InputError("--in-place keeps each file's format, so it takes no --output")
    resources = load_app(app)
    if no_carry:
        for resource in resources:
            registry_of(resource).carry = False
    converter = FileConverter(resources, to)
    objects = []
    with redirect_stdout(sys.stderr):  # A converter's print() must not end up in the manifests.
        if in_place:
            for file in converter.rewrite(files):
                say(f"converted {file}")
        else:
            objects = converter.objects(files)
    for reason in converter.skipped:
        say(f"skipped {reason}")
    if not converter.matched:
        kinds = ", ".join(f"{crd.kind}.{crd.group}" for crd in (registry_of(each).crd for each in resources))
        say(f"warning: nothing to convert: found no {kinds}")
    lines = (encode(obj) + b"\n" for obj in objects)
    sys.stdout.buffer.write(b"".join(lines) if output == "json" else dump_yaml(objects).encode())
    sys.stdout.flush()
