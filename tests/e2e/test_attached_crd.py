"""With `--crds attach`, the live CRD and a replica's file can differ for good."""

from crdbridge.cluster import urls
from crdbridge.cluster.client import Cluster
from crdbridge_converters.carry.entry import FORMAT, Entry
from tests.support.schemas import STRING, crd, fields, widget
from tests.support.serving import Serve, established, uninstall, unique, until, write_app

STEPS = [{"between": ["v1", "v2"], "rules": [{"move": {"from": "spec.cron", "to": "spec.schedule"}}]}]


def test_fields_that_only_the_live_crd_has_survive_a_carried_field_of_the_file(control_plane, tmp_path):
    group = f"{unique()}.io"
    file = crd("v1", group, v1=fields(cron=STRING), v2=fields(schedule=STRING, planned=STRING))
    live = crd(
        "v1", group, v1=fields(cron=STRING, both=STRING), v2=fields(schedule=STRING, both=STRING, own=STRING)
    )
    name, cluster = live["metadata"]["name"], Cluster(str(control_plane.kubeconfig))
    v1, v2 = (f"/apis/{group}/{version}/namespaces/default/widgets" for version in ("v1", "v2"))
    cluster.create(urls.crds(), live)
    established(control_plane, name)
    # As a write would have left it while the file's CRD was live, before that was rolled back.
    entry = Entry(FORMAT, "v2", ("spec", "planned"), 1, "p", homeless=True)
    cluster.create(v1, widget("v1", {"cron": "c", "both": "b"}, group, annotations={entry.key: entry.text()}))
    write_app(tmp_path, file, STEPS)
    try:
        with Serve.at_url(control_plane, tmp_path, "--name", unique(), "--crds", "attach"):
            obj = until(lambda: (read := cluster.get(f"{v2}/w"))["spec"].get("schedule") and read)
            assert obj["spec"] == {"schedule": "c", "both": "b"}
            obj["spec"]["own"] = "o"
            cluster.request("PUT", f"{v2}/w", obj)
            assert cluster.get(f"{v1}/w")["spec"] == {"cron": "c", "both": "b"}
            assert cluster.get(f"{v2}/w")["spec"] == {"schedule": "c", "both": "b", "own": "o"}
    finally:
        uninstall(control_plane, name)
