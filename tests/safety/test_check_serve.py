"""`serve` holds a release back only for harm to objects that are really stored."""

import pytest

from crdbridge.controlplane.plane import LocalPlane
from tests.controller.installation import Installation, held
from tests.support.schemas import STRING, crd, fields, widget
from tests.support.serving import established, until, write_app

A, AB = fields(a=STRING), fields(a=STRING, b=STRING)


class Site(Installation):
    def app(self, *_):
        return self._app

    def release(self, number, allow=None, **options):
        definition = crd(group=self.group, **options)
        definition["metadata"]["annotations"] = {"crdbridge/allow": allow} if allow else {}
        steps = [{"between": ["v1", "v2"]}] if {"v1", "v2"} <= options.keys() else []
        self._app = write_app(self.folder / number, definition, steps)
        for replica in self._started:
            replica.stop()
        return self.start("--release", number, "--no-migrate", "--settle", "0s")

    def arrived(self, number):
        return until(lambda: self.annotations().get("crdbridge/release") == number, 90)

    def annotate(self, key, value):
        self.patch(self.crd_path, {"metadata": {"annotations": {f"crdbridge/{key}": value}}})


@pytest.fixture
def site(control_plane, tmp_path):
    with Site(control_plane, tmp_path) as site:
        yield site


def test_harm_to_no_object_is_logged_and_real_harm_waits_for_a_waiver(site):
    site.release("1.0.0", v2=fields(a=STRING, b=STRING, c=STRING, unused=STRING))
    site.store(b="x", c="x")
    replica = site.release("2.0.0", v2=fields(a=STRING, b=STRING, c=STRING))
    site.arrived("2.0.0")
    replica.logged("spec.unused")
    assert ("field-removed", "spec.unused") in [
        (each.get("id"), each.get("path")) for each in replica.records()
    ]

    replica = site.release("3.0.0", allow="object-pruned:spec.c", v2=A)
    site.expect_hold(replica, "harm", "default/w, v2, spec.b: would be pruned")
    assert "spec.c" not in replica.log() and site.annotations()["crdbridge/release"] == "2.0.0"
    site.annotate("allow", "object-pruned:spec.b")
    site.arrived("3.0.0")
    assert site.annotations()["crdbridge/allow"] == "object-pruned:spec.c"
    until(lambda: not held(replica))


def test_a_cleaned_version_is_removed_once_no_object_names_it(site):
    site.release("1.0.0", v1=A, v2=A)
    until(lambda: site.api.post(site.objects("v1"), json=widget("v1", {"a": "x"}, site.group)).is_success)
    site.store("other", a="x")
    site.release("2.0.0", unserved=["v1"], v1=A, v2=A)
    site.arrived("2.0.0")
    site.annotate("cleaned", "v1")
    replica = site.release("3.0.0", v2=A)
    site.expect_hold(replica, "harm", f"crdbridge retire {site.crd_name} v1")
    site.api.delete(f"{site.objects('v2')}/w").raise_for_status()
    site.arrived("3.0.0")
    assert [version["name"] for version in site.crd()["spec"]["versions"]] == ["v2"]


@pytest.mark.soak
def test_a_legacy_crd_starts_to_prune_only_when_no_object_would_lose_a_field(tmp_path):
    with LocalPlane("1.21") as plane, Site(plane, tmp_path) as site:
        legacy = crd(group=site.group, v2=A) | {"apiVersion": "apiextensions.k8s.io/v1beta1"}
        del legacy["spec"]["versions"][0]["schema"]
        site.api.post(
            f"/apis/{legacy['apiVersion']}/customresourcedefinitions", json=legacy
        ).raise_for_status()
        established(plane, site.crd_name)
        site.store(a="x", b="undeclared")
        site.expect_hold(site.release("1.0.0", v2=A), "harm", "default/w, v2, spec.b: would be pruned")
        assert site.crd()["spec"]["preserveUnknownFields"]
        site.release("1.0.1", v2=AB)
        site.arrived("1.0.1")
        assert site.get(f"{site.objects('v2')}/w")["spec"] == {"a": "x", "b": "undeclared"}
