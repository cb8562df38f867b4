"""`crdbridge verify`."""

import os
from contextlib import redirect_stdout
from typing import Annotated

import typer

from crdbridge.cli.options import CLUSTER, App, Context, Kubeconfig
from crdbridge.cli.report import FINDINGS, Allow, Output, report
from crdbridge.cli.terminal import say
from crdbridge_converters.errors import InputError


def command(
    app: App,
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
    """
    from crdbridge.cluster.client import Cluster
    from crdbridge.loader.apps import load_app
    from crdbridge.loader.resource import pipeline_of
    from crdbridge.verify.faults import judged
    from crdbridge.verify.real_objects import read_given, read_goldens, stored_in
    from crdbridge.verify.verification import Verification

    if (kubeconfig or context) and not cluster:
        raise InputError("--kubeconfig and --context say which cluster to read: add --cluster")

    findings = []
    # A converter's print() would repeat thousands of times, and break `-o json`.
    with open(os.devnull, "w") as nowhere, redirect_stdout(nowhere):
        pipelines = [pipeline_of(resource) for resource in load_app(app)]
        crds = [pipeline.crd for pipeline in pipelines]
        given = read_given(objects or (), crds)
        goldens = read_goldens(golden or (), pipelines, golden_from or [])
        for pipeline in pipelines:
            verification = Verification(pipeline, seed)
            stored = stored_in(Cluster(kubeconfig, context), pipeline.crd) if cluster else ()
            findings += verification.run(given, stored, goldens)
            tried = f"{verification.generated} generated objects and {verification.given} real"
            if verification.pairs:
                tried += f", and {verification.pairs} from goldens"
            say(f"{pipeline.crd.name}: tried {tried}")
    report(judged(findings, allow or (), crds, strict=strict), output)
