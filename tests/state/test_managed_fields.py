"""Which managedFields entries are stale."""

import pytest

from crdbridge.state.managed_fields import is_stale, stale_versions
from tests.support.live_crds import live

CRD = live("v1 v2 v3", unserved="v1 v3")
ENTRIES = {
    "served": ({"apiVersion": "test.io/v2"}, False),
    "stored but not served": ({"apiVersion": "test.io/v3"}, False),
    "idle": ({"apiVersion": "test.io/v1"}, True),
    "gone": ({"apiVersion": "test.io/v0"}, True),
    "of another group": ({"apiVersion": "autoscaling/v1"}, False),
    "of the core group": ({"apiVersion": "v1"}, False),
    "with no version": ({}, False),
}


@pytest.mark.parametrize("case", ENTRIES)
def test_an_entry_is_stale_if_it_names_an_idle_or_missing_version_of_this_group(case):
    entry, expected = ENTRIES[case]
    assert is_stale(entry, CRD) == expected


def test_an_object_has_the_versions_of_its_stale_entries():
    entries = [entry for entry, _ in ENTRIES.values()]
    assert stale_versions({"metadata": {"managedFields": entries}}, CRD) == {"v0", "v1"}


@pytest.mark.parametrize("entries", [None, "test.io/v1", ["test.io/v1", None]])
def test_malformed_managed_fields_name_nothing(entries):
    assert stale_versions({"metadata": {"managedFields": entries}}, CRD) == set()
