"""How a CRD's versions are used, as tables."""

import pytest

from crdbridge.lifecycle.crd_bodies import merged
from crdbridge.state import versions
from crdbridge.state.crd_state import State
from crdbridge_converters.crd import Crd
from tests.support.live_crds import NAME, live

USES = {
    # The CRD, and then what is stored, served or stored, idle, cleaned and in use.
    "both served": (live(), "v2", "v1 v2", "", "", "v1 v2"),
    "storage has moved": (live(stored="v1 v2"), "v1 v2", "v1 v2", "", "", "v1 v2"),
    "the status lags": (live(stored="v1"), "v1 v2", "v1 v2", "", "", "v1 v2"),
    "unserved": (live(unserved="v1"), "v2", "v2", "v1", "", "v1 v2"),
    "cleaned": (live(unserved="v1", cleaned="v1"), "v2", "v2", "v1", "v1", "v2"),
    "cleaned, yet stored": (
        live(unserved="v1", stored="v1", cleaned="v1"),
        "v1 v2",
        "v1 v2",
        "v1",
        "",
        "v1 v2",
    ),
    "cleaned, yet served": (live(cleaned="v1"), "v2", "v1 v2", "", "", "v1 v2"),
    "cleaned and gone": (live("v2", cleaned="v1"), "v2", "v2", "", "", "v2"),
    "storage is unserved": (live(unserved="v2", cleaned="v2"), "v2", "v1 v2", "", "", "v1 v2"),
}


@pytest.mark.parametrize("case", USES)
def test_each_use_lists_its_versions(case):
    crd, *expected = USES[case]
    uses = (versions.stored, versions.served_or_stored, versions.idle, versions.cleaned, versions.in_use)
    assert [" ".join(use(crd)) for use in uses] == expected


def test_a_migration_is_needed_while_an_old_version_is_stored_or_an_idle_one_is_not_cleaned():
    needing = [case for case, (crd, *_) in USES.items() if versions.needs_migration(crd)]
    assert needing == ["storage has moved", "the status lags", "unserved", "cleaned, yet stored"]


@pytest.mark.parametrize(("unserved", "expected"), [("", "v2"), ("v2", "v1"), ("v1 v2", None)])
def test_objects_are_read_at_the_storage_version_if_it_is_served(unserved, expected):
    assert versions.for_reading(live(unserved=unserved)) == expected


def with_metadata(**metadata):
    return Crd(merged(live().raw, {"metadata": metadata}))


READINGS = {
    "still absent": (None, None, False),
    "created": (None, live(), True),
    "deleted": (live(), None, True),
    "annotated": (live(), live(cleaned="v1"), False),
    "one write that left the versions": (live(), with_metadata(generation=2), False),
    "two writes, perhaps there and back": (live(), with_metadata(generation=3), True),
    "deleted and created again": (live(), with_metadata(uid="second"), True),
    "another storage version": (live(), live(storage="v1"), True),
    "no more webhook": (live(), live(webhook=False), True),
}


@pytest.mark.parametrize("case", READINGS)
def test_a_possible_change_of_versions_restarts_the_wait_and_voids_the_rewrite(case):
    before, after, has_changed = READINGS[case]
    assert versions.may_have_changed(before, after) == has_changed
    state = State(NAME, before, versions_since=1, rewritten_at=2).followed_by(after, now=3)
    assert (state.versions_since, state.rewritten_at) == ((3, None) if has_changed else (1, 2))
