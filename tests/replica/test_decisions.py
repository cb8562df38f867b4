"""The rollout's decisions, as tables."""

import json
from dataclasses import fields as attributes

import pytest

from crdbridge.controller.readiness import stalls
from crdbridge.controller.rollout import Claim, Write, next_step, unapplied
from crdbridge.controller.settings import Settings
from crdbridge.upgrade.member import DRAINING, READY, STALLED, STARTING, Hold, Member, Offer
from crdbridge_converters.crd import Crd
from tests.replica.installation import stanza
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


def member(versions=TWO, release="1.0.0", state=READY, **offer):
    crds = {NAME: Offer(versions, versions.split(), **offer)} if versions else {}
    return Member(release=release, state=state, address={"url": HERE}, crds=crds)


def decide(cluster, me, *others, was_ours=False, **flags):
    """The step in a word or two. Among equals the first name leads, and the others' names come first."""
    unused = {field.name: None for field in attributes(Settings)}
    lifetimes = dict.fromkeys(["ca_lifetime", "cert_lifetime", "lease_duration"], 1)
    settings = Settings(**unused | lifetimes | {"name": "us", "namespace": "ns"} | flags)
    members = {"me": me} | {f"a{n}": other for n, other in enumerate(others)}
    match step := next_step(file(" ".join(me.versions(NAME))), cluster, was_ours, "me", members, settings):
        case Write(crd=written):
            return f"write {' '.join(written.served)}, store {written.storage}"
        case Hold(reason=reason):
            return reason
    return "claim" if isinstance(step, Claim) else step


OLD, NEW = member(), member(THREE, "2.0.0")
ADD_V3 = "write v1 v2 v3, store v2"
STEPS = {
    "absent": (None, [member(state=STARTING)], {}, "write v1 v2, store v2"),
    "absent, attach": (None, [OLD], {"attach": True}, "absent"),
    "absent, two releases": (None, [NEW, OLD], {}, "rollout"),
    "at rest": (live(), [OLD, OLD], {}, None),
    "new version is served first": (live(), [NEW], {}, ADD_V3),
    "and stored later": (live(THREE, storage="v2", release="2.0.0"), [NEW], {}, "write v1 v2 v3, store v3"),
    "old replica runs": (live(), [NEW, OLD], {}, "rollout"),
    "old replica drains": (live(), [NEW, member(state=DRAINING)], {}, "rollout"),
    "old replica is stalled": (live(), [NEW, member(state=STALLED)], {}, ADD_V3),
    "unreadable Lease": (live(), [NEW, Member()], {}, "rollout"),
    "not yet ready": (live(), [member(THREE, "2.0.0", STARTING)], {}, None),
    "another leads": (live(), [NEW, NEW], {}, None),
    "the leader is held": (live(), [NEW, member(THREE, "2.0.0", held=Hold("probe", ""))], {}, "probe"),
    "attach never upgrades": (live(), [NEW], {"attach": True}, None),
    "rollback": (live(release="2.0.0", digest="newer"), [OLD], {}, None),
    "rollback past a version": (live(THREE, release="2.0.0"), [OLD], {}, "versions"),
    "removal": (live(), [member("v2", "2.0.0")], {}, "removal"),
    "removal of an unserved version": (live(unserved=["v1"]), [member("v2", "2.0.0")], {}, "removal"),
    "removal of a cleaned version": (
        live(unserved=["v1"], cleaned="v1"),
        [member("v2", "2.0.0")],
        {},
        "write v2, store v2",
    ),
    "cleaned, yet stored": (
        live(unserved=["v1"], stored=["v1"], cleaned="v1"),
        [member("v2", "2.0.0")],
        {},
        "removal",
    ),
    "another owner": (live(owner="ns/them"), [NEW], {"adopt": True}, "owner"),
    "detached": (live(url=None, detached="true"), [NEW], {"adopt": True}, "detached"),
    "another webhook": (live(owner=None, url=THERE), [OLD], {}, "webhook"),
    "adopted": (live(owner=None, url=THERE), [OLD], {"adopt": True}, "claim"),
    "adopted only once ready": (live(owner=None, url=THERE), [member(state=STARTING)], {"adopt": True}, None),
    "no owner": (live(owner=None, url=None), [OLD], {"attach": True}, "claim"),
    "no owner, a replica lacks v2": (
        live(owner=None, url=None),
        [OLD, member(ONE)],
        {"attach": True},
        "rollout",
    ),
    "replaced, so left to the repair": (live(owner=None, url=None), [OLD], {"was_ours": True}, None),
}


@pytest.mark.parametrize("case", STEPS)
def test_next_step(case):
    cluster, members, flags, expected = STEPS[case]
    assert decide(cluster, *members, **flags) == expected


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
    "another is about to add one": (live(), OLD, member(THREE, needs=["v3"]), f"retire {NAME} v3"),
    "rollback past the stored version": (live(THREE), OLD, NEW, f"retire {NAME} v3 --storage v2"),
    "removal": (live(), member("v2"), OLD, f"retire {NAME} v1"),
    "removal of a cleaned version": (live(unserved=["v1"], cleaned="v1"), member("v2"), OLD, None),
    "no one converts it": (live(THREE), OLD, OLD, None),
    "only a stalled replica does": (live(THREE), OLD, member(THREE, state=STALLED), None),
    "a draining replica does": (live(THREE), OLD, member(THREE, state=DRAINING), "v3 --storage v2"),
    "another webhook's CRD": (live(THREE, url=THERE), OLD, NEW, None),
    "dropped CRD": (None, member(""), member(needs=["v1", "v2"]), f"crdbridge detach {NAME}"),
    "dropped CRD of one version": (None, member(""), member(ONE, needs=["v1"]), None),
}


@pytest.mark.parametrize("case", STALLS)
def test_stall_ends_with_the_way_out(case):
    cluster, me, other, way_out = STALLS[case]
    found = stalls({NAME: cluster} if cluster else {}, me, {"me": me, "other": other})
    assert found[NAME].message.endswith(way_out) if way_out else found == {}
