"""`apply`, and `check` against a cluster."""

import json

import pytest

from crdbridge.cluster.client import Cluster
from crdbridge.findings import errors
from crdbridge.lifecycle.checking import apply, check_files
from crdbridge_certs.issuing import new_authority
from crdbridge_converters.crd import Crd
from crdbridge_converters.errors import CrdbridgeError
from tests.controller.installation import Installation, encoded, stanza
from tests.support.api import CRDS
from tests.support.schemas import STRING, crd, fields, widget
from tests.support.serving import cli

A, AB = fields(a=STRING), fields(a=STRING, b=STRING)


class Site(Installation):
    def file(self, definition, name="crd.json"):
        (self.folder / name).write_text(json.dumps(definition))
        return str(self.folder / name)

    def define(self, **options):
        return crd(group=self.group, **options)

    def run(self, *args):
        return cli(*args, "--kubeconfig", self.plane.kubeconfig)

    def cluster(self):
        return Cluster(str(self.plane.kubeconfig))

    def apply(self, definition, *allow):
        return apply(self.cluster(), Crd(definition), list(allow), dry_run=False)

    def check(self, definition):
        return list(check_files(self.file(definition), self.cluster, [], None, False, []))

    def create(self, version, name, **spec):
        self.api.post(
            self.objects(version), json=widget(version, spec, self.group, name=name)
        ).raise_for_status()


@pytest.fixture
def site(control_plane, tmp_path):
    with Site(control_plane, tmp_path) as site:
        yield site


def ids(findings):
    return [each.id for each in errors(findings)]


def test_a_large_crd_is_established_on_return_and_written_once(site):
    many = {f"f{n}": STRING | {"description": "x" * 1000} for n in range(1000)}
    file = site.file(site.define(v1=fields(**many)))
    assert "created (dry run)" in site.run("apply", file, "--dry-run").stdout and site.crd() is None
    assert f"{site.crd_name} created" in site.run("apply", file).stdout
    installed = site.crd()
    assert Crd(installed).established
    done = site.run("apply", file)
    assert done.returncode == 0 and "unchanged" in done.stdout and site.crd() == installed


def test_an_error_in_one_file_stops_them_all(site):
    good = site.file(site.define(v1=A))
    bad = site.file(site.define(kind="Gadget", v1=fields(a=STRING | {"maxLenght": 3})), "bad.json")
    done = site.run("apply", good, bad)
    assert done.returncode == 1 and "crd-refused" in done.stdout and "maxLenght" in done.stdout
    assert site.crd() is None
    done = site.run("apply", site.file(site.define(v1=A) | {"apiVersion": "apiextensions.k8s.io/v2"}))
    assert done.returncode == 2 and "a CRD is apiextensions.k8s.io/v1 or" in done.stderr


def test_harm_is_listed_across_pages_and_stops_apply_until_waived(site):
    site.apply(site.define(v1=AB))
    for n in range(300):
        site.create("v1", f"w{n}", **{"ab"[n % 2]: "x"})
    new, before = site.define(v1=A), site.crd()
    harmed = {(each.object, each.path) for each in site.check(new) if each.id == "object-pruned"}
    assert harmed == {(f"default/w{n}", "spec.b") for n in range(1, 300, 2)}
    assert set(ids(site.apply(new, "field-removed").findings)) == {"object-pruned"} and site.crd() == before
    assert not ids(site.apply(new, "field-removed", "object-pruned:spec.b").findings)
    assert site.crd()["spec"]["versions"] == new["spec"]["versions"]


def test_a_version_in_managed_fields_cannot_be_removed(site):
    site.apply(site.define(v1=A, v2=A))
    site.create("v1", "old", a="x")
    site.create("v2", "new", a="x")
    assert not ids(site.apply(site.define(unserved=["v1"], v1=A, v2=A)).findings)
    # Other tests leave kinds that cannot be listed, which the search for ownerReferences warns of.
    [finding] = errors(site.check(site.define(v2=A)))
    assert (finding.id, finding.severity, finding.object) == ("object-managed-fields", "error", "default/old")
    assert finding.fix == f"crdbridge retire {site.crd_name} v1"


def test_the_stanza_its_bundle_and_our_records_stay(site):
    hook = stanza(url=site.url, caBundle=encoded(new_authority("test", 0, 3600).certificate))

    def defined(conversion, spec=A):
        definition = site.define(v1=spec, v2=fields(other=STRING))
        return definition | {"spec": definition["spec"] | ({"conversion": conversion} if conversion else {})}

    site.apply(defined(hook))
    for conversion in (
        None,
        {"strategy": "None"},
        stanza(url=site.url),
        stanza(url=site.url, caBundle="Cg=="),
    ):
        assert site.apply(defined(conversion)).outcome == "unchanged"
    assert site.check(defined(None)) == []
    assert set(ids(site.check(defined({"strategy": "None"})))) == {"no-webhook"}

    records = {"crdbridge/owner": "ns/us", "crdbridge/release": "1.0.0", "theirs": "x"}
    site.patch(site.crd_path, {"metadata": {"annotations": records}})
    done = site.apply(defined(stanza(url=f"{site.url}/other"), AB))
    assert (done.outcome, [each.id for each in done.findings]) == ("configured", ["crd-owned"])
    assert site.crd()["spec"]["conversion"] == hook and site.annotations() == records


def apply_across(site, definition, change):
    """`change` is made once, between the checks and the write."""
    cluster, changes = site.cluster(), [change]
    replace = cluster.replace

    def replace_later(*args, **query):
        if changes and "dryRun" not in query:
            changes.pop()()
        return replace(*args, **query)

    cluster.replace = replace_later
    return apply(cluster, Crd(definition), [], dry_run=False)


def test_a_crd_that_changes_meanwhile_is_checked_again(site):
    site.apply(site.define(v1=A))
    labelling = {"metadata": {"labels": {"theirs": "x"}}}
    done = apply_across(site, site.define(v1=AB), lambda: site.patch(site.crd_path, labelling))
    assert done.outcome == "configured" and site.crd()["metadata"]["labels"] == {"theirs": "x"}

    wider = site.define(v1=fields(a=STRING, b=STRING, c=STRING))
    done = apply_across(site, site.define(v1=AB | {"description": "words"}), lambda: site.apply(wider))
    assert ids(done.findings) == ["field-removed"]
    assert site.crd()["spec"]["versions"] == wider["spec"]["versions"]


def test_a_name_that_is_taken_is_reported(site):
    site.apply(site.define(v1=A))
    twin = site.define(kind="Twin", v1=A)
    twin["spec"]["names"]["shortNames"] = ["widgets"]
    with pytest.raises(CrdbridgeError, match="names are refused"):
        site.apply(twin)
    site.api.delete(f"{CRDS}/twins.{site.group}")


def test_the_clusters_webhook_shows_objects_at_a_version_that_is_not_stored(site):
    site.start("--no-migrate")
    site.store(b="long")
    new = site.manifest()
    new["spec"]["versions"][0]["schema"] = {
        "openAPIV3Schema": fields(spec=fields(a=STRING | {"maxLength": 2}, timeout=STRING))
    }
    harmed = [(each.id, each.version, each.path) for each in site.check(new) if each.object]
    assert harmed == [("object-rejected", "v1", "spec.a")]
