"""The plans of `retire`, `migrate` and `detach`, as tables. test_release_plan.py has that of `serve`."""

from dataclasses import replace

import pytest

from crdbridge.lifecycle.actions import RemoveVersion, Rewrite, Wait
from crdbridge.lifecycle.goals.detachment import Detachment
from crdbridge.lifecycle.goals.migration import (
    AutomaticMigration,
    Migration,
    Retirement,
    is_retired,
    storage_after,
)
from crdbridge.lifecycle.loop import MOST_STEPS, remaining_actions
from crdbridge.state import records
from crdbridge.state.crd_state import State
from crdbridge.state.holds import Reason
from crdbridge.state.replicas import DRAINING, READY, STALLED, STARTING, CrdReport, Replica
from crdbridge_converters.errors import CrdbridgeError
from tests.support.live_crds import NAME, OWNER, live

SETTLE = 10
WAIT = "Waiting 10s for writes that are under way"
SERVE, STORE = "serve v2", "make v2 the storage version"
REWRITE = "rewrite every object at v2, and trim storedVersions"
UNSERVE, REPAIR, REMOVE = "stop serving v1", "move managedFields from v1 to v2", "remove v1 from the CRD"
RETIRE = Retirement("v1", "v2", SETTLE)


def replica(versions="v1 v2", release="1.0.0", state=READY, migrates=True):
    crds = {NAME: CrdReport("digest", versions.split())}
    return Replica(release=release, state=state, crds=crds, migrates=migrates)


def follow(goal, crd):
    """Each step's description, and the CRD after each."""
    state, now, descriptions, crds = State(NAME, crd), 0, [], []
    while step := goal.plan(state, now):
        if isinstance(step, Wait):
            now += step.seconds
        else:
            state = step.outcome(state, now)
        descriptions.append(step.description)
        crds.append(state.crd)
        assert len(descriptions) < MOST_STEPS
    return descriptions, crds


FROM_THE_START = live(storage="v1", unserved="v2")
RETIREMENTS = {
    "the successor is not served": (
        FROM_THE_START,
        [SERVE, STORE, WAIT, REWRITE, UNSERVE, WAIT, REPAIR, REMOVE],
    ),
    "it is the storage version": (live(storage="v1"), [STORE, WAIT, REWRITE, UNSERVE, WAIT, REPAIR, REMOVE]),
    "it is still stored": (live(stored="v1 v2"), [WAIT, REWRITE, UNSERVE, WAIT, REPAIR, REMOVE]),
    "it is only served": (live(), [UNSERVE, WAIT, REPAIR, REMOVE]),
    "it is unserved, yet stored": (live(unserved="v1", stored="v1 v2"), [WAIT, REPAIR, REMOVE]),
    "the record alone is not trusted": (live(unserved="v1", cleaned="v1"), [REPAIR, REMOVE]),
    "it has gone": (live("v2"), []),
    "the CRD has gone": (None, []),
}


@pytest.mark.parametrize("case", RETIREMENTS)
def test_a_retirement_takes_the_steps_that_are_left(case):
    crd, expected = RETIREMENTS[case]
    assert follow(RETIRE, crd)[0] == expected


@pytest.mark.parametrize("steps_taken", range(1, 8))
def test_a_retirement_that_is_cut_off_says_so_and_resumes_to_the_same_end(steps_taken):
    _, crds = follow(RETIRE, FROM_THE_START)
    cut_off = crds[steps_taken - 1]
    assert records.unfinished_retirement(cut_off) == ["v1"]
    assert not is_retired(cut_off, "v1")
    end = follow(RETIRE, cut_off)[1][-1]
    assert end.raw == crds[-1].raw
    assert (list(end.versions), list(end.stored_versions), is_retired(end, "v1")) == (["v2"], ["v2"], True)


def test_the_gate_is_shown_the_end_of_a_retirement_at_every_step():
    actions = remaining_actions(State(NAME, FROM_THE_START), RETIRE, now=0)
    assert [list(action.proposal.new.versions) for action in actions] == [["v2"]] * 6
    assert [isinstance(action, RemoveVersion) for action in actions] == [False] * 5 + [True]


def test_a_second_retirement_keeps_the_record_of_the_first():
    first = follow(RETIRE, live("v1 v2 v3"))[1][-1]
    second = follow(Retirement("v2", "v3", SETTLE), first)[1][-1]
    assert records.retired(second) == records.Retired("1.0.0", ["v1", "v2"], "v3")


def test_a_cleaned_version_is_not_served_again_while_a_replica_lacks_it():
    state = State(NAME, live(storage="v1", unserved="v2", cleaned="v2"), {"a": replica("v1")})
    assert RETIRE.plan(state, now=0).reason == Reason.RETIREMENT
    assert (
        RETIRE.plan(replace(state, replicas={"a": replica("v1", state=STALLED)}), now=0).description == SERVE
    )


def test_a_retirement_stops_if_its_storage_version_is_removed():
    assert RETIRE.plan(State(NAME, live("v1 v3")), now=0).reason == Reason.RETIREMENT


