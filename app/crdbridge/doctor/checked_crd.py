"""One CRD that is being checked, and the wording that its findings share."""

import shlex
from dataclasses import dataclass
from typing import Any, NamedTuple

from crdbridge.catalogue import Id, Severity
from crdbridge.doctor.reader import Reader
from crdbridge.findings import Finding
from crdbridge.safety import fixes
from crdbridge.safety.fixes import Command
from crdbridge.safety.without_webhook import needs_webhook
from crdbridge.state import records, versions
from crdbridge_converters.crd import Crd
from crdbridge_converters.values import Object, encode


@dataclass(frozen=True)
class Shell:
    """Writes commands for the cluster that was examined, which need not be the current one."""

    kubeconfig: str | None = None
    context: str | None = None

    def __call__(self, *words: str) -> str:
        context_flag = "--kube-context" if words[0] == "helm" else "--context"
        chosen = {"--kubeconfig": self.kubeconfig, context_flag: self.context}
        return shlex.join([*words, *(f"{flag}={value}" for flag, value in chosen.items() if value)])

    def events(self, namespace: str) -> str:
        held_back = "--field-selector=reason=HeldBack"
        return self("kubectl", "get", "events", f"--namespace={namespace}", held_back)

    def chain(self, *commands: Command) -> str:
        return " && ".join(self(*command) for command in commands)


class Leaving(NamedTuple):
    """How to do without the webhook."""

    advice: str
    command: str | None
    """None where it takes a webhook first."""


@dataclass(frozen=True)
class CheckedCrd:
    crd: Crd
    shell: Shell
    reader: Reader

    @property
    def owner(self) -> tuple[str, str] | None:
        """The namespace and name of the crdbridge installation that keeps the stanza."""
        return records.installation(self.crd)

    @property
    def outage(self) -> Severity:
        """How bad a broken webhook is. A kind with one version is never converted."""
        return "error" if len(self.crd.versions) > 1 else "warning"

    @property
    def leaving(self) -> Leaving:
        """Of a CRD whose webhook does not answer."""
        crd, condition = self.crd, "If the webhook is gone for good"
        if not needs_webhook(crd):
            return Leaving(f"{condition}, detach the CRD", self.crdbridge("detach"))
        if versions.stored(crd) != [crd.storage]:
            return Leaving(f"It cannot be detached as it is: {fixes.bringing_a_webhook_back(crd)}", None)
        advice = (
            f"{condition}, detach the CRD with --unserve, which keeps its objects usable at {crd.storage}. "
            "Add --app with your converters, so that moved fields keep their managers"
        )
        return Leaving(advice, self.crdbridge("detach", "--unserve"))

    def finding(
        self, id: Id, message: str, fix: str, severity: Severity | None = None, **place: Any
    ) -> Finding:
        """Each of doctor's findings has a fix."""
        return Finding.of(id, self.crd.name, message, severity, fix=fix, **place)

    def crdbridge(self, command: str, *words: str) -> str:
        return self.shell("crdbridge", command, self.crd.name, *words)

    def kubectl(self, verb: str, *words: str) -> str:
        """A command on the CRD itself."""
        return self.shell("kubectl", verb, "crd", self.crd.name, *words)

    def patch(self, patch: Object | list[Object]) -> str:
        kind = "json" if isinstance(patch, list) else "merge"
        return self.kubectl("patch", f"--type={kind}", "--patch", encode(patch).decode())

    def export(self) -> str:
        """Saves the CRD as NAME.yaml."""
        return f"{self.kubectl('get', '--output=yaml')} > {shlex.quote(f'{self.crd.name}.yaml')}"
