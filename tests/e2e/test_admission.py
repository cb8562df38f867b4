"""The admission hook on a real apiserver. Only v2 has `tier`, `floor`, `shell`, `approved` and `since`.

v1beta1 has the schema of v1.
"""

import json
from base64 import b64encode
from contextlib import closing

import pytest

from crdbridge.controlplane.plane import LocalPlane
from crdbridge.loader.resource import Resource, pipeline_of
from crdbridge.webhook.admission import webhooks_for
from crdbridge_converters.carry.entry import PREFIX, TABLE
from crdbridge_converters.carry.outlines import OUTLINE
from crdbridge_converters.crd import Crd
from tests.support.api import CRDS, apply, connect
from tests.support.arranged import MERGE
from tests.support.schemas import BOOLEAN, INTEGER, STRING, array, crd, fields, keyed, widget
from tests.support.serving import Serve, uninstall, unique, until, write_app, write_certificate

pytestmark = pytest.mark.apiserver

HOOKS = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations"
TIER = STRING | {
    "x-kubernetes-validations": [
        {"rule": "self != 'secret'"},
        {"rule": "oldSelf != 'fixed' || self == oldSelf"},
    ]
}
STEP = {"run": STRING, "image": STRING}
SPECS = {
    "v1": fields(
        size=INTEGER, a=STRING, b=STRING, tls=fields(secret=STRING), jobs=keyed(), steps=array(fields(**STEP))
    ),
    "v2": fields(
        size=INTEGER,
        foo=fields(a=STRING, b=STRING),
        tier=TIER,
        tls=fields(secret=STRING, floor=STRING),
        jobs=keyed(shell=STRING),
        steps=array(fields(**STEP, shell=STRING)),
    ),
}
STATUSES = {
    "v1": fields(phase=STRING, checks=keyed()),
    "v2": fields(phase=STRING, approved=BOOLEAN, checks=keyed(since=STRING)),
}
RULES = [{"move": {"from": f"spec.{name}", "to": f"spec.foo.{name}"}} for name in "ab"]
SPEC = {
    "size": 1,
    "tier": "gold",
    "tls": {"secret": "s", "floor": "1.3"},
    "jobs": [{"name": "j", "shell": "sh"}],
}
STEPS = [{"run": "build", "image": "go", "shell": "sh"}, {"run": "test", "image": "py", "shell": "zsh"}]
STATUS = {"phase": "Up", "approved": True, "checks": [{"name": "c", "since": "noon"}]}


class Installation:
    """One standalone replica, with a CRD for each storage version."""

    def __init__(self, plane, api, folder):
        self.plane, self.api, self.name, self.replica = plane, api, unique(), None
        self.groups = {storage: f"{storage}.{self.name}.io" for storage in (*SPECS, "v1beta1")}
        self._flags = [folder / "app", "--standalone", *write_certificate(folder)]
        definitions = [
            crd(storage, group, v1beta1=SPECS["v1"], **SPECS) for storage, group in self.groups.items()
        ]
        for definition in definitions:
            for version in definition["spec"]["versions"]:
                version["schema"]["openAPIV3Schema"]["properties"]["status"] = STATUSES[version["name"][:2]]
                version["subresources"] = {"status": {}}
            write_app(
                folder / "app",
                definition,
                [{"between": ["v1beta1", "v1"], "rules": []}, {"between": ["v1", "v2"], "rules": RULES}],
            )
        self.start()
        bundle = b64encode((folder / "ca.crt").read_bytes()).decode()
        self.config = lambda path: {"url": f"https://127.0.0.1:{self.replica.port}{path}", "caBundle": bundle}
        hooks = []
        for definition in definitions:
            resource = Resource.from_crd(definition)
            resource.between("v1beta1", "v1")
            resource.between("v1", "v2")
            hooks += webhooks_for(pipeline_of(resource), Crd(definition))
            api.post(CRDS, json=definition | {"spec": definition["spec"] | self.stanza()}).raise_for_status()
        hooks = [hook | {"clientConfig": self.config("/admit")} for hook in hooks]
        created = api.post(HOOKS, json={"metadata": {"name": self.name}, "webhooks": hooks})
        assert created.is_success, created.text
        for storage in self.groups:
            until(Widget(self, storage).is_hooked)

    def stanza(self, path="/convert"):
        webhook = {"clientConfig": self.config(path), "conversionReviewVersions": ["v1"]}
        return {"conversion": {"strategy": "Webhook", "webhook": webhook}}

    def start(self):
        self.replica = Serve(*self._flags, port=self.replica and self.replica.port).wait_ready()

    def calls(self):
        lines = self.replica.admin("/metrics").text.splitlines()
        return sum(float(line.split()[-1]) for line in lines if line.startswith("crdbridge_admissions_total"))

    def close(self):
        self.replica.kill()
        self.api.delete(f"{HOOKS}/{self.name}")
        for group in self.groups.values():
            uninstall(self.plane, f"widgets.{group}")


