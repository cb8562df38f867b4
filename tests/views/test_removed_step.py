"""A release that removes the step by which a spelling was carried."""

import pytest

from tests.support.fleet import Fleet
from tests.support.schemas import INTEGER, STRING, crd, fields, widget
from tests.support.serving import until, write_app
from tests.views.rollout_site import hold_of

SECONDS = [{"duration": {"from": "spec.timeout", "to": "spec.seconds"}}]
CHAIN = [{"between": ["v2", "v1"], "rules": SECONDS}, {"between": ["v2", "v3"]}]
DIRECT = {"between": ["v3", "v1"], "rules": SECONDS}


@pytest.mark.parametrize(("storage", "finding"), [("v1", "value-changes"), ("v3", "write-changes")])
def test_it_is_held_while_an_object_would_lose_its_spelling(control_plane, tmp_path, storage, finding):
    with Fleet(control_plane) as fleet:
        text = fields(timeout=STRING)
        definition = crd(storage, fleet.group, v1=fields(seconds=INTEGER), v2=text, v3=text)
        fleet.start(1, write_app(tmp_path / "1", definition, [*CHAIN, DIRECT]), "--release=1.0.0")
        path = f"/apis/{fleet.group}/v3/namespaces/default/widgets"
        until(lambda: fleet.api.post(path, json=widget("v3", {"timeout": "90s"}, fleet.group)).is_success)
        said = hold_of(fleet.launch(write_app(tmp_path / "2", definition, CHAIN), "--release=2.0.0"))
        assert f"{finding}: default/w" in said and "spec.timeout" in said
        assert fleet.api.get(f"{path}/w").json()["spec"] == {"timeout": "90s"}
