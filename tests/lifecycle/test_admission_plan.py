"""Which replica says what the admission hook's entries are."""

from crdbridge.lifecycle.goals.admission import Admission
from crdbridge.loader.resource import pipeline_of
from crdbridge.rules import move
from crdbridge.state.crd_state import State
from crdbridge.state.replicas import READY, STALLED, CrdReport, Replica
from crdbridge_converters.crd import Crd
from tests.support.schemas import STRING, crd, fields, two_versions

OLD, NEW = fields(a=STRING), fields(b=STRING)
PIPELINE = pipeline_of(two_versions(OLD, NEW, move("spec.a", "spec.b")))


def state(url="https://here.test/convert", **releases):
    raw = crd(v1=OLD, v2=NEW)
    raw["metadata"]["annotations"] = {"crdbridge/owner": "ns/us"}
    raw["spec"]["conversion"] = {"strategy": "Webhook", "webhook": {"clientConfig": {"url": url}}}
    crds = {raw["metadata"]["name"]: CrdReport("", ["v1", "v2"])}
    replicas = {
        name: Replica(release=release, state=status, address={"url": url}, crds=crds, admits=True)
        for name, (release, status) in releases.items()
    }
    return State(raw["metadata"]["name"], Crd(raw), replicas)


def planned(replica, now, existing):
    return Admission("ns/us", replica, PIPELINE).entries(now, existing)


def test_only_the_latest_ready_release_changes_what_another_wrote():
    now = state(a=("2.0.0", READY), b=("1.0.0", READY), c=("3.0.0", STALLED))
    ours = planned("a", now, [])
    theirs = [entry | {"timeoutSeconds": 1} for entry in ours]
    assert ours and planned("a", now, theirs) == ours
    assert planned("b", now, theirs) == planned("c", now, theirs) == theirs


def test_any_replica_follows_the_crd_to_a_new_address():
    releases = {"a": ("2.0.0", READY), "b": ("1.0.0", READY)}
    before = planned("a", state(**releases), [])
    after = planned("b", state("https://there.test/x/convert", **releases), before)
    assert {entry["clientConfig"]["url"] for entry in after} == {"https://there.test/x/admit"}
