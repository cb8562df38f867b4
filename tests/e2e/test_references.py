"""A version is named in more than schemas and objects. Retiring it breaks none of that."""

import json

import pytest

from crdbridge.controlplane.plane import LocalPlane
from tests.support.api import apply
from tests.support.fleet import Fleet
from tests.support.operated import NO_SETTLING, Operated
from tests.support.schemas import INTEGER, STRING, array, crd, fields, widget
from tests.support.serving import cli, until, write_app

ADMISSION = "/apis/admissionregistration.k8s.io/v1"
AUTOSCALERS = "/apis/autoscaling/v2/namespaces/default/horizontalpodautoscalers"
V1 = fields(replicas=INTEGER, colour=STRING, ports=array(fields(port=INTEGER)))
V2 = fields(
    instances=INTEGER,
    colour=STRING,
    policy=STRING | {"default": "Keep"},
    ports=array(fields(port=INTEGER, protocol=STRING | {"default": "TCP"})),
)
RULES = [
    {"move": {"from": "spec.replicas", "to": "spec.instances"}},
    {"only": {"path": ["spec.policy", "spec.ports[].protocol"], "in": "v2"}},
]
STEPS = [{"between": ["v1", "v2"], "rules": RULES}]


@pytest.fixture(scope="module")
def plane():
    """Its own, since a policy or a kind that another test leaves would be found."""
    with LocalPlane() as plane:
        yield plane


@pytest.fixture
def site(plane, tmp_path):
    with Operated(plane, tmp_path) as site:
        yield site
        site.stop_all()


def definition(group, **arrangement):
    made = crd(group=group, **arrangement)
    for version in made["spec"]["versions"]:
        count = "replicas" if version["name"] == "v1" else "instances"
        version["schema"]["openAPIV3Schema"]["properties"]["status"] = fields(replicas=INTEGER)
        scale = {"specReplicasPath": f".spec.{count}", "statusReplicasPath": ".status.replicas"}
        version["subresources"] = {"status": {}, "scale": scale}
        version["selectableFields"] = [{"jsonPath": ".spec.colour"}, {"jsonPath": f".spec.{count}"}]
    return made


def rule(group, *versions):
    return {"apiGroups": [group], "apiVersions": versions, "resources": ["widgets"], "operations": ["*"]}


def add_policy(api, group, expression="object.spec.replicas <= 5", versions=("v1",), **constraints):
    spec = {
        "matchConstraints": {"resourceRules": [rule(group, *versions)], **constraints},
        "validations": [{"expression": expression, "message": "too large"}],
    }
    binding = {"policyName": group, "validationActions": ["Deny"]}
    for plural, body in (
        ("validatingadmissionpolicies", spec),
        ("validatingadmissionpolicybindings", binding),
    ):
        api.post(f"{ADMISSION}/{plural}", json={"metadata": {"name": group}, "spec": body}).raise_for_status()


def add_autoscaler(api, group):
    target = {"apiVersion": f"{group}/v1", "kind": "Widget", "name": "w"}
    body = {"metadata": {"name": group}, "spec": {"maxReplicas": 5, "scaleTargetRef": target}}
    api.post(AUTOSCALERS, json=body).raise_for_status()


def test_three_releases_by_the_printed_fixes_break_no_policy_autoscaler_or_apply(plane, site, tmp_path):
    def release(number, steps, **arrangement):
        return write_app(tmp_path / number, definition(group, **arrangement), steps), "--release", number

    def check(app):
        """The errors and the warnings."""
        return {
            id: each
            for id, each in site.reported("check", "--app", app)[1].items()
            if each["severity"] != "info"
        }

    def write(version, spec, name="w", **query):
        path = f"/apis/{group}/{version}/namespaces/default/widgets/{name}"
        return apply(api, path, widget(version, spec, group, name=name), "user", **query)

    def is_forbidden(version, spec):
        return "too large" in write(version, spec, "large", dryRun="All").text

    with Fleet(plane, "--settle", "1s") as fleet:
        api, group = fleet.api, fleet.group
        fleet.start(1, *release("1.0.0", [], v1=V1))
        until(lambda: write("v1", {"replicas": 3, "ports": [{"port": 1}]}).is_success)
        add_policy(api, group)
        add_autoscaler(api, group)
        until(lambda: is_forbidden("v1", {"replicas": 6}))
        with fleet.load() as load:
            load.add("v1", lambda n: {"replicas": n % 5})
            fleet.roll(*release("2.0.0", STEPS, storage="v1", v1=V1, v2=V2))
            load.add("v2", lambda n: {"instances": n % 5, "policy": "Keep"})
            load.run_for(3)
            load.remove("v1")

            third = release("3.0.0", STEPS, storage="v2", unserved=["v1"], v1=V1, v2=V2)
            found = check(third[0])
            assert found.keys() == {"version-unserved", "policy-reference", "autoscaler-reference"}
            assert found["policy-reference"]["object"] == group
            site.follow(found["autoscaler-reference"]["fix"])
            fleet.roll(*third)
            until(lambda: fleet.crd()["metadata"]["annotations"].get("crdbridge/cleaned") == "v1")

            fourth = release("4.0.0", [], v2=V2)
            assert check(fourth[0])["policy-reference"]["severity"] == "error"
            old, new = fleet.replicas[0], fleet.launch(*fourth)
            new.logged("policy-reference")
            load.run_for(3)
            assert not new.ready() and is_forbidden("v2", {"instances": 6})
            site.follow(found["policy-reference"]["fix"])
            fleet.in_service(new)
            fleet.stop(old)
            until(lambda: fleet.crd()["metadata"]["annotations"]["crdbridge/release"] == "4.0.0")
            load.run_for(3)
            load.check(except_at=["v1"])

        assert [each["name"] for each in fleet.crd()["spec"]["versions"]] == ["v2"]
        until(lambda: is_forbidden("v2", {"instances": 6}))
        target = api.get(f"{AUTOSCALERS}/{group}").json()["spec"]["scaleTargetRef"]
        scale = api.get(f"/apis/{target['apiVersion']}/namespaces/default/widgets/w/scale")
        assert scale.json()["spec"] == {"replicas": 3}
        applied = write("v2", {"instances": 3, "policy": "Delete"}).raise_for_status().json()
        assert applied["spec"] == {"instances": 3, "policy": "Delete"}


