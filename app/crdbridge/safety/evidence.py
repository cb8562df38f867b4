"""What the gate may look at, beside the two CRDs."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from crdbridge.cluster.client import Cluster
from crdbridge.findings import Finding
from crdbridge.safety.sandbox import Sandbox
from crdbridge_converters.values import Object


@dataclass(frozen=True)
class Evidence:
    cluster: Cluster | None = None
    given: Sequence[Object] = ()
    """Objects from files."""
    sandbox: Sandbox | None = None
    thorough: bool = False
    """Read the stored objects even where the two CRDs show that none can be harmed."""
    offline_views: Iterable[tuple[str | Object, Mapping[str, Object]]] = ()
    """What the old converters give, where no cluster does: each object's name, or itself, and its views."""
    old_converters_carry: bool = True
    progress: Callable[[int, int], None] = lambda done, total: None
    """Told how many of the stored objects have had their views compared."""
    owner_references: dict[str, list[Finding]] = field(default_factory=dict)
    """By version, what the search of every kind has found. It is slow, so a command makes it once."""
