"""`crdbridge completion`."""

from typing import Annotated, Literal

import typer
from typer._completion_classes import completion_init
from typer._completion_shared import get_completion_script

# The script runs crdbridge for each completion. Typer answers once its shells are registered, which it does
# by itself only along with two flags that edit the user's profile.
completion_init()


def command(
    shell: Annotated[
        Literal["bash", "zsh", "fish"], typer.Argument(metavar="SHELL", help="bash, zsh or fish.")
    ],
) -> None:
    """Print a script that completes commands and flags in a shell. Load it from your shell's profile.

    Example: source <(crdbridge completion bash)

    Example: source <(crdbridge completion zsh)

    Example: crdbridge completion fish | source
    """
    print(get_completion_script(prog_name="crdbridge", complete_var="_CRDBRIDGE_COMPLETE", shell=shell))