@pytest.fixture
def both(site):
    site.app = write_app(site.folder / "app", definition(site.group, storage="v1", v1=V1, v2=V2), STEPS)
    site.replica = site.roll_out("1.0.0", site.app)
    site.write("v1", {"replicas": 3, "ports": [{"port": 1}]})
    return site


def retire(site, *flags):
    return site.command("retire", site.crd_name, "v1", "--storage=v2", *NO_SETTLING.split(), *flags)


def managers(site):
    return {each["manager"] for each in site.get(f"{site.objects('v2')}/w")["metadata"]["managedFields"]}


@pytest.mark.parametrize(
    ("policy", "fix"),
    [
        ({}, "kubectl patch"),
        ({"expression": "size(object.spec.ports) < 3"}, "kubectl edit"),
        ({"expression": "object.spec.colour != ''", "matchPolicy": "Exact"}, "kubectl patch"),
        ({"matchPolicy": "Exact"}, "kubectl edit"),
        ({"versions": ["v1", "v2"]}, None),
        ({"versions": ["*"]}, None),
    ],
)
def test_policy_that_would_stop_applying_holds_a_retirement(both, policy, fix):
    add_policy(both.api, both.group, **policy)
    done = retire(both, "--dry-run", "--app", both.app)
    assert (done.returncode, "policy-reference" in done.stdout) == (int(bool(fix)), bool(fix)), done.stdout
    if fix:
        assert f"{fix} validatingadmissionpolicies.admissionregistration.k8s.io {both.group}" in done.stdout


def test_retire_rewrites_owner_references_and_doctor_finds_what_is_left(both):
    site, path = both, f"/api/v1/namespaces/default/configmaps/{both.name}"
    uid = site.get(f"{site.objects('v1')}/w")["metadata"]["uid"]

    def child(*owners):
        metadata = {"name": site.name, "ownerReferences": owners}
        body = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"a": "b"}}
        return apply(site.api, path, body, "controller").raise_for_status().json()["metadata"]

    child({"apiVersion": f"{site.group}/v1", "kind": "Widget", "name": "w", "uid": uid})
    add_autoscaler(site.api, site.group)
    done = retire(site, "--rewrite-owner-references")
    assert done.returncode == 0, done.stdout + done.stderr
    assert site.get(path)["metadata"]["ownerReferences"][0]["apiVersion"] == f"{site.group}/v2"
    assert not child().get("ownerReferences")
    assert managers(site) == {"operator"}
    site.follow(site.diagnosis("autoscaler-reference")["autoscaler-reference"].fix)
    site.diagnosis()


@pytest.mark.parametrize("by", ["migrate", "serve"])
def test_defaults_that_an_earlier_migration_owns_are_given_up(both, by):
    site = both
    assert retire(site).returncode == 0
    path = f"{site.objects('v2')}/w"
    entries = site.get(path)["metadata"]["managedFields"]
    owned = {"manager": "crdbridge", "operation": "Update", "fieldsV1": {"f:spec": {"f:policy": {}}}}
    site.patch(path, {"metadata": {"managedFields": [*entries, entries[0] | owned]}})
    change = widget("v2", {"policy": "Delete"}, site.group)
    assert apply(site.api, path, change, "operator").status_code == 409
    fix = site.diagnosis("migration-owns-fields")["migration-owns-fields"].fix
    if by == "migrate":
        site.follow(fix)
    else:
        site.roll_out("1.0.0", site.app)
    until(lambda: managers(site) == {"operator"})
    apply(site.api, path, change, "operator").raise_for_status()


