"""A held release gives no value to those who read Events, Leases, logs, metrics or a hook's output."""

import json

import pytest

from tests.controller.installation import held
from tests.support.schemas import STRING
from tests.support.serving import until
from tests.views.rollout_site import V1, hold_of, running_site

SECRET = "swordfish"
MOVE = 'spec["team"] = spec.pop("owner")'


@pytest.fixture
def site(control_plane, tmp_path):
    with running_site(control_plane, tmp_path) as site:
        site.store("owned", "v1", {"owner": SECRET})
        yield site


def public(site, replica, release, words):
    """All that is said, once an Event has these words."""
    until(lambda: words in json.dumps(site.fleet.events()), explain=replica.log)
    waited = site.cli("wait", *release, "--name", site.fleet.name, "--timeout", "2s")
    leases = site.plane.kubectl("get", "leases", "--output=json")
    said = [replica.log(), json.dumps(site.fleet.events()), leases, waited.stdout + waited.stderr]
    assert all(words in each for each in said)
    return "".join([*said, replica.admin("/readyz").text, replica.admin("/metrics").text])


@pytest.mark.parametrize(
    ("edit", "words"),
    [
        (f'{MOVE} + "!"', "default/owned, v2, spec.team: would have another value"),
        ('spec["team"] = str(int(spec.pop("owner")))', "ValueError"),
        ('spec["team"] = {}[spec.pop("owner")]', "KeyError"),
    ],
)
def test_hold_on_views_names_the_place_and_only_check_shows_the_value(site, edit, words):
    release = site.release({MOVE: edit})
    with site.candidate(*release) as replica:
        hold = hold_of(replica)
        assert "default/owned" in hold and ("converters.py:14" in hold or "spec.team" in hold)
        assert SECRET not in public(site, replica, release, words)
    assert SECRET in site.cli("check", "--app", release[0]).stdout


@pytest.mark.parametrize(
    "stricter",
    [
        {"maxLength": 3},
        {"enum": ["ops"]},
        {"x-kubernetes-validations": [{"rule": "int(self) > 0"}], "maxLength": 20},
    ],
)
def test_hold_on_harm_names_the_place_and_no_value(site, stricter):
    release = site.release(v1=V1 | {"owner": STRING | stricter})
    site.fleet.roll(*release)
    [replica] = site.fleet.replicas
    until(lambda: "harm" in held(replica), explain=replica.log)
    assert SECRET not in public(site, replica, release, "default/owned, v1, spec.owner: breaks")
