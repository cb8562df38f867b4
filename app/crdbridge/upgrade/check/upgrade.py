"""The change that is being judged."""

import shlex
from dataclasses import dataclass

from crdbridge.catalogue import Id, Severity
from crdbridge.findings import Finding
from crdbridge.upgrade.records import OWNER
from crdbridge_converters.crd import Crd
from crdbridge_converters.pipeline import Pipeline
from crdbridge_converters.values import dig


@dataclass(frozen=True)
class Upgrade:
    old: Crd | None
    new: Crd
    live: bool = False
    """`old` is the cluster's, not a file's."""
    pipeline: Pipeline | None = None

    @property
    def has_webhook(self) -> bool:
        """Afterwards. A file that says nothing of conversion leaves a cluster's stanza as it is."""
        if self.new.has_webhook or self.pipeline:
            return True
        silent = not dig(self.new.spec, "conversion", "strategy")
        old = self.old
        return bool(silent and old and old.has_webhook and (self.live or OWNER in old.annotations))

    @property
    def stored(self) -> set[str]:
        """The versions at which etcd is known to hold objects."""
        if self.old is None:
            return set()
        marked = {name for name, version in self.old.versions.items() if version.storage}
        return marked | set(self.old.stored_versions)

    @property
    def in_use(self) -> list[str]:
        """The new CRD's versions that are served or hold objects."""
        used = {*self.new.served, self.new.storage, *self.stored}
        return [name for name in self.new.versions if name in used]

    @property
    def removed(self) -> list[str]:
        return [name for name in self.old.versions if name not in self.new.versions] if self.old else []

    def finding(self, id: Id, severity: Severity, message: str, **place: str | None) -> Finding:
        return Finding(id=id.value, severity=severity, crd=self.new.name, message=message, **place)

    def command(self, name: str, *args: str) -> str:
        return shlex.join(["crdbridge", name, self.new.name, *args])

    def retire(self, version: str) -> str:
        moves = self.old and self.old.storage == version
        return self.command("retire", version, *(("--storage", self.new.storage) if moves else ()))
