"""What a plan can ask for: one type for each thing that can be done, with the checks that it must pass."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import ClassVar

from crdbridge.cluster import urls
from crdbridge.cluster.api_errors import Conflict, NotFound
from crdbridge.cluster.client import Cluster
from crdbridge.lifecycle.crd_bodies import merged
from crdbridge.safety import checks
from crdbridge.safety.proposal import Evidence, Proposal
from crdbridge.state import records, stanza, versions
from crdbridge.state.crd_state import State
from crdbridge_converters.crd import Crd
from crdbridge_converters.errors import CrdbridgeError
from crdbridge_converters.values import Object

_Checks = tuple[Callable[[Proposal, Evidence], checks.Findings], ...]


@dataclass(frozen=True)
class Wait:
    """Plan again after that long, or sooner if the state changes."""

    description: str
    seconds: float


@dataclass(frozen=True)
class Action:
    description: str
    proposal: Proposal
    """Where the goal ends, even if that takes more actions: nothing is begun that cannot be finished."""
    must_pass: ClassVar[_Checks]
    """It has no default, so that no type goes unchecked by an oversight."""

    def outcome(self, state: State, now: float) -> State:
        """The state that it should leave. A dry run follows these instead of a cluster."""
        return state


@dataclass(frozen=True)
class CrdWrite(Action):
    body: Object
    """A JSON merge patch, but for `ApplyCrd`."""

    def write(self, cluster: Cluster, **query: str) -> Object:
        """Raises Conflict if the CRD is no longer the one that was planned on."""
        try:
            return self._send(cluster, **query)
        except NotFound as error:
            if self.proposal.old:  # It was deleted meanwhile.
                raise Conflict(409, error.status) from None
            raise

    def outcome(self, state: State, now: float) -> State:
        """The apiserver keeps the status, and adds the storage version to it."""
        before, raw = state.crd, self._result()
        stored = list(dict.fromkeys([*(before.stored_versions if before else ()), Crd(raw).storage]))
        status = (before.raw.get("status", {}) if before else {}) | {"storedVersions": stored}
        metadata = {"uid": "", "generation": 1} | raw["metadata"]
        return state.followed_by(Crd(raw | {"metadata": metadata, "status": status}), now)

    def _send(self, cluster: Cluster, **query: str) -> Object:
        live = self.proposal.live
        if live.xrd and "spec" in self.body:
            self._send_to_xrd(cluster, live.xrd, **query)
            return live.raw
        metadata = self.body.get("metadata", {}) | {"resourceVersion": live.revision}
        return cluster.merge(urls.crds(live.name), self.body | {"metadata": metadata}, **query)

    def _send_to_xrd(self, cluster: Cluster, owner: Object, **query: str) -> None:
        """Crossplane copies the XRD's stanza to the CRD, and would undo any other change."""
        live, spec = self.proposal.live, self.body["spec"]
        if spec.keys() != {"conversion"} or spec["conversion"]["strategy"] != "Webhook":
            raise CrdbridgeError(
                f"Crossplane writes {live.name}: make this change in the XRD {owner['name']}"
            )
        path = urls.xrd(owner["apiVersion"], owner["name"])
        xrd = cluster.request("GET", path)
        # The plan was made on the CRD, and so does not know of a bundle that is on its way there.
        if stanza.ca_bundle(Crd(xrd)) != stanza.ca_bundle(live):
            raise Conflict(409, {"message": f"Crossplane has yet to copy the caBundle to {live.name}"})
        cluster.merge(
            path, {"metadata": {"resourceVersion": xrd["metadata"]["resourceVersion"]}, "spec": spec}, **query
        )

    def _result(self) -> Object:
        result: Object = merged(self.proposal.live.raw, self.body)
        return result


@dataclass(frozen=True)
class ApplyCrd(CrdWrite):
    """Create the CRD, or write the whole of it. `body` names the resourceVersion that was planned on."""

    creates_by_name: bool = False
    """For a role that names the CRD, and so allows no POST."""
    must_pass = (checks.of_new_crd,)

    def _send(self, cluster: Cluster, **query: str) -> Object:
        name, api_version = self.body["metadata"]["name"], self.body["apiVersion"]
        if self.proposal.old:
            return cluster.replace(urls.crds(name, api_version), self.body, **query)
        if self.creates_by_name:
            return cluster.create_named(urls.crds(name, api_version), self.body, **query)
        return cluster.create(urls.crds(None, api_version), self.body, **query)

    def _result(self) -> Object:
        return self.body


class Reattach(CrdWrite):
    """Undo `detach --unserve`: name our webhook, and serve its versions again."""

    must_pass = (checks.of_new_crd,)


class Amend(CrdWrite):
    """Write our own stanza or records, or serve the storage version.

    No version, schema or running webhook goes, so there is no object to read, and a caBundle never waits.
    """

    must_pass = ()


class TakeOver(CrdWrite):
    """Point the CRD at us, and away from a webhook that is running."""

    must_pass = (checks.of_new_converters,)


class RearrangeVersions(CrdWrite):
    """Change which versions are served and stored, on the way to retiring one."""

    must_pass = (checks.of_migration,)


class RemoveVersion(CrdWrite):
    must_pass = (checks.of_removal,)


class Unserve(CrdWrite):
    """Stop serving the versions that need the webhook, until a reinstall."""

    must_pass = (checks.of_unserving,)


class RemoveWebhook(CrdWrite):
    must_pass = (checks.of_detaching,)


@dataclass(frozen=True)
class Rewrite(Action):
    """Write every object again at the storage version, repair its managedFields, and record that."""

    may_drop: bool = True
    """Leave a field without its owner, where nothing translates its path."""
    moves_every_manager: ClassVar[bool] = False
    must_pass = (checks.of_migration,)

    def outcome(self, state: State, now: float) -> State:
        live = self.proposal.live
        annotations = {records.CLEANED: ",".join(versions.idle(live)) or None}
        patch = {"metadata": {"annotations": annotations}, "status": {"storedVersions": [live.storage]}}
        return replace(state, crd=Crd(merged(live.raw, patch)), rewritten_at=now)


class RewriteToUnserve(Rewrite):
    must_pass = (checks.of_unserving,)


class MoveEveryManager(RewriteToUnserve):
    """Move the managedFields entries of served versions too, so that no write calls the webhook."""

    moves_every_manager = True


class RewriteOwnerReferences(Action):
    """Point those that name a removed version at the storage version."""

    must_pass = (checks.of_migration,)

    def outcome(self, state: State, now: float) -> State:
        return replace(state, has_rewritten_owners=True)


class TakeRequests(Action):
    """Have this replica become ready, beside the ones that run."""

    must_pass: ClassVar[_Checks] = (checks.of_new_converters,)


class TakeRequestsForCrd(TakeRequests):
    """Only if the release's CRD will not be held either, so that a rollout which ends has arrived."""

    must_pass = (checks.of_new_converters, checks.of_new_crd)


class Observe(Action):
    """Judge a change of the CRD that is another controller's to make."""

    must_pass = (checks.of_observed_crd,)


class RollBack(TakeRequests):
    must_pass = (checks.of_rollback,)


class RollOut(Action):
    """A release's CRD and converters together, as `check` asks about them. Replicas do it in steps."""

    must_pass = (checks.of_new_crd, checks.of_new_converters)
