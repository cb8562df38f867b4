"""`crdbridge init`."""

import shlex
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from crdbridge.cli.options import WEBHOOK_HELP, Context, Kubeconfig, WebhookCa, expect_webhook_for
from crdbridge.cli.terminal import printable, say
from crdbridge_converters.errors import InputError

if TYPE_CHECKING:
    from crdbridge.cli.webhooks import Webhooks


def command(
    crd_file: Annotated[
        str,
        typer.Argument(
            metavar="CRD_FILE",
            help="A CRD with several versions, or - for standard input. With --undecided, an APP.",
        ),
    ],
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Where to write. By default, the CRD's plural.")
    ] = None,
    rules: Annotated[bool, typer.Option("--rules", help="Write a rules file in YAML, not Python.")] = False,
    webhook: Annotated[
        str | None,
        typer.Option(
            "--webhook", metavar="WEBHOOK", help=f"Learn a rules file from a running webhook. {WEBHOOK_HELP}"
        ),
    ] = None,
    webhook_ca: WebhookCa = None,
    objects: Annotated[
        list[str] | None,
        typer.Option(metavar="FILE...", help="Real objects to test the learned rules on too."),
    ] = None,
    seed: Annotated[int, typer.Option(metavar="N", help="Another seed learns from other objects.")] = 0,
    undecided: Annotated[
        bool,
        typer.Option("--undecided", help="Write nothing. List the differences that an APP's rules leave."),
    ] = False,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Write a starting project that lists each difference between a CRD's versions.

    Example: crdbridge init crd.yaml --rules --out crontabs

    Example: crdbridge init crd.yaml --rules --webhook cluster

    Example: crdbridge init --undecided crontabs
    """
    expect_webhook_for(webhook, webhook_ca, kubeconfig, context)
    if webhook is None and (objects or seed):
        raise InputError("--objects and --seed are for learning from a webhook: add --webhook")
    if undecided and (out or rules or webhook is not None):
        raise InputError(
            "--undecided only prints, in the APP's own form: leave out --out, --rules and --webhook"
        )
    if undecided:
        _list_undecided(crd_file)
    elif webhook is None:
        _write_project(crd_file, out, rules_file=rules)
    else:
        from crdbridge.cli.progress import Display
        from crdbridge.cli.webhooks import Webhooks

        with Display() as display:
            _learn(
                crd_file,
                out,
                Webhooks(webhook, webhook_ca, kubeconfig, context, display),
                objects or [],
                seed,
            )


def _list_undecided(app: str) -> None:
    from crdbridge.loader.apps import load_app
    from crdbridge.loader.resource import registry_of
    from crdbridge.scaffold.undecided import undecided_lines
    from crdbridge_converters.registry import ADDS_MISSING_STEPS

    ADDS_MISSING_STEPS.set(True)
    with redirect_stdout(sys.stderr):  # A converter's print() must not end up among the rules.
        resources = load_app(app)
    # An XRD's claim has the steps of its composite resource.
    registries = {id(each.steps): each for each in map(registry_of, reversed(resources))}
    lines = [line for registry in reversed(registries.values()) for line in undecided_lines(registry, app)]
    text = "\n".join(lines).rstrip() or "## There are no steps."
    sys.stdout.buffer.write(f"{printable(text)}\n".encode())


def _write_project(crd_file: str, out: Path | None, *, rules_file: bool) -> None:
    from crdbridge.scaffold.project import convertible_crds, plan, write

    source = convertible_crds(crd_file)
    project = plan(source, rules_file=rules_file)
    folder = out or Path(project.name)
    written = write(project, folder)
    for reason in source.skipped:
        say(f"skipped: {reason}")
    app = shlex.quote(str(folder / project.app))
    lines = [
        *(f"wrote {path}" for path in written),
        "",
        "Next:",
        f"  1. Decide each commented difference in {app}",
        f"  2. List those that are left:  crdbridge init --undecided {app}",
        f"  3. Test the conversions:      crdbridge verify {app} --strict",
        f"  4. Try them on an apiserver:  crdbridge dev {app}",
    ]
    print(printable("\n".join(lines)))


def _learn(crd_file: str, out: Path | None, webhooks: "Webhooks", objects: list[str], seed: int) -> None:
    from crdbridge.findings import first_few
    from crdbridge.learn.rules_text import Learner
    from crdbridge.scaffold.project import convertible_crds, new_files, plan, write
    from crdbridge.verify.real_objects import read_given
    from crdbridge_converters.schema.pruning import as_stored

    source = convertible_crds(crd_file)
    empty = plan(source, rules_file=True, learned=lambda crd: [])
    folder = out or Path(empty.name)
    new_files(empty, folder)  # A folder that is taken is refused before the learning, and not after it.
    crds = list(source.files.values())
    given = [
        as_stored(crd.schemas[version], obj)
        for obj in read_given(objects, crds)
        for crd in crds
        if (version := crd.version_of(obj))
    ]
    learner = Learner(seed, given)
    written = write(
        plan(source, rules_file=True, learned=lambda crd: learner.steps(webhooks.pipeline(crd))), folder
    )
    for reason in source.skipped:
        webhooks.display.say(f"skipped: {reason}")
    webhooks.display.say(f"learned {learner.changed - learner.left_open} of {learner.changed} changed fields")
    app, lost = shlex.quote(str(folder / empty.app)), list(dict.fromkeys(learner.lost))
    lines = [f"wrote {path}" for path in written]
    if lost:
        lines += [
            "",
            f"The webhook loses these on a round trip, and crdbridge carries them: {first_few(lost)}",
        ]
    lines += [
        "",
        "Next:",
        f"  1. {'Settle each TO DO in' if learner.left_open else 'Read'} {app}",
        f"  2. crdbridge check --app {app} --old-webhook {webhooks.as_arguments()} --allow zero-values",
        f"  3. crdbridge verify {app}",
    ]
    print(printable("\n".join(lines)))
    if learner.left_open:
        raise typer.Exit(1)
