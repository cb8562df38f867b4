"""Which schemas a conversion goes by, when the cluster may have either of two CRDs."""

from dataclasses import dataclass

from crdbridge_converters.crd import Schemas
from crdbridge_converters.schema.paths import Path


@dataclass(frozen=True, eq=False)
class SchemaChoice:
    first: Schemas
    """Those of the likelier CRD. They decide for each field that they declare at a step's source."""
    second: Schemas | None
    """Those of the other, if there is one. They decide for the fields that only they declare there."""
    live: bool
    """An apiserver prunes the results, so no undeclared field can be passed on."""

    @property
    def each(self) -> list[Schemas]:
        return [self.first, self.second] if self.second else [self.first]

    def declare(self, version: str, path: Path) -> bool:
        return any(schemas[version].at(path) for schemas in self.each)

    def only_second_declares(self, version: str, path: Path) -> bool:
        return not self.first[version].at(path) and self.declare(version, path)