def test_user_who_may_not_list_policies_is_told_that_it_is_not_known(both, plane):
    site = both
    resources = f"{site.crd_name},customresourcedefinitions"
    plane.kubectl("create", "clusterrole", site.name, "--verb=get,list", f"--resource={resources}")
    plane.kubectl(
        "create", "clusterrolebinding", site.name, f"--clusterrole={site.name}", f"--user={site.name}"
    )
    config = json.loads(plane.kubeconfig.read_text())
    config["users"][0]["user"]["as"] = site.name
    (site.folder / "limited").write_text(json.dumps(config))
    arguments = [
        "retire",
        site.crd_name,
        "v1",
        "--storage=v2",
        "--dry-run",
        "--kubeconfig",
        site.folder / "limited",
    ]
    done = cli(*arguments)
    assert done.returncode == 1 and "error policies-unknown" in done.stdout, done.stdout + done.stderr
    assert "info crd-not-tried" in done.stdout
    assert cli(*arguments, "--allow", "policies-unknown").returncode == 0


def test_crd_that_the_apiserver_would_refuse_stops_check_and_retire_before_any_write(site):
    made = definition(site.group, storage="v1", v1=V1, v2=V2, v3=fields(**V2["properties"], more=STRING))
    site.roll_out("1.0.0", write_app(site.folder / "app", made, [*STEPS, {"between": ["v2", "v3"]}]))
    site.arrived("1.0.0")
    done = retire(site)
    assert done.returncode == 1 and "v2 and v3 have equal selectableFields" in done.stdout
    assert site.served() == dict.fromkeys(["v1", "v2", "v3"], True)

    made["spec"]["versions"][2]["additionalPrinterColumns"] = [
        {"name": "A", "type": "colour", "jsonPath": ".a"}
    ]
    (site.folder / "new.json").write_text(json.dumps(made))
    status, found = site.reported("check", site.folder / "new.json")
    assert status == 1 and "additionalPrinterColumns[0].type" in found["crd-refused"]["message"]


def verified(tmp_path, made, rules):
    app = write_app(tmp_path, made, [{"between": ["v1", "v2"], "rules": rules}])
    found = json.loads(cli("verify", app, "-o", "json").stdout)["findings"]
    return {(each["id"], each["severity"], each["path"]) for each in found if each["id"] != "keyless-carry"}


def test_verify_reports_the_crds_own_paths_and_defaults_that_need_fill(tmp_path):
    made = definition("test.io", v1=V1, v2=V2)
    defaults = {("default-differs", "warning", path) for path in ("spec.policy", "spec.ports[].protocol")}
    assert verified(tmp_path, made, RULES) == defaults
    fills = [
        {"fill": {"path": "spec.policy", "in": "v2", "value": "Keep"}},
        {"fill": {"path": "spec.ports[].protocol", "in": "v2", "value": "TCP"}},
    ]
    assert verified(tmp_path, made, [*RULES, *fills]) == set()
    onlys = [
        {"only": {"path": "spec.replicas", "in": "v1"}},
        {"only": {"path": "spec.instances", "in": "v2"}},
    ]
    assert ("crd-path-wrong", "error", "spec.instances") in verified(
        tmp_path, made, [*onlys, RULES[1], *fills]
    )
    paths = [
        ".spec.replicas",
        ".spec.ports[?(@.port==1)].protocol",
        r".metadata.labels.a\.b/c",
        ".spec.ports[0].x",
    ]
    columns = [{"name": path, "type": "string", "jsonPath": path} for path in paths]
    made["spec"]["versions"][1]["additionalPrinterColumns"] = columns
    wrong = {("crd-path-wrong", "warning", path) for path in ("spec.replicas", "spec.ports[].x")}
    assert verified(tmp_path, made, [*RULES, *fills]) == wrong


def test_init_learns_a_rename_from_scale_even_where_there_is_no_step_yet(tmp_path):
    done = cli("init", "--undecided", write_app(tmp_path, definition("test.io", v1=V1, v2=V2), []))
    assert "- move: {from: spec.replicas, to: spec.instances}" in done.stdout, done.stdout + done.stderr
    assert "- fill: {path: spec.policy, in: v2, value: Keep}" in done.stdout


def test_convert_rewrites_references_to_the_kind(tmp_path):
    app = write_app(tmp_path / "app", definition("test.io", v1=V1, v2=V2), STEPS)
    text = "apiVersion: autoscaling/v2\nkind: HorizontalPodAutoscaler\nspec:\n  scaleTargetRef:\n"
    text += "    apiVersion: test.io/v1  # ours\n    kind: Widget\n    name: w\n"
    (tmp_path / "hpa.yaml").write_text(text)
    done = cli("convert", app, tmp_path / "hpa.yaml", "--to", "v2", "--in-place")
    assert "warning" not in done.stderr
    assert (tmp_path / "hpa.yaml").read_text() == text.replace("test.io/v1", "test.io/v2")
