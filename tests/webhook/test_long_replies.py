"""A real apiserver reads replies that are sent in chunks, with their `result` last."""

import json

import pytest

from tests.support.api import connect
from tests.support.schemas import FREE, crd
from tests.support.serving import Serve, established, uninstall, unique, until

APP = """
from crdbridge import Resource

widgets = Resource.from_crd({definition!r})

@widgets.converter("v1", "v2")
def up(obj):
    if "fault" in obj["spec"]:
        raise SystemExit("as asked")

@widgets.converter("v2", "v1")
def down(obj):
    pass
"""


@pytest.fixture
def group(control_plane, tmp_path):
    group = f"{unique()}.test.io"
    app = tmp_path / "converters.py"
    app.write_text(APP.format(definition=crd("v1", group, v1=FREE, v2=FREE)))
    with Serve.at_url(control_plane, app):
        established(control_plane, f"widgets.{group}")
        yield group
    uninstall(control_plane, f"widgets.{group}")


def test_long_list_converts_and_a_failure_at_its_end_reaches_the_user(control_plane, group):
    api = connect(control_plane)
    old, new = (f"/apis/{group}/{version}/namespaces/default/widgets" for version in ("v1", "v2"))

    def create(name, spec):
        obj = {"apiVersion": f"{group}/v1", "kind": "Widget", "metadata": {"name": name}, "spec": spec}
        api.post(old, json=obj).raise_for_status()

    until(lambda: api.get(old).is_success)
    for number in range(12):
        create(f"w{number}", {"text": "x" * 200_000})
    assert [len(item["spec"]["text"]) for item in api.get(new).json()["items"]] == [200_000] * 12
    create("z", {"fault": True})
    failure = api.get(new).json()
    assert "Widget default/z, v1 -> v2: it raised SystemExit" in failure["message"], json.dumps(failure)[:500]
