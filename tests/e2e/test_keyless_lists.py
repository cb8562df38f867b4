"""Editing a list without a key at v1, through a real apiserver. `steps[].shell` is only in v2."""

from contextlib import closing

import pytest

from tests.support.api import apply, connect
from tests.support.schemas import STRING, array, crd, fields, widget
from tests.support.serving import Serve, established, uninstall, unique, write_app

pytestmark = pytest.mark.apiserver

SPECS = {
    "v1": fields(note=STRING, steps=array(fields(run=STRING, image=STRING))),
    "v2": fields(note=STRING, steps=array(fields(run=STRING, image=STRING, shell=STRING))),
}
BUILD, TEST = {"run": "build", "image": "go"}, {"run": "test", "image": "py"}


@pytest.fixture(scope="module")
def installed(control_plane, tmp_path_factory):
    folder, name = tmp_path_factory.mktemp("keyless"), unique()
    for storage in SPECS:
        write_app(
            folder, crd(storage, f"{storage}.{name}.io", **SPECS), [{"between": ["v1", "v2"], "rules": []}]
        )
    with closing(connect(control_plane)) as api, Serve.at_url(control_plane, folder, "--name", name):
        for storage in SPECS:
            established(control_plane, f"widgets.{storage}.{name}.io")
        yield api, name
    for storage in SPECS:
        uninstall(control_plane, f"widgets.{storage}.{name}.io")


@pytest.mark.parametrize("storage", SPECS)
def test_values_follow_their_items_through_updates_and_applies(installed, storage):
    api, installation = installed
    group = f"{storage}.{installation}.io"
    v1, v2 = (f"/apis/{group}/{version}/namespaces/default/widgets/w" for version in SPECS)

    def at_v2():
        return api.get(v2).raise_for_status().json()

    written = [BUILD | {"shell": "sh"}, TEST | {"shell": "bash"}]
    apply(api, v2, widget("v2", {"steps": written}, group), "new").raise_for_status()
    apply(api, v1, widget("v1", {"note": "n"}, group), "old").raise_for_status()
    apply(api, v2, widget("v2", {"steps": written[::-1]}, group), "new").raise_for_status()

    view = api.get(v1).raise_for_status().json()
    view["spec"]["steps"][1]["image"] = "go2"
    api.put(v1, json=view).raise_for_status()
    assert at_v2()["spec"]["steps"] == [written[1], written[0] | {"image": "go2"}]

    steps = [{"run": "lint"}, TEST | {"image": "py3"}]
    apply(api, v1, widget("v1", {"steps": steps}, group), "old", force=True).raise_for_status()
    assert at_v2()["spec"] == {"steps": [steps[0], steps[1] | {"shell": "bash"}]}
    assert "annotations" not in at_v2()["metadata"]