class Widget:
    def __init__(self, installation, storage):
        self.installation, self.api = installation, installation.api
        self.group, self.name = installation.groups[storage], unique()

    def path(self, version, subresource=""):
        return f"/apis/{self.group}/{version}/namespaces/default/widgets/{self.name}{subresource}"

    def body(self, version, spec, **metadata):
        return widget(version, spec, self.group, name=self.name, **metadata)

    def create(self, obj, **query):
        return self.api.post(self.path("v1").rpartition("/")[0], json=obj, params=query)

    def is_hooked(self):
        reply = self.create(self.body("v1", {}, annotations={f"{PREFIX}x": "garbage"}), dryRun="All")
        return reply.is_success and self.installation.calls() and not carry_of(reply.json())

    def apply(self, version, manager, spec):
        ok(apply(self.api, self.path(version), self.body(version, spec), manager))

    def made(self, spec=SPEC, status=STATUS):
        self.apply("v2", "alice", spec)
        body = self.body("v2", {}) | {"status": status}
        ok(apply(self.api, self.path("v2", "/status"), body, "operator"))
        return self

    def read(self, version):
        return ok(self.api.get(self.path(version)))

    def put(self, obj, subresource="", manager="bob"):
        return self.api.put(self.path("v1", subresource), json=obj, params={"fieldManager": manager})

    def patch(self, patch, subresource="", version="v1"):
        path, query = self.path(version, subresource), {"fieldManager": "bob"}
        return self.api.patch(path, content=json.dumps(patch), headers=MERGE, params=query)

    def kubectl(self, command, obj):
        self.installation.plane.kubectl(command, "--validate=false", "-f", "-", input=json.dumps(obj))

    def values(self):
        obj = self.read("v2")
        return obj["spec"], obj.get("status")

    def owners(self):
        entries = self.read("v2")["metadata"].get("managedFields", [])
        return {each["manager"]: each["fieldsV1"] for each in entries if each["operation"] == "Apply"}


def ok(reply):
    assert reply.is_success, reply.text[:1000]
    return reply.json()


def refusal(reply):
    assert reply.is_error
    return reply.json()["message"]


def carry_of(obj, field=""):
    annotations = obj["metadata"].get("annotations", {})
    return {key: text for key, text in annotations.items() if key.startswith(PREFIX) and field in text}


def annotated(annotations):
    return {"metadata": {"annotations": annotations}}


@pytest.fixture(scope="module")
def installation(tmp_path_factory):
    folder = tmp_path_factory.mktemp("admit")
    with (
        LocalPlane() as plane,
        closing(connect(plane)) as api,
        closing(Installation(plane, api, folder)) as ready,
    ):
        yield ready


@pytest.fixture(params=SPECS)
def obj(request, installation):
    return Widget(installation, request.param)


@pytest.mark.parametrize("way", ["assigned", "null", "replace", "as the owner"])
def test_overwritten_annotations_keep_carried_values_and_their_owners(obj, way):
    owners, seen = obj.made().owners(), obj.read("v1")
    if way == "null":
        ok(obj.patch(annotated(None)))
    elif way == "replace":
        obj.kubectl("replace", obj.body("v1", seen["spec"]))
    else:
        seen["metadata"]["annotations"] = {"team": "a"}
        ok(obj.put(seen, manager="bob" if way == "assigned" else "alice"))
        assert obj.read("v2")["metadata"]["annotations"] == {"team": "a"}
    assert obj.values() == (SPEC, STATUS)
    assert obj.owners() == owners
    obj.apply("v2", "alice", {"size": 1})
    assert obj.values() == ({"size": 1}, STATUS)


def test_replace_takes_only_what_it_changes_or_removes(obj):
    obj.made().kubectl("replace", obj.body("v1", {"size": 2, "jobs": [{"name": "j"}]}))
    assert obj.values() == ({"size": 2, "tier": "gold", "jobs": SPEC["jobs"]}, STATUS)
    assert obj.owners()["alice"]["f:spec"].keys() == {"f:tier", "f:jobs"}


