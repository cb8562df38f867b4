"""`migrate` translates managedFields through `wrap` and `index`, on a real apiserver."""

import pytest

from crdbridge.controlplane.plane import LocalPlane
from tests.support.arranged import NEW, OLD, Widgets, owners
from tests.support.schemas import STRING, crd, fields, keyed, mapping

pytestmark = pytest.mark.apiserver

SPECS = {
    OLD: fields(target=keyed(port=STRING)["items"], env=keyed(value=STRING), limits=mapping(STRING)),
    NEW: fields(targets=keyed(port=STRING), env=mapping(STRING), limits=keyed(amount=STRING)),
}
APP = """
from crdbridge import Resource
from crdbridge.rules import index, wrap

widgets = Resource.from_crd({definition!r})
widgets.between(
    {old!r},
    {new!r},
    wrap("spec.target", "spec.targets"),
    index("spec.env", "spec.env", by="name", value="value"),
    index("spec.limits", "spec.limits", by="name", value="amount"),
)
"""


@pytest.fixture
def plane():
    with LocalPlane() as plane:
        yield plane


def test_each_manager_keeps_its_own_items_and_entries(plane, tmp_path):
    widgets = Widgets(plane, tmp_path, SPECS)
    widgets.app = tmp_path / "lists.py"
    widgets.app.write_text(APP.format(definition=crd(group=widgets.group, **SPECS), old=OLD, new=NEW))
    alice = {"target": {"name": "t", "port": "1"}, "env": [{"name": "B", "value": "1"}], "limits": {"x": "1"}}
    bob = {"env": [{"name": "A", "value": "2"}], "limits": {"y": "2"}}
    with widgets:
        widgets.apply(OLD, "w", alice, "alice").raise_for_status()
        widgets.apply(OLD, "w", bob, "bob").raise_for_status()
        widgets.arrange(NEW, unserved=[OLD])
        done = widgets.run("migrate", "--app", widgets.app)
        assert done.returncode == 0, done.stderr
        assert owners(widgets.get(NEW, "w")) == {"alice": NEW, "bob": NEW}

        for taken in (
            {"targets": [{"name": "t", "port": "9"}]},
            {"env": {"B": "9"}},
            {"limits": [{"name": "x", "amount": "9"}]},
        ):
            assert widgets.apply(NEW, "w", taken, "bob").status_code == 409
        left = widgets.apply(NEW, "w", {}, "alice").raise_for_status().json()["spec"]
        assert not left.pop("targets", None)
        assert left == {"env": {"A": "2"}, "limits": [{"name": "y", "amount": "2"}]}
