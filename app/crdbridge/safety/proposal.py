"""What is put before the gate: a proposal, and the evidence to judge it by."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

from crdbridge.catalogue import Id, Severity
from crdbridge.cluster.client import Cluster
from crdbridge.findings import Finding
from crdbridge.state import versions
from crdbridge.state.records import OWNER
from crdbridge_converters.crd import Crd
from crdbridge_converters.pipeline import Pipeline
from crdbridge_converters.registry import Registry
from crdbridge_converters.schema.comparison.changes import field_changes
from crdbridge_converters.schema.paths import Path
from crdbridge_converters.values import Object, dig
from crdbridge_converters.xrd import with_own_fields_of

if TYPE_CHECKING:
    from crdbridge.safety.references import References
    from crdbridge.safety.sandbox import Sandbox


@dataclass(frozen=True)
class Proposal:
    """What would become of a CRD."""

    old: Crd | None
    new: Crd
    registry: Registry | None = None
    """The converters, where they are at hand."""
    offline: bool = False
    """`old` is a file's, not the cluster's."""

    def __post_init__(self) -> None:
        if self.old and self.new.xrd and not self.new.revision:
            like_old = with_own_fields_of(self.old.raw, self.new.raw, self.new.crossplanes_fields)
            object.__setattr__(self, "new", Crd(like_old))

    @property
    def live(self) -> Crd:
        """For the actions that need a CRD to be there."""
        assert self.old
        return self.old

    @cached_property
    def pipeline(self) -> Pipeline | None:
        return Pipeline(self.registry, self.new) if self.registry else None

    @property
    def has_webhook(self) -> bool:
        """Once a file is applied. One that says nothing of conversion leaves a cluster's stanza as it is."""
        if self.new.has_webhook or self.registry:
            return True
        silent = not dig(self.new.spec, "conversion", "strategy")
        old = self.old
        return bool(silent and old and old.has_webhook and (not self.offline or OWNER in old.annotations))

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
    def still_served(self) -> list[str]:
        return [name for name in self.live.served if name in self.new.served]

    @property
    def moves_storage(self) -> bool:
        return self.old is not None and self.old.storage != self.new.storage

    def unchanged_field(self, source: str, target: str, path: Path) -> Path | None:
        """Where `target` has a field of `source` with the same value, if that is known."""
        schemas = self.live.schemas | self.new.schemas
        route = self.pipeline.route_between(source, target) if self.pipeline else []
        before = schemas[source].at(path) if source in schemas else None
        for direction in route:
            if not direction.keeps_value(path):
                return None
            path = direction.follow(path)
        after = schemas[target].at(path)
        is_alike = before and after and not field_changes(before, after) and not field_changes(after, before)
        return path if is_alike or path[:1] == ("metadata",) else None

    def finding(self, id: Id, message: str, severity: Severity | None = None, **place: Any) -> Finding:
        return Finding.of(id, self.new.name, message, severity, **place)


@dataclass(frozen=True)
class Evidence:
    """What the checks may look at beside the two CRDs, and whom they report to."""

    cluster: Cluster | None = None
    allow: Collection[str] = ()
    shows_values: bool = False
    """The findings go only to someone who may read the objects."""
    unattended: bool = False
    """For `serve`. Nobody is there to weigh what a stricter schema might do to clients, so only harm to what
    is really stored is an error."""
    given: Sequence[Object] = ()
    """Objects from files."""
    sandbox: "Sandbox | None" = None
    thorough: bool = False
    """Read the stored objects even where the two CRDs show that none can be harmed."""
    offline_views: Iterable[tuple[str | Object, Mapping[str, Object]]] = ()
    """What the old converters give, where no cluster does: each object's name, or itself, and its views."""
    old_converters_carry: bool = True
    earlier_view_errors: Sequence[Finding] = ()
    """They stand until a whole comparison finds them gone."""
    outage: str | None = None
    """Why nothing converts the kind today, if that is known."""
    progress: Callable[[int, int], None] = lambda done, total: None
    """Told how many of the stored objects have had their views compared."""
    is_for_olm: bool = False
    converted_today: Collection[str] | None = None
    """The versions that the old converters have, if those are at hand."""
    references: "list[References]" = field(default_factory=list)
    """The reading of every kind, once there is one. It is slow, so a command makes it once."""

    @property
    def reachable(self) -> Cluster:
        """For the checks that run only in a cluster."""
        assert self.cluster
        return self.cluster