def test_owner_that_applies_at_the_poorer_version_gives_up_its_carried_values(obj):
    obj.made().apply("v1", "alice", {"size": 1, "tls": {"secret": "s"}})
    assert obj.values() == ({"size": 1, "tls": {"secret": "s"}}, STATUS)


def test_write_that_may_be_an_empty_apply_or_an_update_is_refused(obj):
    obj.apply("v1", "carol", {"size": 1})
    obj.apply("v2", "bob", {"tier": "gold"})
    assert "Make it at v2" in refusal(obj.patch(annotated(None)))
    obj.apply("v2", "bob", {"tier": "gold", "foo": {"a": "1"}})
    empty = {key: value for key, value in obj.body("v1", {}).items() if key != "spec"}
    ok(apply(obj.api, obj.path("v1"), empty, "bob"))
    assert obj.values()[0] == {"size": 1}


def test_apply_of_a_converted_file_removes_the_annotation_that_it_no_longer_has(obj):
    tier = carry_of(Widget(obj.installation, "v1").made().read("v1"), "tier")
    tier = {key: text.replace(obj.installation.groups["v1"], obj.group) for key, text in tier.items()}
    ok(apply(obj.api, obj.path("v1"), obj.body("v1", {"size": 1}, annotations=tier), "alice"))
    assert obj.values()[0] == {"size": 1, "tier": "gold"}
    obj.apply("v1", "alice", {"size": 1})
    assert obj.values()[0] == {"size": 1}


def test_one_removed_annotation_returns_with_a_warning_and_an_emptied_one_goes(obj):
    [key] = carry_of(obj.made().read("v1"), "tier")
    assert "set it to ''" in obj.patch(annotated({key: None})).headers["warning"]
    assert obj.values() == (SPEC, STATUS)
    ok(obj.patch(annotated({key: ""})))
    assert "tier" not in obj.values()[0]


def test_stale_file_restores_the_spec_that_it_holds_and_no_status(obj):
    saved = obj.made().read("v1")
    ok(obj.patch({"spec": {"tier": "tin"}}, version="v2"))
    ok(obj.patch({"status": {"approved": False}}, "/status", "v2"))
    obj.kubectl("replace", obj.body("v1", saved["spec"], annotations=carry_of(saved)))
    assert obj.values() == (SPEC, STATUS | {"approved": False})


def test_annotation_sets_changes_and_removes_no_status(obj):
    [(key, text)] = carry_of(obj.made().read("v1"), "approved").items()
    for forged in (text.replace('"value":true', '"value":false'), "", "garbage", None):
        ok(obj.patch(annotated({key: forged})))
        assert obj.values() == (SPEC, STATUS)
    ok(obj.patch({"status": {"approved": None}}, "/status", "v2"))
    ok(obj.patch(annotated({key: text})))
    assert "approved" not in obj.values()[1]


def test_created_copy_has_the_carried_spec_and_no_status(obj):
    saved = obj.made().read("v1")
    ok(obj.api.delete(obj.path("v1")))
    ok(obj.create(obj.body("v1", saved["spec"], annotations=carry_of(saved))))
    assert obj.values() == (SPEC, None)
    ok(obj.patch({"status": {"phase": "Up", "checks": [{"name": "c"}]}}, "/status"))
    assert obj.values()[1] == {"phase": "Up", "checks": [{"name": "c"}]}


def test_table_is_kept_and_sets_no_status(obj):
    spec = {"jobs": [{"name": f"j{number}", "shell": "s" * 400} for number in range(500)]}
    table = obj.made(spec).read("v1")["metadata"]["annotations"][TABLE]
    assert "noon" in table
    for annotations in (None, {TABLE: table.replace("noon", "dawn")}):
        ok(obj.patch(annotated(annotations)))
        assert obj.values() == (spec, STATUS)


def test_write_to_status_changes_no_carried_spec(obj):
    seen = obj.made().read("v1")
    seen["metadata"]["annotations"] = {k: v.replace("gold", "tin") for k, v in carry_of(seen, "tier").items()}
    seen["status"]["phase"] = "Down"
    ok(obj.put(seen, "/status"))
    assert obj.values() == (SPEC, STATUS | {"phase": "Down"})


def test_annotation_that_breaks_a_validation_is_refused_without_its_value(obj):
    [(key, text)] = carry_of(obj.made().read("v1"), "tier").items()
    message = refusal(obj.patch(annotated({key: text.replace("gold", "secret")})))
    assert "spec.tier" in message and "x-kubernetes-validations" in message
    assert "secret" not in message + obj.installation.replica.log()


