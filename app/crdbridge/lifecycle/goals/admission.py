"""The admission hook's entries for one CRD, as one replica pursues them.

They are sent where the CRD sends its conversions, and trust what it trusts. Any replica sees to that, and
takes out what some replica could not answer. Only the leader says what they are otherwise, so two releases
that want different entries do not undo each other.
"""

from dataclasses import dataclass

from crdbridge.state import records
from crdbridge.state.crd_state import State
from crdbridge.state.holds import Hold, Reason
from crdbridge.state.replicas import READY, called
from crdbridge.webhook.admission import webhooks_for
from crdbridge_converters.crd import Crd
from crdbridge_converters.pipeline import Pipeline
from crdbridge_converters.values import Object, dig

_SELECTORS = ("namespaceSelector", "objectSelector")
"""These stay as they are. The apiserver fills them in, and some providers keep one that spares namespaces."""


@dataclass(frozen=True)
class Admission:
    owner: str
    replica: str
    """This one's name, among the state's replicas."""
    pipeline: Pipeline
    has_conditions: bool = True
    """The cluster keeps `matchConditions`."""

    def entries(self, state: State, existing: list[Object]) -> list[Object]:
        """What to have in the place of the existing ones."""
        if state.crd is None or not self._is_attached(state) or self._silent(state):
            return []
        if self._leader(state) == self.replica:
            existing = self._as_stored(self.wanted(state), existing)
        address = {"clientConfig": _client_config(state.crd)}
        narrowed = (entry | address | {"rules": _answered(entry["rules"], state)} for entry in existing)
        return [entry for entry in narrowed if entry["rules"]]

    def wanted(self, state: State) -> list[Object]:
        """What this replica would have, were it the only one."""
        if state.crd and self._is_attached(state) and state.replicas[self.replica].admits:
            return webhooks_for(self.pipeline, state.crd)
        return []

    def hold(self, state: State) -> Hold | None:
        silent = self._silent(state)
        if not silent or not self.wanted(state):
            return None
        named = f"release {', '.join(sorted(silent))}"
        return Hold(Reason.ROLLOUT, f"the admission hook waits for the replicas without it to stop ({named})")

    def _is_attached(self, state: State) -> bool:
        annotations = state.crd.annotations if state.crd else {}
        is_ours = annotations.get(records.OWNER) == self.owner and records.DETACHED not in annotations
        return is_ours and state.is_sent_to_replicas and not state.is_being_deleted

    def _silent(self, state: State) -> set[str]:
        """The releases that do not answer the hook. A stalled replica counts: it turns ready unasked."""
        return {each.release or "unknown" for each in state.replicas.values() if not each.admits}

    def _leader(self, state: State) -> str | None:
        ready = [name for name, each in state.replicas.items() if each.state == READY]
        return max(ready, key=lambda name: (records.rank(state.replicas[name].release), name), default=None)

    def _as_stored(self, wanted: list[Object], existing: list[Object]) -> list[Object]:
        """So that entries at rest compare equal."""
        if not self.has_conditions:
            # Only their conditions set a CRD's entries apart. Every update now calls the hook, the one
            # that removes a finalizer too.
            wanted = [entry | {"failurePolicy": "Ignore"} for entry in wanted[:1]]
            for entry in wanted:
                del entry["matchConditions"]
        kept = {each["name"]: {key: each[key] for key in _SELECTORS if key in each} for each in existing}
        return [entry | kept.get(entry["name"], {}) for entry in wanted]


def _client_config(crd: Crd) -> Object:
    config: Object = dict(dig(crd.spec, "conversion", "webhook", "clientConfig"))
    if "url" in config:
        config["url"] = _admit(config["url"])
    else:
        config["service"] = config["service"] | {"path": _admit(config["service"].get("path", ""))}
    return config


def _admit(path: str) -> str:
    return f"{path.removesuffix('/convert')}/admit"


def _answered(rules: list[Object], state: State) -> list[Object]:
    """Without the versions that some replica which may be called does not convert."""
    replicas = called(state.replicas).values()
    converted = set.intersection(*(set(each.versions(state.name)) for each in replicas))
    narrowed = []
    for rule in rules:
        named = converted if "*" in rule["apiVersions"] else converted.intersection(rule["apiVersions"])
        if named:
            narrowed.append(rule | {"apiVersions": sorted(named)})
    return narrowed
