"""Running `detach` for each CRD, and saying how it ended."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

from crdbridge.catalogue import Id
from crdbridge.cli.progress import Display
from crdbridge.cluster.api_errors import ConversionFailed
from crdbridge.cluster.client import Cluster
from crdbridge.findings import Finding
from crdbridge.lifecycle.goals.detachment import Detachment, Unserving, why_left_alone
from crdbridge.lifecycle.loop import Goal
from crdbridge.lifecycle.rewriting.all_objects import ConversionFails, RewriteOptions
from crdbridge.lifecycle.runner import Runner, Unsafe
from crdbridge.loader.apps import load_app
from crdbridge.loader.resource import registry_of
from crdbridge.safety import fixes
from crdbridge.state import records, versions
from crdbridge.state.live_crds import find_crd
from crdbridge_converters.errors import CrdbridgeError, InputError
from crdbridge_converters.registry import Registry
from crdbridge_converters.values import show


@dataclass
class Request:
    unserve: bool
    apps: list[str]
    owner: str | None
    settle: float
    rate: float
    dry_run: bool
    allow: Collection[str]

    @property
    def shows_values(self) -> bool:
        """With `--owner` it is an uninstall's hook, whose output others read."""
        return self.owner is None

    def converters_for(self, name: str) -> Registry | None:
        # An installation may still own a CRD that its latest release does not convert.
        if self.apps and name not in self._registries and not self.owner:
            converted = ", ".join(self._registries)
            raise InputError(f"{', '.join(self.apps)} converts {converted}, and not {show(name, 260)}")
        return self._registries.get(name)

    @cached_property
    def _registries(self) -> dict[str, Registry]:
        """Loaded late, so that a release whose converters never loaded can be uninstalled."""
        return {each.crd.name: each for app in self.apps for each in map(registry_of, load_app(app))}


class _Quiet(Display):
    def show(self, findings: list[Finding]) -> None:
        """A plain `detach` has at most one, and its error says it."""


def detach_all(names: list[str], request: Request, kubeconfig: str | None, context: str | None) -> None:
    """One CRD's failure does not stop the others."""
    cluster = Cluster(kubeconfig, context)
    failures: list[CrdbridgeError] = []
    for name in names:
        try:
            print(_detach(cluster, name, request), flush=True)
        except CrdbridgeError as error:
            failures.append(error)
    if len(failures) == 1 and not request.owner:
        raise failures[0]
    if failures:
        messages = (each.text(request.shows_values) for each in failures)
        way_out = [_uninstalling_anyway(request.owner)] if request.owner else []
        raise CrdbridgeError("\n".join([*dict.fromkeys(messages), *way_out]))


def _detach(cluster: Cluster, name: str, request: Request) -> str:
    if request.owner and (reason := why_left_alone(find_crd(cluster, name), request.owner)):
        return f"Left {name} alone: {reason}"
    with Display() as display:
        if request.unserve:
            return _unserve(cluster, name, request, display)
        runner = Runner(cluster, name, _Quiet(), RewriteOptions(), request.allow)
        try:
            return (
                _pursue(runner, Detachment(), request) or f"Detached {name}: it has no webhook and no owner"
            )
        except Unsafe as unsafe:
            [finding] = unsafe.errors
            raise CrdbridgeError(
                f"{name} still needs its webhook: {finding.message}. To stop serving what needs it until a "
                f"reinstall, add --unserve. To remove that for good, first run: {finding.fix}"
            ) from None


def _unserve(cluster: Cluster, name: str, request: Request, display: Display) -> str:
    options = RewriteOptions(request.rate, request.converters_for(name), shows_values=request.shows_values)
    runner = Runner(cluster, name, display, options, request.allow)
    try:
        if preview := _pursue(runner, Unserving(request.settle, options.registry), request):
            return preview
    except (ConversionFails, ConversionFailed) as error:
        if versions.stored(runner.crd) == [runner.crd.storage]:
            raise
        cause = error.cause if isinstance(error, ConversionFails) else error.text(request.shows_values)
        advice = fixes.bringing_a_webhook_back(runner.crd)
        raise CrdbridgeError(
            f"{name} is not detached: {advice}, and run this again. The cause: {cause}"
        ) from None
    except Unsafe as unsafe:
        if all(finding.id == Id.WEBHOOK_NEEDED for finding in unsafe.errors):
            raise CrdbridgeError(
                f"{name} was written to meanwhile, and keeps its webhook. Run this again"
            ) from None
        raise CrdbridgeError(f"{name} keeps its webhook, for the errors above") from None
    unserved = ", ".join(records.listed(runner.crd, records.UNSERVED))
    later = f". Installing crdbridge again serves {unserved} too" if unserved else ""
    return f"Detached {name}: it has no webhook, and serves {', '.join(runner.crd.served)}{later}"


def _pursue(runner: Runner, goal: Goal, request: Request) -> str | None:
    """What a dry run has to say, or None once the goal is met."""
    if request.dry_run:
        steps = [f"Would {action.description}" for action in runner.preview(goal)]
        return "\n".join([f"{runner.crd.name}:", *(steps or ["Would change nothing"])])
    runner.run(goal)
    return None


def _uninstalling_anyway(owner: str) -> str:
    namespace = owner.partition("/")[0]
    return (
        "Mend that and uninstall again, which goes on from here. To uninstall anyway: "
        f"helm uninstall RELEASE --namespace {namespace} --no-hooks. Objects of a CRD that is not detached "
        "then cannot be applied, until you reinstall or follow `crdbridge doctor`"
    )
