"""`crdbridge package`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from crdbridge.cli.options import App, semantic
from crdbridge.cli.terminal import printable, say
from crdbridge_converters.errors import InputError


def command(
    app: App,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where to write. It may hold an earlier package.")],
    image: Annotated[
        str | None,
        typer.Option("--image", metavar="IMAGE", help="Where you will push the image, with its tag."),
    ] = None,
    release: Annotated[
        str | None, typer.Option(metavar="VERSION", help="The semantic version of your converters.")
    ] = None,
    olm: Annotated[bool, typer.Option("--olm", help="Write the parts of an OLM bundle too.")] = False,
    include: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help="Another file that your functions read or import. Repeatable."),
    ] = None,
) -> None:
    """Write a Helm chart, a kustomize base and a Dockerfile that deploy an APP.

    Example: crdbridge package crontabs --out deploy --image registry.example.com/crontabs:1 --release 1.0.0
    """
    from crdbridge.packaging.app_files import find_app_files
    from crdbridge.packaging.contents import package
    from crdbridge.packaging.output_folder import write_folder

    try:
        found = find_app_files(app, include or [])
        made = package(found, image, release and semantic(release), olm)
    except OSError as error:
        raise InputError(f"{error.filename or app}: {error.strerror}") from None
    write_folder(made.files, out)

    if made.missing_modules:
        say(
            f"warning: the APP imports {', '.join(made.missing_modules)}, which the image may lack: "
            f"list what provides them in {found.folder / 'requirements.txt'}, and run this again"
        )
    forms = ", ".join(str(out / each) for each in ("chart", "kustomize", *["olm"] * olm))
    lines = [
        f"wrote {forms} and {out / 'Dockerfile'}, for {', '.join(sorted(found.crds))}",
        f"The {'image' if made.why_in_image else 'chart'} holds {', '.join(made.app_files)}.",
    ]
    if made.why_in_image:
        lines.append(f"The chart cannot hold the APP: {made.why_in_image}.")
        lines.append("So build the image again for each release, under a new tag.")
    if made.requirements:
        lines.append(f"The image installs {made.requirements}.")
    context, chart, base = (shlex.quote(str((out / each).absolute())) for each in ("", "chart", "kustomize"))
    unset = ["image.repository=REPOSITORY,image.tag=TAG"] * (not image) + ["release=1.0.0"] * (not release)
    lines += [
        "",
        "Next:" if image else "Next, with a REPOSITORY that your cluster can pull from:",
        f"  docker build --tag {image or 'REPOSITORY:TAG'} {context}",
        f"  docker push {image or 'REPOSITORY:TAG'}",
        f"  helm upgrade --install NAME {chart}" + f" \\\n    --set-string {','.join(unset)}" * bool(unset),
        f"or in place of Helm:  kubectl apply --kustomize {base}"
        if image
        else "Give --image to use the kustomize base as it is.",
    ]
    print(printable("\n".join(lines)))