@pytest.mark.parametrize(
    ("helper", "may_drop"),
    [
        (replica(), False),
        (replica(migrates=False), True),
        (replica(state=DRAINING), True),
        (replica("v2"), True),
    ],
)
def test_a_retirement_drops_ownership_only_if_no_replica_can_translate_it(helper, may_drop):
    step = RETIRE.plan(State(NAME, live(unserved="v1"), {"a": helper}), now=SETTLE)
    assert (step.description, step.may_drop) == (REPAIR, may_drop)


def test_a_retirement_waits_ten_minutes_for_the_replicas_to_clean_what_it_left():
    state = State(NAME, live(unserved="v1"), {"a": replica()}, rewritten_at=100)
    assert "Waiting for the replicas" in RETIRE.plan(state, now=700).description
    assert RETIRE.plan(state, now=701).reason == Reason.MIGRATION
    assert RETIRE.plan(replace(state, crd=live(unserved="v1", cleaned="v1")), now=701).description == REMOVE
    assert RETIRE.plan(replace(state, replicas={}), now=701).may_drop


@pytest.mark.parametrize(
    ("crd", "asked", "expected"),
    [(live(), None, "v2"), (live("v1 v2 v3"), "v2", "v2"), (live(storage="v1"), "v2", "v2")],
)
def test_objects_go_where_asked_or_stay_where_they_are(crd, asked, expected):
    assert storage_after(crd, "v1", asked) == expected


@pytest.mark.parametrize(
    ("crd", "asked", "advice"),
    [
        (live("v2"), None, "crdbridge migrate"),
        (live("v1"), None, "a release that has both"),
        (live(), "v1", "--storage is one of v2"),
        (live("v1 v2 v3", storage="v1"), None, "v1 --storage v3"),
    ],
)
def test_a_retirement_that_cannot_be_done_says_what_can(crd, asked, advice):
    with pytest.raises(CrdbridgeError, match=advice):
        storage_after(crd, "v1", asked)


@pytest.mark.parametrize(
    ("crd", "expected"),
    [
        (live(stored="v1 v2"), [WAIT, REWRITE]),
        (live(unserved="v1"), [WAIT, REWRITE]),
        (live(), [REWRITE]),
        (None, []),
    ],
)
def test_a_migration_by_hand_rewrites_once_and_waits_only_if_writes_could_undo_it(crd, expected):
    assert follow(Migration(SETTLE), crd)[0] == expected


def test_the_wait_is_counted_from_the_last_change_of_versions():
    state, goal = State(NAME, live(stored="v1 v2"), versions_since=100), Migration(SETTLE)
    assert goal.plan(state, now=104).seconds == 6
    assert isinstance(goal.plan(state, now=110), Rewrite)
    assert goal.plan(state.followed_by(live(unserved="v1", stored="v1 v2"), now=109), now=110).seconds == 9


DUE = live(stored="v1 v2")
AUTOMATIC = {
    # The CRD, the replicas, and the one that acts.
    "the first by name": (DUE, {"b": replica(), "a": replica()}, ["a"]),
    "the latest release": (DUE, {"a": replica(release="9.0.0"), "b": replica(release="10.0.0")}, ["b"]),
    "one that converts every version": (DUE, {"a": replica("v2", "2.0.0"), "b": replica()}, ["b"]),
    "one that may migrate": (DUE, {"a": replica(migrates=False), "b": replica()}, ["b"]),
    "none is ready": (DUE, {each: replica(state=each) for each in (STARTING, STALLED, DRAINING)}, []),
    "there is no need": (live(), {"a": replica()}, []),
    "it is another's": (live(stored="v1 v2", owner="ns/them"), {"a": replica()}, []),
    "it has no webhook": (live(stored="v1 v2", webhook=False), {"a": replica()}, []),
}


@pytest.mark.parametrize("case", AUTOMATIC)
def test_at_most_one_replica_migrates(case):
    crd, replicas, expected = AUTOMATIC[case]
    steps = {
        name: AutomaticMigration(OWNER, name, SETTLE).plan(State(NAME, crd, replicas), SETTLE)
        for name in replicas
    }
    assert {name: step.description for name, step in steps.items() if step} == dict.fromkeys(
        expected, REWRITE
    )


def test_a_cleaned_version_that_is_served_again_is_no_longer_recorded():
    state = State(NAME, live("v1 v2 v3", unserved="v2", cleaned="v1,v2"), {"a": replica("v1 v2 v3")})
    [action] = remaining_actions(state, AutomaticMigration(OWNER, "a", SETTLE), now=0)
    assert records.listed(action.outcome(state, now=0).crd, records.CLEANED) == ["v2"]


@pytest.mark.parametrize("crd", [live(), live(webhook=False), live(detached="true", owner=None)])
def test_detaching_takes_one_write_which_leaves_no_webhook_and_no_owner(crd):
    _, [detached] = follow(Detachment(), crd)
    assert detached.spec["conversion"] == {"strategy": "None"}
    assert detached.annotations == {records.RELEASE: "1.0.0", records.DETACHED: "true"}
    assert not Detachment().plan(State(NAME, crd), now=0).proposal.has_webhook


@pytest.mark.parametrize("crd", [None, live(webhook=False, owner=None, detached="true")])
def test_there_is_nothing_to_detach_twice(crd):
    assert Detachment().plan(State(NAME, crd), now=0) is None
