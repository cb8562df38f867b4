"""What is put before the gate: what would become of a CRD, its objects and its converters."""

from dataclasses import dataclass
from typing import Any

from crdbridge.catalogue import Id, Severity
from crdbridge.findings import Finding
from crdbridge.state import versions
from crdbridge.state.records import OWNER
from crdbridge_converters.crd import Crd
from crdbridge_converters.pipeline import Pipeline
from crdbridge_converters.values import dig


@dataclass(frozen=True)
class Proposal:
    old: Crd | None
    new: Crd
    live: bool = False
    """`old` is the cluster's, not a file's."""
    pipeline: Pipeline | None = None
    """The converters, compiled against `new`, where they are at hand."""
    from_file: bool = True
    """`new` brings schemas of its own. Otherwise it is `old`, with its versions or its webhook rearranged."""
    rewrites: bool = False
    """Every object is written again, with its managedFields repaired, before any version goes."""
    changes_crd: bool = True
    """If not, `new` is written later, and is judged then."""
    changes_converters: bool = False
    """`pipeline` takes the running webhook's place."""
    is_rollback: bool = False
    until_reinstall: bool = False
    """The withdrawn versions keep their place in the CRD and their carried values, to be served again."""

    @property
    def has_webhook(self) -> bool:
        """Afterwards. A file that says nothing of conversion leaves a cluster's stanza as it is."""
        if self.new.has_webhook or (self.pipeline and self.from_file):
            return True
        silent = not dig(self.new.spec, "conversion", "strategy")
        old = self.old
        return bool(silent and old and old.has_webhook and (self.live or OWNER in old.annotations))

    @property
    def stored(self) -> list[str]:
        """The versions at which etcd may hold objects now."""
        return versions.stored(self.old) if self.old else []

    @property
    def served_or_stored(self) -> list[str]:
        """Afterwards."""
        names = {*versions.served_or_stored(self.new), self.new.storage, *self.stored}
        return [name for name in self.new.versions if name in names]

    @property
    def removed(self) -> list[str]:
        return [name for name in self.old.versions if name not in self.new.versions] if self.old else []

    @property
    def withdrawn(self) -> list[str]:
        """The versions that are removed, or are no longer served."""
        if self.old is None:
            return []
        unserved = [name for name in self.old.served if name not in self.new.served]
        return list(dict.fromkeys([*unserved, *self.removed]))

    @property
    def moves_storage(self) -> bool:
        return self.old is not None and self.old.storage != self.new.storage

    def finding(self, id: Id, message: str, severity: Severity | None = None, **place: Any) -> Finding:
        return Finding.of(id, self.new.name, message, severity, **place)
