"""`crdbridge verify`."""

import os
from contextlib import redirect_stdout
from typing import Annotated

import typer

from crdbridge.cli.options import (
    APP_HELP,
    CLUSTER,
    WEBHOOK_HELP,
    Context,
    Kubeconfig,
    WebhookCa,
    expect_webhook_for,
)
from crdbridge.cli.report import FINDINGS, Allow, Output, report
from crdbridge_converters.errors import InputError


def command(
    app: Annotated[str, typer.Argument(metavar="APP", help=f"{APP_HELP} With --webhook, a file of CRDs.")],
    webhook: Annotated[
        str | None,
        typer.Option(
            "--webhook", metavar="WEBHOOK", help=f"Test a running webhook, with no APP. {WEBHOOK_HELP}"
        ),
    ] = None,
    webhook_ca: WebhookCa = None,
    objects: Annotated[
        list[str] | None,
        typer.Option(
            metavar="FILE...", help="Real objects to try too: files, folders, or - for standard input."
        ),
    ] = None,
    golden: Annotated[
        list[str] | None,
        typer.Option(metavar="DIR...", help="Folders of VERSION.yaml files that must convert to each other."),
    ] = None,
    golden_from: Annotated[
        list[str] | None, typer.Option(metavar="VERSION...", help="Convert goldens only from these versions.")
    ] = None,
    cluster: Annotated[
        bool,
        typer.Option("--cluster", help="Try the cluster's objects too. Only reads.", rich_help_panel=CLUSTER),
    ] = False,
    seed: Annotated[int, typer.Option(metavar="N", help="Another seed generates other objects.")] = 0,
    strict: Annotated[
        bool, typer.Option("--strict", help="Treat warnings as errors.", rich_help_panel=FINDINGS)
    ] = False,
    allow: Allow = None,
    output: Output = "text",
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Test the converters on objects generated from the schemas, and on real ones.

    Example: crdbridge verify converters.py --objects samples/

    Example: crdbridge verify converters.py --cluster --strict

    Example: crdbridge verify crd.yaml --webhook cluster
    """
    from crdbridge.cli.progress import Display
    from crdbridge.cluster.client import Cluster
    from crdbridge.loader.apps import load_app
    from crdbridge.loader.resource import pipeline_of
    from crdbridge.scaffold.project import convertible_crds
    from crdbridge.verify.faults import judged
    from crdbridge.verify.real_objects import read_given, read_goldens, stored_in
    from crdbridge.verify.verification import Verification
    from crdbridge.verify.webhook_checks import WebhookVerification
    from crdbridge.verify.webhook_pipeline import WebhookPipeline

    if (kubeconfig or context) and not cluster and webhook != "cluster":
        raise InputError("--kubeconfig and --context say which cluster to read: add --cluster")
    expect_webhook_for(webhook, webhook_ca)

    findings = []
    # A converter's print() would repeat thousands of times, and break `-o json`.
    with open(os.devnull, "w") as nowhere, redirect_stdout(nowhere), Display() as display:
        if webhook is None:
            pipelines = [pipeline_of(resource) for resource in load_app(app)]
        else:
            from crdbridge.cli.webhooks import Webhooks

            webhooks = Webhooks(webhook, webhook_ca, kubeconfig, context, display)
            pipelines = [webhooks.pipeline(crd) for crd in convertible_crds(app).files.values()]
        crds = [pipeline.crd for pipeline in pipelines]
        given = read_given(objects or (), crds)
        goldens = read_goldens(golden or (), pipelines, golden_from or [])
        for pipeline in pipelines:
            verification = (
                WebhookVerification(pipeline, seed)
                if isinstance(pipeline, WebhookPipeline)
                else Verification(pipeline, seed)
            )
            stored = stored_in(Cluster(kubeconfig, context), pipeline.crd) if cluster else ()
            findings += verification.run(given, stored, goldens)
            tried = f"{verification.generated} generated objects and {verification.given} real"
            if verification.pairs:
                tried += f", and {verification.pairs} from goldens"
            display.say(f"{pipeline.crd.name}: tried {tried}")
    report(judged(findings, allow or (), crds, strict=strict), output)
