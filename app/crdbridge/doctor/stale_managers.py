"""managedFields entries that name a version which is going, or gone."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from crdbridge.catalogue import Id, Severity
from crdbridge.doctor.checked_crd import CheckedCrd
from crdbridge.findings import Finding
from crdbridge.state.managed_fields import entries_of, is_stale, version_in
from crdbridge_converters.values import Object, name_of, show

_MANAGERS_NAMED = 3


class StaleManagers:
    """A tally, so that memory does not grow with the kind."""

    def __init__(self, checked: CheckedCrd) -> None:
        self._checked = checked
        self._counts: Counter[str] = Counter()
        self._examples: dict[str, str] = {}
        self._managers: defaultdict[str, set[str]] = defaultdict(set)

    def count(self, obj: Object) -> None:
        stale = [entry for entry in entries_of(obj) if is_stale(entry, self._checked.crd)]
        for entry in stale:
            version = version_in(entry)
            self._examples.setdefault(version, name_of(obj))
            if len(self._managers[version]) < _MANAGERS_NAMED:
                self._managers[version].add(entry.get("manager", ""))
        self._counts.update(set(map(version_in, stale)))

    def findings(self) -> Iterator[Finding]:
        checked = self._checked
        for version, count in self._counts.items():
            gone = version not in checked.crd.versions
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
            yield checked.finding(
                Id.STALE_MANAGED_FIELDS,
                message,
                checked.crdbridge("migrate"),
                severity,
                version=version,
                object=self._examples[version],
            )
