"""The plan of `detach --unserve`, what replicas make of it, and which CRDs an uninstall leaves alone."""

from dataclasses import replace

import pytest

from crdbridge.lifecycle.crd_bodies import ReleaseFile
from crdbridge.lifecycle.goals.detachment import Unserving, why_left_alone
from crdbridge.lifecycle.goals.release import Release
from crdbridge.lifecycle.ownership import Installation, is_ours
from crdbridge.state import records, versions
from crdbridge.state.crd_state import State
from crdbridge.state.holds import Hold, Reason
from crdbridge.state.replicas import DRAINING, READY, CrdReport, Replica
from crdbridge_converters.crd import Crd
from tests.lifecycle.test_plans import REWRITE, SETTLE, WAIT, follow
from tests.support.live_crds import NAME, OWNER, live
from tests.support.schemas import STRING, crd, fields

GOAL = Unserving(SETTLE)
UNSERVE, REPAIR, DETACH = "stop serving v1", "move managedFields to v2", "take the webhook out"
SHORT_WAIT = "Waiting 5s for writes that are under way"
SCHEMAS = {"v1": fields(a=STRING), "v2": fields(b=STRING)}
FILE = ReleaseFile(Crd(crd(**SCHEMAS)), records.digest_of(Crd(crd(**SCHEMAS))), "1.0.0")
ADDRESS = {"url": "https://here.test/convert"}


def differing(storage=None, unserved="", **options):
    raw = live(storage=storage, unserved=unserved, digest=FILE.digest, **options).raw
    raw["spec"]["versions"] = crd(storage, unserved=unserved.split(), **SCHEMAS)["spec"]["versions"]
    return Crd(raw)


def replica(state=READY, held=None):
    report = CrdReport(FILE.digest, ["v1", "v2"], held=held)
    return Replica(release="1.0.0", state=state, address=ADDRESS, crds={NAME: report})


PLANS = {
    "two are stored": (differing(stored="v1 v2"), [WAIT, REWRITE, UNSERVE, SHORT_WAIT, REPAIR, DETACH]),
    "one is stored": (differing(), [UNSERVE, SHORT_WAIT, REPAIR, DETACH]),
    "storage is not served": (differing(unserved="v2"), ["serve v2", UNSERVE, SHORT_WAIT, REPAIR, DETACH]),
    "the record alone is not trusted": (differing(unserved="v1", cleaned="v1"), [REPAIR, DETACH]),
    "no version needs the webhook": (live(stored="v1 v2"), [DETACH]),
    "it is detached for good": (live(webhook=False, owner=None, detached="true"), []),
    "the CRD has gone": (None, []),
}
STAGES = follow(GOAL, differing(stored="v1 v2"))[1]
UNSERVED = [each for each in STAGES if "v1" not in each.served]


@pytest.mark.parametrize("case", PLANS)
def test_it_takes_the_steps_that_are_left(case):
    start, expected = PLANS[case]
    assert follow(GOAL, start)[0] == expected


@pytest.mark.parametrize("stage", range(len(STAGES) - 1))
def test_cut_off_at_any_step_it_resumes_to_the_same_end(stage):
    assert follow(GOAL, STAGES[stage])[1][-1].raw == STAGES[-1].raw


@pytest.mark.parametrize("stage", UNSERVED)
def test_a_running_replica_undoes_nothing_and_keeps_the_ca_bundle_while_there_is_one(stage):
    goal = Release(FILE, Installation(OWNER), "me", was_ours=True, saw_it_attached=True)
    assert goal.plan(State(NAME, stage, {"me": replica()}), now=0).reason == Reason.DETACHED
    assert is_ours(stage, True, replica(), goal.installation) == stage.has_webhook


@pytest.mark.parametrize("state", [READY, DRAINING])
def test_a_pod_that_starts_during_the_uninstall_undoes_nothing(state):
    replicas = {"me": replica(), "old": replica(state, Hold(Reason.DETACHED, ""))}
    step = Release(FILE, Installation(OWNER), "me").plan(State(NAME, STAGES[-1], replicas), now=0)
    assert step.reason == Reason.ROLLOUT


@pytest.mark.parametrize("stage", UNSERVED)
@pytest.mark.parametrize(
    ("file", "attach"), [(FILE, False), (replace(FILE, release="0.9.0"), False), (FILE, True)]
)
def test_a_later_install_serves_every_version_again(stage, file, attach):
    goal, state = Release(file, Installation(OWNER, attach), "me"), State(NAME, stage, {"me": replica()})
    state = goal.plan(state, now=0).outcome(state, now=0)
    assert state.crd.has_webhook and list(state.crd.served) == versions.in_use(state.crd) == ["v1", "v2"]
    assert state.crd.annotations == differing().annotations
    assert goal.plan(state, now=0) is None


def marked(start, **metadata):
    annotations = start.annotations | metadata.pop("annotations", {})
    return Crd(start.raw | {"metadata": start.raw["metadata"] | metadata | {"annotations": annotations}})


def unowned(service):
    raw = differing(owner=None, release=None).raw
    config = {"service": {"namespace": "ns", "name": service}}
    raw["spec"]["conversion"] = {"strategy": "Webhook", "webhook": {"clientConfig": config}}
    return Crd(raw)


HELM = {"meta.helm.sh/release-name": "operator"}
ATTACHED = differing(release=None)
UNINSTALLS = {
    "ours": (differing(), None),
    "ours, though Helm first installed it": (marked(differing(), annotations=HELM), None),
    "attached, and installed by hand": (ATTACHED, None),
    "attached and Helm's, with no version to unserve": (marked(live(release=None), annotations=HELM), None),
    "never claimed, but it names our Service": (unowned("us"), None),
    "half detached": (UNSERVED[0], None),
    "absent": (None, "does not have it"),
    "another's": (differing(owner="ns/them"), "belongs to ns/them"),
    "another's webhook": (unowned("them"), "does not use"),
    "handed back to another webhook": (
        marked(differing(), annotations={records.DETACHED: "true"}),
        "does not",
    ),
    "attached and Helm's": (marked(ATTACHED, annotations=HELM), "Helm installs it"),
    "attached and Argo CD's": (marked(ATTACHED, managedFields=[{"manager": "argocd-controller"}]), "Argo CD"),
    "attached and Flux's": (marked(ATTACHED, labels={"kustomize.toolkit.fluxcd.io/name": "a"}), "Flux"),
}


@pytest.mark.parametrize("case", UNINSTALLS)
def test_an_uninstall_detaches_only_what_is_safely_its_own(case):
    start, expected = UNINSTALLS[case]
    reason = why_left_alone(start, OWNER)
    assert expected in reason if expected else reason is None
