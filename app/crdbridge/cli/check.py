"""`crdbridge check`."""

import sys
from contextlib import redirect_stdout
from functools import partial
from typing import Annotated

import typer

from crdbridge.cli.options import (
    APP_HELP,
    WEBHOOK_HELP,
    Context,
    Kubeconfig,
    WebhookCa,
    expect_one_stdin,
    expect_webhook_for,
)
from crdbridge.cli.report import Allow, Output, report
from crdbridge_converters.errors import InputError


def command(
    new_file: Annotated[
        str | None,
        typer.Argument(
            metavar="[NEW_FILE]", help="The new CRDs: a file or a folder. By default, those of --app."
        ),
    ] = None,
    old: Annotated[
        str | None, typer.Option(metavar="FILE", help="Compare with this, offline, and not with the cluster.")
    ] = None,
    objects: Annotated[
        list[str] | None,
        typer.Option(
            metavar="FILE...", help="Objects to judge too: files, folders, or - for standard input."
        ),
    ] = None,
    app: Annotated[
        str | None, typer.Option("--app", metavar="APP", help=f"The new converters. {APP_HELP}")
    ] = None,
    old_app: Annotated[
        str | None,
        typer.Option(
            metavar="APP",
            help="Compare with these converters and their CRDs, offline, on generated objects too.",
        ),
    ] = None,
    old_webhook: Annotated[
        str | None,
        typer.Option(metavar="WEBHOOK", help=f"As --old-app, with a running webhook. {WEBHOOK_HELP}"),
    ] = None,
    webhook_ca: WebhookCa = None,
    exact: Annotated[
        bool, typer.Option("--exact", help="Have a local kube-apiserver judge each object.")
    ] = False,
    olm: Annotated[
        bool, typer.Option("--olm", help="OLM installs it, and so changes the CRD before the pods.")
    ] = False,
    allow: Allow = None,
    output: Output = "text",
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Say whether a change of a CRD or its converters harms its objects or its clients. Only reads.

    Example: crdbridge check crd.yaml --old released/crd.yaml --objects samples/

    Example: crdbridge check --app converters.py --context staging
    """
    from crdbridge.cli.progress import Display
    from crdbridge.cluster.client import Cluster
    from crdbridge.findings import waivers
    from crdbridge.lifecycle.checking import OldApp, check_files
    from crdbridge.verify.valid_objects import examples

    if new_file is None and app is None:
        raise InputError("nothing to check: give NEW_FILE, the new CRDs, or --app APP, the new converters")
    if old_app is not None and app is None:
        raise InputError("--old-app compares two APPs: give the new one with --app")
    if old_webhook is not None and (app is None or old_app is not None):
        raise InputError("--old-webhook is compared with an APP: give --app, and no --old-app")
    expect_webhook_for(old_webhook, webhook_ca, old_webhook and (kubeconfig or context))
    if "-" in (app, old_app):
        raise InputError("an APP cannot be read from standard input: give its path")
    if "" in (new_file, old, app, old_app):
        raise InputError("NEW_FILE, --old, --app and --old-app cannot be empty")
    if (old_app or old) and (kubeconfig or context) and not old_webhook:
        offline = "--old-app compares two APPs" if old_app else "--old compares two files"
        raise InputError(f"{offline} and reads no cluster: drop it, or --kubeconfig and --context")
    expect_one_stdin(new_file, old, *(objects or ()))
    allowed = waivers(allow, only_known=True)
    against = OldApp(old_app, old, examples) if old_app else old or partial(Cluster, kubeconfig, context)
    # A converter's print() would break `-o json`.
    with redirect_stdout(sys.stderr), Display() as display:
        if app and old_webhook is not None:
            from crdbridge.cli.webhooks import Webhooks

            webhooks = Webhooks(old_webhook, webhook_ca, kubeconfig, context, display)
            against = OldApp(app, old, examples, lambda registry, crd: webhooks.pipeline(crd, registry))
        findings = check_files(new_file, against, objects or [], app, exact, allowed, display.advance, olm)
    report(findings, output)
