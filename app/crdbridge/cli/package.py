"""`crdbridge package`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from crdbridge.cli.options import App
from crdbridge.cli.terminal import printable, say
from crdbridge_converters.errors import InputError


def command(
    app: App,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where to write. It may hold an earlier package.")],
    include: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help="Another file that your functions read or import. Repeatable."),
    ] = None,
) -> None:
    """Write a Helm chart and a Dockerfile that deploy an APP.

    Example: crdbridge package crontabs --out deploy
    """
    from crdbridge.packaging.app_files import find_app_files
    from crdbridge.packaging.contents import package
    from crdbridge.packaging.output_folder import write_folder

    try:
        found = find_app_files(app, include or [])
        made = package(found)
    except OSError as error:
        raise InputError(f"{error.filename or app}: {error.strerror}") from None
    write_folder(made.files, out)

    if made.missing_modules:
        say(
            f"warning: the APP imports {', '.join(made.missing_modules)}, which the image may lack: "
            f"list what provides them in {found.folder / 'requirements.txt'}, and run this again"
        )
    lines = [
        f"wrote {out / 'chart'} and {out / 'Dockerfile'}, for {', '.join(sorted(found.crds))}",
        f"The {'image' if made.why_in_image else 'chart'} holds {', '.join(made.app_files)}.",
    ]
    if made.why_in_image:
        lines.append(f"The chart cannot hold the APP: {made.why_in_image}.")
        lines.append("So build the image again for each release, under a new tag.")
    if made.requirements:
        lines.append(f"The image installs {made.requirements}.")
    context, chart = (shlex.quote(str(path.absolute())) for path in (out, out / "chart"))
    lines += [
        "",
        "Next, with a REPOSITORY that your cluster can pull from:",
        f"  docker build --tag REPOSITORY:TAG {context}",
        "  docker push REPOSITORY:TAG",
        f"  helm upgrade --install NAME {chart} \\",
        "    --set-string image.repository=REPOSITORY,image.tag=TAG,release=1.0.0",
    ]
    print(printable("\n".join(lines)))