def test_annotation_does_not_change_a_field_that_a_rule_keeps_as_it_was(obj):
    [(key, text)] = carry_of(obj.made({"tier": "fixed"}).read("v1"), "tier").items()
    assert "spec.tier" in refusal(obj.patch(annotated({key: text.replace("fixed", "tin")})))
    assert obj.values()[0] == {"tier": "fixed"}


@pytest.mark.parametrize("way", ["written", "emptied", "given up"])
def test_change_to_a_carried_value_alone_raises_the_generation(obj, way):
    before = obj.made({"size": 1, "tier": "gold"}).read("v1")
    [(key, text)] = carry_of(before, "tier").items()
    if way == "given up":
        obj.apply("v1", "alice", {"size": 1})
    else:
        ok(obj.patch(annotated({key: text.replace("gold", "tin") if way == "written" else ""})))
    ok(obj.patch(annotated(None)))
    for version in SPECS:
        assert obj.read(version).keys() == before.keys()
        assert obj.read(version)["metadata"]["generation"] == before["metadata"]["generation"] + 1
    stored = obj.installation.plane.etcdctl("get", f"/registry/{obj.group}/widgets/default/{obj.name}")
    assert obj.name in stored and "has changed" not in stored


def test_apply_that_empties_an_object_keeps_what_is_carried_in_it(obj):
    obj.apply("v1", "alice", {"size": 1, "tls": {"secret": "s"}})
    obj.apply("v2", "bob", {"tls": {"floor": "1.3"}})
    obj.apply("v1", "alice", {"size": 1})
    assert obj.values()[0] == {"size": 1, "tls": {"floor": "1.3"}}


def test_apply_to_the_status_gives_up_carried_fields_or_is_refused_at_the_storage_version(obj):
    def apply_status(version, status):
        body = obj.body(version, {}) | {"status": status}
        return apply(obj.api, obj.path(version, "/status"), body, "operator")

    obj.made()
    if obj.group.startswith("v1"):
        assert "without them at v2 first" in refusal(apply_status("v1", {"phase": "Down"}))
        assert obj.values()[1] == STATUS
        ok(apply_status("v2", {"phase": "Up"}))
    ok(apply_status("v1", {"phase": "Down"}))
    assert obj.values()[1] == {"phase": "Down"}


def test_keyless_item_that_was_stored_with_no_outline_keeps_its_values_through_an_edit(installation):
    obj = Widget(installation, "v1").made({"steps": STEPS})
    place = f"/registry/{obj.group}/widgets/default/{obj.name}"
    stored = json.loads(installation.plane.etcdctl("get", place, "--print-value-only"))
    [outline] = [key for key in carry_of(stored) if key.startswith(OUTLINE)]
    del stored["metadata"]["annotations"][outline]
    installation.plane.etcdctl("put", place, json.dumps(stored))
    until(lambda: outline not in carry_of(obj.read("v1")))
    ok(obj.patch({"spec": {"steps": [{"run": "build", "image": "go2"}, {"run": "test", "image": "py"}]}}))
    assert obj.values()[0] == {"steps": [STEPS[0] | {"image": "go2"}, STEPS[1]]}


@pytest.mark.parametrize(("storage", "written_at"), [("v1", "v1beta1"), ("v1beta1", "v1")])
def test_parent_deleted_at_a_third_version_does_not_give_its_values_to_a_new_one(
    installation, storage, written_at
):
    obj = Widget(installation, storage).made()
    for tls in (None, {"secret": "new"}):
        ok(obj.patch({"spec": {"tls": tls}}, version=written_at))
    assert obj.values()[0]["tls"] == {"secret": "new"}


def test_deleted_parent_and_item_do_not_give_their_values_to_new_ones(obj):
    ok(obj.made().patch({"spec": {"tls": None, "jobs": []}}))
    ok(obj.patch({"spec": {"tls": {"secret": "new"}, "jobs": [{"name": "j"}]}}))
    assert obj.values()[0] == {"size": 1, "tier": "gold", "tls": {"secret": "new"}, "jobs": [{"name": "j"}]}


def test_item_of_a_keyless_list_keeps_its_values_through_edits_that_overwrite_annotations(obj):
    obj.made({"steps": STEPS})
    for first in ({"run": "build", "image": "go2"}, {"run": "make", "image": "go2"}):
        steps = [first, {"run": "test", "image": "py"}]
        ok(obj.patch({"spec": {"steps": steps}} | annotated(None)))
        assert obj.values() == ({"steps": [first | {"shell": "sh"}, STEPS[1]]}, STATUS)


