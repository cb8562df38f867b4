"""A release's plan, as tables."""

import json

import pytest

from crdbridge.lifecycle.actions import ApplyCrd, CrdWrite, RollBack, TakeRequests
from crdbridge.lifecycle.crd_bodies import ReleaseFile
from crdbridge.lifecycle.goals.release import Release
from crdbridge.lifecycle.ownership import Installation
from crdbridge.lifecycle.readiness import Proof, stalls
from crdbridge.state.crd_state import State
from crdbridge.state.holds import Hold
from crdbridge.state.replicas import DRAINING, READY, STALLED, STARTING, CrdReport, Replica
from crdbridge_converters.crd import Crd
from tests.controller.installation import stanza
from tests.support.schemas import STRING, crd, fields

NAME, HERE, THERE = "widgets.test.io", "https://here.test/convert", "https://there.test/convert"
ONE, TWO, THREE = "v1", "v1 v2", "v1 v2 v3"
"""A CRD's versions, of which the last is stored. They stand for its digest too."""


def file(versions, **options):
    return Crd(crd(**dict.fromkeys(versions.split(), fields(a=STRING)), **options))


def live(versions=TWO, url=HERE, storage=None, unserved=(), stored=(), **records):
    raw = file(versions, storage=storage, unserved=unserved).raw
    records = {"owner": "ns/us", "release": "1.0.0", "digest": versions} | records
    raw["metadata"]["annotations"] = {f"crdbridge/{key}": value for key, value in records.items() if value}
    raw["spec"]["conversion"] = stanza(url=url) if url else {"strategy": "None"}
    return Crd(raw | {"status": {"storedVersions": list(stored)}})


def replica(versions=TWO, release="1.0.0", state=READY, **report):
    crds = {NAME: CrdReport(versions, versions.split(), **report)} if versions else {}
    return Replica(release=release, state=state, address={"url": HERE}, crds=crds)


def decide(cluster, me, *others, was_ours=False, **flags):
    """The step in a word or two. Among equals the first name leads, and the others' names come first."""
    replicas = {"me": me} | {f"a{n}": other for n, other in enumerate(others)}
    own = ReleaseFile(file(" ".join(me.versions(NAME))), me.digest(NAME), me.release)
    goal = Release(own, Installation("ns/us", **flags), "me", was_ours=was_ours)
    match step := goal.plan(State(NAME, cluster, replicas), now=0):
        case ApplyCrd(body=body):
            return f"write {' '.join(Crd(body).served)}, store {Crd(body).storage}"
        case Hold(reason=reason):
            return reason
    return "claim" if isinstance(step, CrdWrite) else step


def unapplied(crd, digest, release, cluster):
    return ReleaseFile(crd, digest, release).unapplied(cluster)


OLD, NEW = replica(), replica(THREE, "2.0.0")
ADD_V3 = "write v1 v2 v3, store v2"
STEPS = {
    "absent": (None, [replica(state=STARTING)], {}, "write v1 v2, store v2"),
    "absent, attach": (None, [OLD], {"attach": True}, "absent"),
    "absent, two releases": (None, [NEW, OLD], {}, "rollout"),
    "at rest": (live(), [OLD, OLD], {}, None),
    "new version is served first": (live(), [NEW], {}, ADD_V3),
    "and stored later": (live(THREE, storage="v2", release="2.0.0"), [NEW], {}, "write v1 v2 v3, store v3"),
    "old replica runs": (live(), [NEW, OLD], {}, "rollout"),
    "old replica drains": (live(), [NEW, replica(state=DRAINING)], {}, "rollout"),
    "old replica is stalled": (live(), [NEW, replica(state=STALLED)], {}, ADD_V3),
    "unreadable Lease": (live(), [NEW, Replica()], {}, "rollout"),
    "not yet ready": (live(), [replica(THREE, "2.0.0", STARTING)], {}, None),
    "another leads": (live(), [NEW, NEW], {}, None),
    "the leader is held": (live(), [NEW, replica(THREE, "2.0.0", held=Hold("probe", ""))], {}, "probe"),
    "attach never upgrades": (live(), [NEW], {"attach": True}, None),
    "rollback": (live(release="2.0.0", digest="newer"), [OLD], {}, None),
    "rollback past a version": (live(THREE, release="2.0.0"), [OLD], {}, "versions"),
    "removal": (live(), [replica("v2", "2.0.0")], {}, "removal"),
    "removal of an unserved version": (live(unserved=["v1"]), [replica("v2", "2.0.0")], {}, "removal"),
    "removal of a cleaned version": (
        live(unserved=["v1"], cleaned="v1"),
        [replica("v2", "2.0.0")],
        {},
        "write v2, store v2",
    ),
    "cleaned, yet stored": (
        live(unserved=["v1"], stored=["v1"], cleaned="v1"),
        [replica("v2", "2.0.0")],
        {},
        "removal",
    ),
    "another owner": (live(owner="ns/them"), [NEW], {"adopt": True}, "owner"),
    "detached": (live(url=None, detached="true"), [NEW], {"adopt": True}, "detached"),
    "another webhook": (live(owner=None, url=THERE), [OLD], {}, "webhook"),
    "adopted": (live(owner=None, url=THERE), [OLD], {"adopt": True}, "claim"),
    "adopted only once ready": (
        live(owner=None, url=THERE),
        [replica(state=STARTING)],
        {"adopt": True},
        None,
    ),
    "no owner": (live(owner=None, url=None), [OLD], {"attach": True}, "claim"),
    "no owner, a replica lacks v2": (
        live(owner=None, url=None),
        [OLD, replica(ONE)],
        {"attach": True},
        "rollout",
    ),
    "replaced, so left to the repair": (live(owner=None, url=None), [OLD], {"was_ours": True}, None),
}


