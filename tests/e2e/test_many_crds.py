"""One replica with many CRDs. `python -m bench --only startup` times it."""

import os

from tests.support.api import CRDS, connect
from tests.support.schemas import STRING, crd, fields
from tests.support.serving import Serve, unique, write_app

STEPS = [{"between": ["v1", "v2"], "rules": [{"move": {"from": "spec.a", "to": "spec.b"}}]}]
SAMPLES = 200


def is_established(definition):
    conditions = definition["status"].get("conditions") or ()
    return any((each["type"], each["status"]) == ("Established", "True") for each in conditions)


def lasting_threads(replica):
    """A call to the apiserver may have a thread for a moment, so this is the least of many counts."""
    counts = []
    for _ in range(SAMPLES):
        assert replica.ready()
        counts.append(len(os.listdir(f"/proc/{replica.process.pid}/task")))
    return min(counts)


def test_all_crds_are_established_at_readiness_and_threads_do_not_grow_with_them(control_plane, tmp_path):
    threads = {}
    for count in (3, 30):
        name = unique()
        for number in range(count):
            definition = crd(group=f"g{number}.{name}.io", v1=fields(a=STRING), v2=fields(b=STRING))
            definition["metadata"]["labels"] = {"test": name}
            write_app(tmp_path / name, definition, STEPS)
        ours = {"labelSelector": f"test={name}"}
        with connect(control_plane) as api:
            try:
                with Serve.at_url(control_plane, tmp_path / name, "--name", name) as replica:
                    installed = api.get(CRDS, params=ours).raise_for_status().json()["items"]
                    threads[count] = lasting_threads(replica)
            finally:
                api.delete(CRDS, params=ours)
        assert list(map(is_established, installed)) == [True] * count
    assert threads[3] == threads[30]
