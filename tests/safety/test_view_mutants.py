"""A release is mutated at random. It is held exactly when a model of the apiserver shows harm."""

import os
from collections import Counter
from functools import partial
from pathlib import Path

import pytest

from crdbridge.cluster.client import Cluster
from crdbridge.findings import errors
from crdbridge.lifecycle.checking import check_files
from crdbridge.safety.checks import of_new_converters
from crdbridge.safety.proposal import Evidence, Proposal
from crdbridge_converters.carry.entry import INCOMPLETE
from tests.support.api import connect
from tests.support.model_apiserver import ModelApiserver, values_in
from tests.support.mutants import MUTATIONS, Release, random_case
from tests.support.schemas import widget
from tests.support.serving import Serve, established, uninstall, unique, until

MUTANTS = int(os.environ.get("MUTANTS", "300"))


def holds(today, coming, views, carries):
    proposal = Proposal(today.crd, coming.crd, coming.webhook.registry, offline=True)
    evidence = Evidence(shows_values=True, offline_views=[("w", views)], old_converters_carry=carries)
    return errors(of_new_converters(proposal, evidence))


def after_writing(server, view):
    """The values that clients read once this is written. There are none if the write fails."""
    stored = server.write(view)
    return values_in(server.read(stored)) if stored else set()


def lost_in_reading(today, coming, stored):
    before, views = values_in(today.read(stored)), coming.read(stored)
    lost = before - values_in(views)
    if coming.crd.storage != today.crd.storage and (migrated := coming.write(stored)):
        lost |= before - values_in(coming.read(migrated))
    return lost


def lost_in_writing(today, coming, stored):
    """By the version written: the values that writing back keeps today, and would no longer keep."""
    views = today.read(stored)
    traced = values_in(views)
    if coming.crd.storage != today.crd.storage:
        # Today's other views have no trace of a default that the apiserver puts back by itself.
        traced -= values_in({today.crd.storage: today.only_defaults()}) - {(today.crd.storage,)}
    kept = {name: traced & after_writing(today, view) for name, view in views.items()}
    return {name: lost for name, view in views.items() if (lost := kept[name] - after_writing(coming, view))}


def changes_nothing(today, coming, stored):
    views = today.read(stored)
    if any(INCOMPLETE in view["metadata"].get("labels", {}) for view in coming.read(stored).values()):
        return False  # Such a view cannot be written back.
    return values_in(views) == values_in(coming.read(stored)) and all(
        after_writing(today, view) == after_writing(coming, view) for view in views.values()
    )


def may_hold_an_unstored_default(old, new, view):
    """The documented limit: a client cannot see whether a value that equals the default is stored."""
    now = new.schemas[old.storage]
    return any(
        view["spec"].get(name) == node["default"] != now.get(name, {}).get("default")
        for name, node in old.schemas[old.storage].items()
        if "default" in node
    )


@pytest.mark.slow
def test_mutant_is_held_if_it_changes_a_value_and_passes_if_it_changes_nothing():
    wrong, harmful, harmless = [], Counter(), Counter()
    for seed in range(MUTANTS):
        old, objects, new, mutations = random_case(seed)
        today, coming = ModelApiserver(old), ModelApiserver(new)
        for obj in objects:
            stored = today.write(obj)
            views = today.read(stored)
            held = holds(today, coming, views, old.carry)
            case = f"seed {seed}, {mutations}, stored at {old.storage}, carry {old.carry}, {obj}"
            if lost := lost_in_reading(today, coming, stored) or lost_in_writing(today, coming, stored):
                harmful.update(mutations)
                if not held:
                    wrong.append(f"not held: {case}: {lost}")
            elif changes_nothing(today, coming, stored):
                harmless.update(mutations)
                if held and not may_hold_an_unstored_default(old, new, views[old.storage]):
                    wrong.append(f"false alarm: {case}: {held[0]}")
    assert not wrong, "\n".join(wrong)
    assert set(harmless) == set(harmful) == {mutation.__name__ for mutation in MUTATIONS}


@pytest.mark.parametrize("storage", ["v1", "v2"])
def test_write_is_held_if_the_release_carries_a_value_that_it_then_cannot_restore(storage):
    today = ModelApiserver(Release(storage, carry=True))
    coming = ModelApiserver(Release(storage, carry=True, down=lambda delay: delay // 6))
    views = today.read(today.write(widget("v3", {"delay": 421})))
    after = coming.read(coming.write(views["v3"]))
    assert (views["v2"]["spec"]["minutes"], after["v2"]["spec"]["minutes"]) == (7, 70)
    assert [(each.id, each.path) for each in holds(today, coming, views, carries=True)] == [
        # 421 no longer converts to the stored 7, which therefore counts as an edit.
        ("value-changes", "spec.delay"),
        ("write-changes", "spec.minutes"),
    ]


def write_releases(path, groups, which):
    """One APP with a CRD for each seed. `which` is the place of the release in `random_case`'s result."""
    lines = [
        f"widgets{seed} = random_case({seed}, {group!r})[{which}].resource()"
        for seed, group in groups.items()
    ]
    path.write_text("\n".join(["from tests.support.mutants import random_case", *lines]))
    return str(path)


def store_and_read(api, group, obj, versions):
    def url(version):
        return f"/apis/{group}/{version}/namespaces/default/widgets"

    until(lambda: api.post(url(obj["apiVersion"].rpartition("/")[2]), json=obj).status_code in (201, 409))
    return {
        name: api.get(f"{url(name)}/{obj['metadata']['name']}").raise_for_status().json() for name in versions
    }


@pytest.mark.apiserver
def test_real_apiserver_gives_the_models_views_and_the_same_mutants_are_held(control_plane, tmp_path):
    groups = {seed: f"{unique()}.test.io" for seed in range(8)}
    env = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
    harmful, harmless = set(), set()
    old_app = write_releases(tmp_path / "released_widgets.py", groups, 0)
    with Serve.at_url(control_plane, old_app, env=env), connect(control_plane) as api:
        for seed, group in groups.items():
            established(control_plane, f"widgets.{group}")
            old, objects, new, _ = random_case(seed, group)
            today, coming = ModelApiserver(old), ModelApiserver(new)
            in_etcd = [today.write(obj) for obj in objects]
            for obj, stored in zip(objects, in_etcd, strict=True):
                assert values_in(store_and_read(api, group, obj, old.schemas)) == values_in(
                    today.read(stored)
                )
            if any(
                lost_in_reading(today, coming, each) or lost_in_writing(today, coming, each)
                for each in in_etcd
            ):
                harmful.add(f"widgets.{group}")
            elif all(
                changes_nothing(today, coming, each)
                and not may_hold_an_unstored_default(old, new, today.read(each)[old.storage])
                for each in in_etcd
            ):
                harmless.add(f"widgets.{group}")
        new_app = write_releases(tmp_path / "mutated_widgets.py", groups, 2)
        found = check_files(
            None, partial(Cluster, str(control_plane.kubeconfig), None), [], new_app, False, []
        )
    for group in groups.values():
        uninstall(control_plane, f"widgets.{group}")
    of_views = ("value-changes", "value-disappears", "write-changes", "object-unconvertible")
    held = {each.crd for each in errors(found) if each.id in of_views}
    assert harmful and harmful <= held
    assert harmless and not harmless & held