@pytest.mark.parametrize("case", STEPS)
def test_next_step(case):
    cluster, replicas, flags, expected = STEPS[case]
    assert decide(cluster, *replicas, **flags) == expected


@pytest.mark.parametrize(
    ("lower", "higher"),
    [
        ("1.9.0", "1.10.0"),
        ("9.0.0", "10.0.0"),
        ("1.0.0-rc.1", "1.0.0"),
        ("1.0.0-rc.9", "1.0.0-rc.10"),
        ("1.0.0-9", "1.0.0-alpha"),
        ("1.0.0-alpha", "1.0.0-alpha.1"),
        ("v1.2", "1.2.1"),
        ("unreadable", "0.0.0"),
        ("unreadable", "0.0.0-dev"),
    ],
)
def test_only_the_higher_release_rewrites_the_other(lower, higher):
    assert unapplied(file(TWO), "other", higher, live(release=lower))
    assert unapplied(file(TWO), "other", lower, live(release=higher)) is None


@pytest.mark.parametrize(
    ("release", "digest", "cluster", "applies"),
    [
        ("1.0.0", "d1", live(digest="d1"), False),
        ("1.0.0+build.2", "d1", live(digest="d1", release="1.0.0+build.7"), False),
        ("1.0.0", "d2", live(digest="d1"), True),
        ("1.0.0", "d1", live(digest="d3", superseded="d1,d2"), False),
        ("1.0.1", "d1", live(digest="d3", superseded="d1,d2"), True),
        ("1.0.0", "d1", live(digest="d1", unserved=["v1"]), True),
        ("0.0.0", "d1", live(digest=None, release=None), True),
    ],
)
def test_between_equal_releases_the_digests_decide(release, digest, cluster, applies):
    assert (unapplied(file(TWO), digest, release, cluster) is not None) == applies


def test_retired_version_stays_out_until_a_higher_release():
    retired = json.dumps({"release": "1.0.0", "versions": ["v3"], "storage": "v2"})
    assert unapplied(file(THREE), "d1", "1.0.0", live(digest="d1", retired=retired)) is None
    assert (
        unapplied(file(THREE), "d2", "1.0.0", live(digest="d1", retired=retired)).served == file(TWO).served
    )
    assert unapplied(file(THREE), "d1", "1.0.1", live(digest="d1", retired=retired)).storage == "v3"


STALLS = {
    "same versions": (live(), OLD, OLD, None),
    "another has more, unused": (live(), OLD, NEW, None),
    "another is about to add one": (live(), OLD, replica(THREE, needs=["v3"]), f"retire {NAME} v3"),
    "rollback past the stored version": (live(THREE), OLD, NEW, f"retire {NAME} v3 --storage v2"),
    "removal": (live(), replica("v2"), OLD, f"retire {NAME} v1"),
    "removal of a cleaned version": (
        live(unserved=["v1"], cleaned="v1"),
        replica("v2"),
        OLD,
        f"retire {NAME} v1",
    ),
    "no one converts it": (live(THREE), OLD, OLD, None),
    "only a stalled replica does": (live(THREE), OLD, replica(THREE, state=STALLED), None),
    "a draining replica does": (live(THREE), OLD, replica(THREE, state=DRAINING), "v3 --storage v2"),
    "another webhook's CRD": (live(THREE, url=THERE), OLD, NEW, None),
    "dropped CRD": (None, replica(""), replica(needs=["v1", "v2"]), f"crdbridge detach {NAME}"),
    "dropped CRD of one version": (None, replica(""), replica(ONE, needs=["v1"]), None),
}


@pytest.mark.parametrize("case", STALLS)
def test_stall_ends_with_the_way_out(case):
    cluster, me, other, way_out = STALLS[case]
    found = stalls({NAME: cluster} if cluster else {}, me, {"me": me, "other": other})
    assert found[NAME].message.endswith(way_out) if way_out else found == {}


def test_only_another_ready_replica_of_the_release_spares_a_replica_its_proof():
    goal = Proof(ReleaseFile(file(THREE), THREE, "2.0.0"), Installation("ns/us"), "me", registry=None)
    replicas = {"me": NEW, "old": OLD}
    assert isinstance(goal.plan(State(NAME, live(), replicas), now=0), TakeRequests)
    assert goal.plan(State(NAME, live(), replicas | {"twin": NEW}), now=0) is None


@pytest.mark.parametrize(("earlier", "action"), [({"1.0.0"}, TakeRequests), ({"3.0.0"}, RollBack)])
def test_held_release_is_no_rollback_of_one_that_came_after_it(earlier, action):
    goal = Proof(ReleaseFile(file(THREE), THREE, "2.0.0"), Installation("ns/us"), "me", None, earlier)
    replicas = {"me": replica(THREE, "2.0.0", STALLED), "later": replica(THREE, "3.0.0")}
    assert type(goal.plan(State(NAME, live(), replicas), now=0)) is action
