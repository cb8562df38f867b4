"""`crdbridge doctor`."""

from typing import Annotated

import typer

from crdbridge.cli.options import Context, Kubeconfig, seconds
from crdbridge.cli.report import Allow, Output, report
from crdbridge_converters.errors import InputError

_LONGEST = 24 * 3600


def command(
    names: Annotated[
        list[str] | None, typer.Argument(metavar="[CRD_NAME...]", help="Every CRD, if none is named.")
    ] = None,
    output: Output = "text",
    allow: Allow = None,
    timeout: Annotated[str, typer.Option(metavar="DURATION", help="How long to spend on each CRD.")] = "60s",
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Say what is wrong with a cluster's conversions, and how to mend it. It changes nothing.

    Example: crdbridge doctor crontabs.example.com
    """
    from crdbridge.cluster.client import Cluster
    from crdbridge.doctor.all_checks import examine
    from crdbridge.doctor.checked_crd import Shell
    from crdbridge.findings import waive

    patience = seconds("--timeout", timeout)
    if not 1 <= patience <= _LONGEST:
        raise InputError("--timeout must be between 1s and 24h")
    findings = examine(Cluster(kubeconfig, context), names or [], Shell(kubeconfig, context), patience)
    report(waive(findings, allow or ()), output)