def test_copy_whose_keyless_list_was_edited_in_the_file_keeps_its_values(obj):
    saved = obj.made({"steps": STEPS}).read("v1")
    saved["spec"]["steps"][0]["image"] = "go2"
    ok(obj.api.delete(obj.path("v1")))
    ok(obj.create(obj.body("v1", saved["spec"], annotations=carry_of(saved))))
    assert obj.values() == ({"steps": [STEPS[0] | {"image": "go2"}, STEPS[1]]}, None)


def test_ambiguous_edit_of_a_keyless_list_is_refused(obj):
    steps = [step | {"image": "go"} for step in STEPS]
    obj.made({"steps": steps})
    assert "`key` rule" in refusal(obj.patch({"spec": {"steps": [{"run": "lint", "image": "go"}]}}))
    assert obj.values()[0] == {"steps": steps}


def test_deleted_item_of_the_status_does_not_give_its_values_to_a_new_one(obj):
    ok(obj.made().patch({"status": {"checks": []}}, "/status"))
    again = {"status": {"checks": [{"name": "c"}]}}
    if obj.group.startswith("v1"):
        [key] = carry_of(obj.read("v1"), "since")
        assert f"Remove the annotation {key}" in refusal(obj.patch(again, "/status"))
        ok(obj.patch(annotated({key: None})))
    ok(obj.patch(again, "/status"))
    assert obj.values()[1] == STATUS | again["status"]


def test_first_client_side_apply_at_another_version_removes_what_it_no_longer_has(obj):
    obj.kubectl("apply", obj.body("v1", {"a": "1", "b": "2"}))
    ok(obj.patch({"spec": {"size": 3}}))
    obj.kubectl("apply", obj.body("v2", {"foo": {"a": "1"}, "tier": "gold"}))
    assert obj.values()[0] == {"foo": {"a": "1"}, "tier": "gold", "size": 3}
    obj.apply("v2", "carol", {"foo": {"b": "no conflict"}})
    obj.kubectl("apply", obj.body("v1", {}))
    assert obj.values()[0] == {"foo": {"b": "no conflict"}, "size": 3}


def test_managed_fields_can_be_reset(obj):
    assert "managedFields" not in ok(obj.made().patch({"metadata": {"managedFields": [{}]}}))["metadata"]
    assert obj.values() == (SPEC, STATUS)


def test_invalid_write_gets_the_apiservers_own_error(obj):
    assert "must be of type integer" in refusal(obj.made().patch({"spec": {"size": "large"}}))
    assert "Required value" in refusal(obj.patch({"spec": {"jobs": [{}]}}))


def test_other_writes_do_not_call_the_hook(obj):
    before = obj.installation.calls()
    obj.made().apply("v2", "alice", SPEC | {"tier": "tin"})
    ok(obj.patch({"metadata": {"labels": {"a": "b"}, "annotations": {"a": "b"}}}))
    entries = obj.read("v1")["metadata"]["managedFields"]
    ok(obj.patch({"metadata": {"managedFields": entries[:1]}}))
    assert obj.installation.calls() == before


def test_outage_erases_no_managed_fields_and_blocks_no_deletion(installation):
    kept, held, plain = (Widget(installation, "v1").made() for _ in range(3))
    ok(held.patch({"metadata": {"finalizers": ["test.io/hold"]}}))
    owners = kept.owners()
    installation.replica.kill()
    try:
        assert "failed calling webhook" in refusal(kept.patch({"metadata": {"labels": {"a": "b"}}}))
        ok(installation.api.delete(plain.path("v1")))
        ok(installation.api.delete(held.path("v1")))
        ok(held.patch({"metadata": {"finalizers": None, "annotations": None}}))
        assert installation.api.get(held.path("v1")).status_code == 404
    finally:
        installation.start()
    assert kept.owners() == owners


def test_outage_of_conversion_alone_erases_no_managed_fields(installation):
    obj = Widget(installation, "v1").made()
    owners, path = obj.owners(), f"{CRDS}/widgets.{obj.group}"

    def convert_at(route):
        ok(obj.api.patch(path, content=json.dumps({"spec": installation.stanza(route)}), headers=MERGE))
        until(lambda: obj.api.get(obj.path("v2")).is_success == (route == "/convert"))

    convert_at("/nowhere")
    try:
        assert "erase managedFields" in refusal(obj.patch({"metadata": {"labels": {"a": "b"}}}))
        assert "erase managedFields" in refusal(obj.patch({}, "/status"))
    finally:
        convert_at("/convert")
    assert obj.owners() == owners
