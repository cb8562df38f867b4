"""Arguments and flags that several commands share."""

from typing import Annotated

import typer

from crdbridge_converters.durations import SECOND, UNITS, parse_duration
from crdbridge_converters.errors import InputError
from crdbridge_converters.values import show

APP_HELP = "A .py file, a rules file, a folder of them, or module[:attribute]."
CLUSTER = "Cluster options"

App = Annotated[str, typer.Argument(metavar="APP", help=APP_HELP)]
Files = Annotated[
    list[str], typer.Argument(metavar="FILE...", help="Files, folders, or - for standard input.")
]
CrdName = Annotated[str, typer.Argument(metavar="CRD_NAME", help="Such as crontabs.example.com.")]
Kubeconfig = Annotated[
    str | None, typer.Option(metavar="FILE", help="The kubeconfig, as in kubectl.", rich_help_panel=CLUSTER)
]
Context = Annotated[
    str | None, typer.Option(metavar="NAME", help="The kubeconfig's context.", rich_help_panel=CLUSTER)
]
WEBHOOK_HELP = "A URL, or `cluster` for the one that the live CRD names."
WebhookCa = Annotated[
    str | None, typer.Option(metavar="FILE", help="The webhook's certificate authority, in PEM.")
]


def expect_webhook_for(webhook: str | None, ca: str | None, *cluster_flags: str | None) -> None:
    """`cluster_flags` are those that nothing but a webhook in a cluster would use."""
    if ca is not None and webhook is None:
        raise InputError("--webhook-ca is for a webhook, and none is given")
    if any(cluster_flags) and webhook != "cluster":
        raise InputError("--kubeconfig and --context say which cluster to read, and nothing here reads one")


def seconds(flag: str, text: str) -> float:
    """A Go duration, with `d` for days too."""
    try:
        nanoseconds = parse_duration(text, {**UNITS, "d": 24 * UNITS["h"]})
    except ValueError as error:
        raise InputError(f"{flag}: {show(text)} {error}") from None
    if nanoseconds < 0:
        raise InputError(f"{flag} cannot be negative")
    return nanoseconds / SECOND


def semantic(text: str) -> str:
    import semver

    try:
        return str(semver.Version.parse(text.removeprefix("v"), optional_minor_and_patch=True))
    except ValueError:
        raise InputError(f"--release is a semantic version such as 1.4.0, not {show(text)}") from None


def expect_one_stdin(*files: str | None) -> None:
    if files.count("-") > 1:
        raise InputError("standard input can be read only once: give - for one of the files")
