"""managedFields entries that name a version which is going, or gone."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from crdbridge.catalogue import Severity
from crdbridge.doctor.case import Case
from crdbridge.findings import Finding
from crdbridge_converters.values import Object, dig, name_of, show

_MANAGERS_NAMED = 3


class StaleOwnership:
    """A tally, so that memory does not grow with the kind."""

    def __init__(self, case: Case) -> None:
        self._case = case
        self._counts: Counter[str] = Counter()
        self._examples: dict[str, str] = {}
        self._managers: defaultdict[str, set[str]] = defaultdict(set)

    def count(self, obj: Object) -> None:
        stale = set()
        for entry in dig(obj, "metadata", "managedFields") or ():
            group, _, version = entry.get("apiVersion", "").rpartition("/")
            crd = self._case.crd
            if group == crd.group and version not in (*crd.served, crd.storage):
                stale.add(version)
                self._examples.setdefault(version, name_of(obj))
                if len(self._managers[version]) < _MANAGERS_NAMED:
                    self._managers[version].add(entry.get("manager", ""))
        self._counts.update(stale)

    def findings(self) -> Iterator[Finding]:
        case = self._case
        for version, count in self._counts.items():
            gone = version not in case.crd.versions
            severity: Severity = "error" if gone else "warning"
            harm = (
                "which is gone, so every server-side apply of them fails"
                if gone
                else "which is not served. Once it is removed, every server-side apply of them will fail"
            )
            message = (
                f"the managedFields of {count} object{'s' * (count != 1)} name {version}, {harm}. "
                f"Among the managers: {', '.join(map(show, sorted(self._managers[version])))}. "
                "If fields have moved since, give migrate the converters with --app"
            )
            place = {"version": version, "object": self._examples[version]}
            yield case.finding("stale-managed-fields", severity, message, case.crdbridge("migrate"), **place)
