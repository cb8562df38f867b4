"""Reading views while objects change. Each write is made between two real requests."""

import itertools

import pytest

from crdbridge.catalogue import Id
from crdbridge.cluster.api_errors import refusal
from crdbridge.cluster.client import Cluster
from crdbridge.findings import Finding
from crdbridge.loader.apps import load_app
from crdbridge.loader.resource import registry_of
from crdbridge.safety.proposal import Evidence, Proposal
from crdbridge.safety.views.changed_views import changed_views
from crdbridge.safety.views.todays_views import LiveViews
from crdbridge_converters.crd import Crd
from tests.views.rollout_site import OBJECTS, running_site


class Interrupted(Cluster):
    """Calls `between` after each request."""

    def __init__(self, plane, between):
        super().__init__(str(plane.kubeconfig))
        self._between = between

    def request(self, *args, **options):
        reply = super().request(*args, **options)
        self._between()
        return reply


@pytest.fixture(scope="module")
def site(control_plane, tmp_path_factory):
    with running_site(control_plane, tmp_path_factory.mktemp("releases")) as site:
        yield site


def specs_read(site, between):
    source = LiveViews(Interrupted(site.plane, between), Crd(site.fleet.crd()), ["v1", "v2"])
    return {
        view["metadata"]["name"]: {version: each["spec"] for version, each in views.items()}
        for views in source
        for view in views.values()
    }


def test_object_that_is_written_between_any_two_reads_is_seen_at_one_revision(site):
    minutes = itertools.count(3)
    specs = specs_read(site, lambda: site.store("timed", "v1", {"minutes": next(minutes)}))
    assert specs.keys() >= OBJECTS.keys()
    assert specs["timed"]["v2"]["seconds"] == 60 * specs["timed"]["v1"]["minutes"]


def test_objects_that_come_and_go_between_the_lists_hide_no_other(site):
    site.store("going", "v1", {"size": 1})

    def replace():
        site.fleet.api.delete(site.path("v1", "going"))
        site.store("coming", "v1", {"size": 2})

    specs = specs_read(site, replace)
    assert specs["coming"] == {"v1": {"size": 2}, "v2": {"count": 2}}
    assert all(specs[name].keys() == {"v1", "v2"} for name in OBJECTS)


class Failing(Cluster):
    """Answers each GET whose path has `part` with this refusal."""

    def __init__(self, plane, part, error):
        super().__init__(str(plane.kubeconfig))
        self._part, self._error = part, error

    def request(self, method, path, *args, **options):
        if self._part in path:
            raise self._error
        return super().request(method, path, *args, **options)


def findings_of_wrong_release(site, part, error, **evidence):
    app, *_ = site.release(
        {'spec.pop("owner")': 'spec.pop("owner") + "!"', '= spec.pop("size")': '= min(spec.pop("size"), 99)'}
    )
    site.store("owned", "v1", {"owner": "ops"})
    [resource] = load_app(str(app))
    live = Crd(site.fleet.crd())
    proposal = Proposal(live, live, registry_of(resource))
    found = changed_views(proposal, Evidence(Failing(site.plane, part, error), **evidence))
    return [(each.id, each.severity) for each in found]


def test_404_that_names_no_object_is_not_taken_for_its_deletion(site):
    error = refusal(404, {"message": "404 page not found"})
    assert ("views-not-compared", "error") in findings_of_wrong_release(site, "/owned", error)


def test_version_at_which_the_running_webhook_converts_nothing_is_said_to_be_uncompared(site):
    error = refusal(500, {"message": "conversion webhook for a.io/v1, Kind=A failed: unknown"})
    assert findings_of_wrong_release(site, "/v2/", error) == [("views-not-compared", "warning")]


def test_comparison_that_ends_early_gives_what_it_found_beside_earlier_errors(site):
    earlier = Finding.of(Id.WRITE_CHANGES, "widgets", "found by the last comparison")
    site.store("zebra", "v1", {"size": 100})  # It differs too, so it is read again.
    cut_at_last_object = refusal(403, {"message": "forbidden"})
    found = findings_of_wrong_release(site, "/zebra", cut_at_last_object, earlier_view_errors=[earlier])
    assert {id for id, _ in found} >= {"views-not-compared", "value-changes", "write-changes"}
