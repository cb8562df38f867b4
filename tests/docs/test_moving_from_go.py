"""The guide, with its own rules, commands and flags, against a webhook that behaves like a Go one."""

import json

import pytest

from tests.chart.helm import Helm
from tests.controller.installation import held
from tests.support import pages
from tests.support.api import HOOKS
from tests.support.fleet import Fleet
from tests.support.go_webhook import DATA, V1, V2, go_webhook
from tests.support.load import Load
from tests.support.schemas import crd, widget
from tests.support.serving import established, until

GUIDE = "docs/moving-from-go.md"
MERGE = {"Content-Type": "application/merge-patch+json"}


class Widgets:
    def __init__(self, fleet):
        self._api, self._group = fleet.api, fleet.group

    def path(self, version, name=""):
        return f"/apis/{self._group}/{version}/namespaces/default/widgets/{name}".rstrip("/")

    def create(self, version, name, **spec):
        obj = widget(version, spec, self._group, name=name, labels={"seeded": "yes"})
        until(lambda: self._api.post(self.path(version), json=obj).status_code == 201)

    def get(self, version, name):
        return self._api.get(self.path(version, name)).raise_for_status().json()

    def put(self, version, obj):
        self._api.put(self.path(version, obj["metadata"]["name"]), json=obj).raise_for_status()

    def patch(self, version, name, **spec):
        body = json.dumps({"spec": spec})
        self._api.patch(self.path(version, name), content=body, headers=MERGE).raise_for_status()

    def views(self):
        """Each spec at each version, without the zero values that the guide waives."""
        return {
            (version, obj["metadata"]["name"]): {name: value for name, value in obj["spec"].items() if value}
            for version in ("v1", "v2")
            for obj in self._api.get(f"{self.path(version)}?labelSelector=seeded").json()["items"]
        }


@pytest.mark.parametrize("storage", ["v1", "v2"])
def test_guide_moves_a_crd_with_no_failed_request_and_no_changed_view(control_plane, tmp_path, storage):
    verify, learn, compare, keep, go_back = pages.blocks(GUIDE)
    (learned,), (flags,) = pages.blocks(GUIDE, "yaml"), pages.blocks(GUIDE, "text")
    rules, other = tmp_path / "widgets" / "rules.yaml", {"v1": "v2", "v2": "v1"}[storage]

    def run(script):
        return pages.run(script.replace("widgets.example.com", fleet.crd_name), tmp_path, control_plane)

    def release_operator(*crds):
        chart = tmp_path / "operator"
        (chart / "templates").mkdir(parents=True, exist_ok=True)
        (chart / "Chart.yaml").write_text("{apiVersion: v2, name: operator, version: 1.0.0}")
        (chart / "templates" / "crd.yaml").write_text("".join(map(json.dumps, crds)))
        Helm(tmp_path).run(
            "upgrade", "--install", fleet.name, chart, "--kubeconfig", control_plane.kubeconfig
        )

    with go_webhook(tmp_path) as go, Fleet(control_plane, "--settle", "2s") as fleet:
        definition = crd(storage, fleet.group, v1=V1, v2=V2)
        (tmp_path / "crd.yaml").write_text(json.dumps(definition))
        definition["spec"]["conversion"] = go
        definition["metadata"]["annotations"] = {"cert-manager.io/inject-ca-from": "operators/serving"}
        release_operator(definition)
        established(control_plane, fleet.crd_name)
        widgets = Widgets(fleet)
        for number in range(4):
            widgets.create("v2", f"gold-{number}", schedule="@daily", retries=2, tier="gold")
        for number in range(3):
            widgets.create(storage, f"plain-{number}", paused=False)
        before, go_copy = widgets.views(), widgets.get("v1", "gold-0")
        assert DATA in go_copy["metadata"]["annotations"]

        assert run(verify).endswith("0 errors, 0 warnings\n")
        run(learn)
        right = rules.read_text()
        assert right.endswith(learned)
        assert run(compare).count("0 errors") == 2

        run(keep)
        release_operator()
        assert widgets.views() == before

        rules.write_text(right.partition("      - inherit")[0])
        replica = fleet.launch(rules, *flags.split())
        replica.logged("listening")
        until(lambda: "views" in held(replica), explain=replica.log)
        assert fleet.crd()["spec"]["conversion"] == go
        replica.kill()

        rules.write_text(right)
        with Load(control_plane, fleet.group) as load:
            load.add("v1", lambda n: {"cron": f"c{n}", "retries": n + 1})
            load.add("v2", lambda n: {"schedule": f"s{n}", "retries": n + 1, "tier": f"t{n}"})
            replica = fleet.launch(rules, *flags.split())
            # Only the Go webhook adds this zero.
            until(lambda: "retries" not in widgets.get(other, "plain-0")["spec"], 60, replica.log)
            load.run_for(3)
            load.check()
        assert fleet.crd()["spec"]["conversion"]["webhook"]["clientConfig"]["url"] == fleet.url
        assert widgets.views() == before
        assert "cert-manager.io/inject-ca-from" not in fleet.crd()["metadata"]["annotations"]

        go_copy["spec"]["cron"] = "@hourly"
        widgets.put("v1", go_copy)
        assert widgets.get("v2", "gold-0")["spec"] == {"schedule": "@hourly", "retries": 2, "tier": "gold"}

        widgets.patch("v2", "gold-0", tier=None)
        widgets.patch("v1", "gold-0", retries=3)
        assert widgets.get("v2", "gold-0")["spec"] == {"schedule": "@hourly", "retries": 3}
        assert DATA not in widgets.get("v1", "gold-0")["metadata"].get("annotations", {})

        # Going back costs what the guide says.
        widgets.patch("v2", "gold-1", retries=4)
        our_copy = widgets.get("v1", "gold-2")
        replica.kill()
        run(go_back)
        fleet.api.delete(f"{HOOKS}/crdbridge.default.{fleet.name}")  # As the uninstall does.
        release_operator(definition)
        until(lambda: fleet.api.get(widgets.path(other, "plain-0")).is_success)
        until(lambda: fleet.api.put(widgets.path("v1", "gold-2"), json=our_copy).is_success)
        lost = [n for n in (1, 2, 3) if "tier" not in widgets.get("v2", f"gold-{n}")["spec"]]
        assert lost == ([1] if storage == "v1" else [2])
