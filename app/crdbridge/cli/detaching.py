"""Running `detach` for each CRD, and saying how it ended."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from crdbridge.catalogue import Id
from crdbridge.cli.progress import Display
from crdbridge.cluster import urls
from crdbridge.cluster.api_errors import ConversionFailed, Forbidden, NotFound
from crdbridge.cluster.client import Cluster
from crdbridge.cluster.retrying import on_conflict
from crdbridge.findings import Finding
from crdbridge.lifecycle.checking import registries_in
from crdbridge.lifecycle.goals.detachment import Detachment, Unserving, why_left_alone
from crdbridge.lifecycle.loop import Goal
from crdbridge.lifecycle.rewriting.all_objects import ConversionFails, RewriteOptions
from crdbridge.lifecycle.runner import Runner, Unsafe
from crdbridge.safety import fixes
from crdbridge.state import hooks, records, versions
from crdbridge.state.live_crds import find_crd
from crdbridge.state.replicas import LABEL
from crdbridge_converters.errors import CrdbridgeError, InputError
from crdbridge_converters.registry import Registry
from crdbridge_converters.values import Object, show


class _Quiet(Display):
    def show(self, findings: list[Finding]) -> None:
        """A plain `detach` has at most one, and its error says it."""


@dataclass
class Detaching:
    cluster: Cluster
    unserve: bool
    apps: list[str]
    owner: str | None
    """Given by an uninstall's hook, whose output others read. It then shows no values."""
    settle: float
    rate: float
    dry_run: bool
    allow: Collection[str]

    def run(self, names: list[str]) -> None:
        """One CRD's failure does not stop the others."""
        failures: list[CrdbridgeError] = []
        for name in dict.fromkeys(names):
            try:
                print(self._unserve(name) if self.unserve else self._detach(name), flush=True)
            except CrdbridgeError as error:
                failures.append(error)
        if len(failures) == 1 and not self.owner:
            raise failures[0]
        messages = list(dict.fromkeys(each.text(not self.owner) for each in failures))
        if messages and self.owner:
            messages.append(
                "Mend that and uninstall again, which goes on from here. To uninstall anyway: "
                f"helm uninstall RELEASE --namespace {self.owner.partition('/')[0]} --no-hooks. Objects of a "
                "CRD that is not detached then cannot be applied, until you reinstall or follow "
                "`crdbridge doctor`"
            )
        if messages:
            raise CrdbridgeError("\n".join(messages))

    def _detach(self, name: str) -> str:
        runner = Runner(self.cluster, name, _Quiet(), RewriteOptions(), self.allow)
        installation = records.installation(runner.crd)
        try:
            if self.dry_run:
                return _preview(runner, Detachment())
            runner.run(Detachment())
        except Unsafe as unsafe:
            [finding] = unsafe.errors
            raise CrdbridgeError(
                f"{name} still needs its webhook: {finding.message}. To stop serving what needs it until a "
                f"reinstall, add --unserve. To remove that for good, first run: {finding.fix}"
            ) from None
        return f"Detached {name}: it has no webhook and no owner{self._unhook(name, installation)}"

    def _unserve(self, name: str) -> str:
        if self.owner and (reason := why_left_alone(find_crd(self.cluster, name), self.owner)):
            return f"Left {name} alone: {reason}"
        # An installation may still own a CRD that its latest release does not convert.
        if self.apps and name not in self._registries and not self.owner:
            converted = ", ".join(self._registries)
            raise InputError(f"{', '.join(self.apps)} converts {converted}, and not {show(name, 260)}")
        options = RewriteOptions(self.rate, self._registries.get(name), shows_values=not self.owner)
        goal = Unserving(self.settle, options.registry)
        with Display() as display:
            runner = Runner(self.cluster, name, display, options, self.allow)
            installation = records.installation(runner.crd)
            try:
                if self.dry_run:
                    return _preview(runner, goal)
                runner.run(goal)
            except (ConversionFails, ConversionFailed) as error:
                if versions.stored(runner.crd) == [runner.crd.storage]:
                    raise
                cause = error.cause if isinstance(error, ConversionFails) else error.text(not self.owner)
                advice = f"{fixes.bringing_a_webhook_back(runner.crd)}, and run this again"
                raise CrdbridgeError(f"{name} is not detached: {advice}. The cause: {cause}") from None
            except Unsafe as unsafe:
                message = f"{name} keeps its webhook, for the errors above"
                if all(finding.id == Id.WEBHOOK_NEEDED for finding in unsafe.errors):
                    message = f"{name} was written to meanwhile, and keeps its webhook. Run this again"
                raise CrdbridgeError(message) from None
        unserved = ", ".join(records.listed(runner.crd, records.UNSERVED))
        later = f". Installing crdbridge again serves {unserved} too" if unserved else ""
        left = self._unhook(name, installation)
        return f"Detached {name}: it has no webhook, and serves {', '.join(runner.crd.served)}{later}{left}"

    def _unhook(self, name: str, installation: tuple[str, str] | None) -> str:
        """Takes the CRD out of the admission hook, now that no replica puts it back. Says what is left."""
        # The CRD names no owner if an earlier run was cut off just here, and kustomize picks its own name.
        selectors: list[Object] = [] if self.owner and installation else [{"labelSelector": LABEL}]
        if installation:
            selectors.insert(0, {"fieldSelector": f"metadata.name={hooks.name_for(*installation)}"})

        def attempt() -> None:
            lists = (
                self.cluster.request("GET", urls.mutating_webhooks(), **each)["items"] for each in selectors
            )
            for live in next(filter(None, lists), ()):
                entries = hooks.entries_in(live)
                if hooks.installation_of(live) and entries.pop(name, None):
                    with suppress(NotFound):
                        hooks.write(self.cluster, live, entries)

        try:
            on_conflict(self.cluster.clock, attempt)
        except Forbidden:
            if installation and not self.owner:  # An uninstall deletes the chart's configuration anyway.
                what = f"the {hooks.KIND} {hooks.name_for(*installation)}"
                return f". You may not edit {what}: running replicas do, or else have it deleted"
        return ""

    @cached_property
    def _registries(self) -> dict[str, Registry]:
        """Loaded late, so that a release whose converters never loaded can be uninstalled."""
        return {name: registry for app in self.apps for name, registry in registries_in(app).items()}


def _preview(runner: Runner, goal: Goal) -> str:
    steps = [f"Would {action.description}" for action in runner.preview(goal)]
    return "\n".join([f"{runner.crd.name}:", *(steps or ["Would change nothing"])])
