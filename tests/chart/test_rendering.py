import json
import re
import shlex

import pytest

from crdbridge.controller.settings import WebhookAddress
from tests.chart.helm import CHART, RULES_VALUES, args_of, objects, one, pod_of
from tests.chart.node import mount
from tests.support.schemas import STRING, crd
from tests.support.serving import EXAMPLE, cli

ON = {"enabled": True}
OPTIONS = dict.fromkeys(["certManager", "autoscaling", "networkPolicy", "serviceMonitor", "alerts"], ON)


def rule_for(role, resource):
    return next((rule for rule in role["rules"] if resource in rule["resources"]), None)


def test_same_values_give_the_same_bytes_and_no_crd(helm):
    text = helm.template(**OPTIONS)
    assert text == helm.template(**OPTIONS)
    assert not {"CustomResourceDefinition", "Secret"} & {obj["kind"] for obj in objects(text)}


def test_deployment_keeps_two_pods_in_service(helm):
    deployment = one(helm.render(drainSeconds=100), "Deployment")
    assert deployment["spec"]["replicas"] == 2
    assert deployment["spec"]["strategy"]["rollingUpdate"]["maxUnavailable"] == 0
    pod = pod_of(deployment)
    assert "--drain=100s" in args_of(deployment) and pod["terminationGracePeriodSeconds"] > 100
    assert pod["enableServiceLinks"] is False
    assert "replicas" not in one(helm.render(autoscaling=ON), "Deployment")["spec"]


def test_ports_agree(helm):
    rendered = helm.render(port=9443, adminPort=9090, service={"port": 444}, **OPTIONS)
    deployment = one(rendered, "Deployment")
    assert {"--port=9443", "--admin-port=9090", "--service=ops/r-crdbridge:444"} <= set(args_of(deployment))
    named = {port["name"]: port["containerPort"] for port in pod_of(deployment)["containers"][0]["ports"]}
    routes = {port["port"]: named[port["targetPort"]] for port in one(rendered, "Service")["spec"]["ports"]}
    assert routes == {444: 9443, 9090: 9090}
    ingress = one(rendered, "NetworkPolicy")["spec"]["ingress"]
    assert [rule["ports"] for rule in ingress] == [[{"port": 9443}], [{"port": 9090}]]


def test_selectors_match_the_webhook_and_not_the_hook(helm):
    rendered = helm.render(podLabels={"team": "a"})
    webhook, hook = (
        one(rendered, k)["spec"]["template"]["metadata"]["labels"] for k in ("Deployment", "Job")
    )
    selectors = [
        one(rendered, k)["spec"]["selector"]["matchLabels"] for k in ("Deployment", "PodDisruptionBudget")
    ]
    for selector in (*selectors, one(rendered, "Service")["spec"]["selector"]):
        assert selector.items() <= webhook.items() and not selector.items() <= hook.items()
    assert "helm.sh/hook" not in helm.template(wait={"enabled": False}, uninstall={"detach": False})


def test_files_arrive_unchanged_and_a_change_rolls_the_pods(helm, tmp_path):
    text = '  {{ .Values }} "a" \\ \t\r\n---\n\x7f\x85\u2028é😀 \n\n'
    (tmp_path / "odd").write_bytes(text.encode())
    before, after = helm.render(), helm.render("--set-file", f"files.on={tmp_path / 'odd'}")
    assert one(after, "ConfigMap")["data"]["on"] == text
    assert one(before, "ConfigMap")["metadata"]["name"] != one(after, "ConfigMap")["metadata"]["name"]
    assert pod_of(one(before, "Deployment")) != pod_of(one(after, "Deployment"))


def test_rbac_names_the_crds_in_files_and_in_values(helm):
    a, b, c = (crd(kind=kind, v1=STRING) for kind in "ABC")
    files = {
        "two.YML": f"# two\r\n---\r\n{json.dumps(a)}\r\n--- # next\n{json.dumps(b)}\n---\n- 1\n",
        "list.json": json.dumps({"kind": "List", "items": [c, 1]}),
    }
    role = one(helm.render(files=files, crds={"names": ["ds.x.test.io", "as.test.io"]}), "ClusterRole")
    names = ["as.test.io", "bs.test.io", "cs.test.io", "ds.x.test.io", "reminders.example.com"]
    assert rule_for(role, "customresourcedefinitions")["resourceNames"] == names
    assert rule_for(role, "ds")["apiGroups"] == ["x.test.io"]


def test_options_take_away_the_rights_that_they_do_not_need(helm):
    rendered = helm.render(crds={"mode": "attach"}, migrate={"enabled": False}, certManager=ON)
    role = one(rendered, "ClusterRole")
    assert "create" not in rule_for(role, "customresourcedefinitions")["verbs"]
    assert rule_for(role, "reminders")["verbs"] == ["get", "list"]
    assert not rule_for(role, "customresourcedefinitions/status")
    assert not rule_for(one(rendered, "Role"), "secrets")


def test_the_pods_may_edit_the_one_webhook_configuration_unless_the_hook_is_off(helm):
    # None stands for --reuse-values from a chart that had no such value.
    rendered = helm.render(admission=None)
    rule = rule_for(one(rendered, "ClusterRole"), "mutatingwebhookconfigurations")
    assert rule["resourceNames"] == [one(rendered, "MutatingWebhookConfiguration")["metadata"]["name"]]
    assert "create" not in rule["verbs"]
    off = helm.template(admission={"enabled": False})
    assert "--no-admission" in off and "namespaces" not in off
    assert rule_for(one(objects(off), "ClusterRole"), "mutatingwebhookconfigurations")["verbs"] == ["list"]


def test_the_uninstall_hook_runs_unless_it_is_turned_off(helm):
    # None stands for --reuse-values from a chart that had no such value.
    for uninstall in ({}, None, {"detach": None}):
        rendered = helm.render(uninstall=uninstall, name="n" * 58, apps=["/a", "/b"])
        job = one(rendered, "Job", uninstalling=True)
        assert len(job["metadata"]["name"]) == 63
        wanted = {"reminders.example.com", "--unserve", f"--owner=ops/{'n' * 58}", "--app=/a", "--app=/b"}
        assert wanted <= set(args_of(job))
    assert "pre-delete" not in helm.template(uninstall={"detach": False}, migrate={"enabled": False})


def test_the_uninstall_hook_adds_only_the_rights_that_migrate_would_give(helm):
    assert helm.template().count("pre-delete") == 1
    role = one(helm.render(migrate={"enabled": False}), "ClusterRole", uninstalling=True)
    assert [(rule["resources"], rule["verbs"]) for rule in role["rules"]] == [
        (["customresourcedefinitions/status"], ["patch"]),
        (["reminders"], ["patch"]),
    ]


def test_cert_manager_issues_what_the_pod_mounts_and_the_crd_trusts(helm):
    rendered = helm.render(certManager=ON | {"issuerRef": {"name": "ours", "kind": "ClusterIssuer"}})
    certificate, deployment = one(rendered, "Certificate"), one(rendered, "Deployment")
    assert certificate["spec"]["dnsNames"] == [WebhookAddress.of_service("ops/r-crdbridge").host]
    assert pod_of(deployment)["volumes"][-1]["secret"]["secretName"] == certificate["spec"]["secretName"]
    source = "{namespace}/{name}".format(**certificate["metadata"])
    assert f"--annotate=cert-manager.io/inject-ca-from={source}" in args_of(deployment)
    chain = [obj for obj in helm.render(certManager=ON) if obj["apiVersion"].startswith("cert-manager")]
    issuers = {obj["metadata"]["name"] for obj in chain if obj["kind"] == "Issuer"}
    assert {obj["spec"]["issuerRef"]["name"] for obj in chain if obj["kind"] == "Certificate"} == issuers


def test_subchart_exports_the_address_that_serve_is_given_and_no_ca_bundle(helm):
    rendered = helm.render_parent("ops")
    assert "--service=ops/op-crdbridge:443" in args_of(one(rendered, "Deployment"))
    webhook = one(rendered, "Stanza")["conversion"]["webhook"]
    assert webhook["clientConfig"] == WebhookAddress.of_service("ops/op-crdbridge:443").client_config


@pytest.mark.slow
def test_what_init_writes_installs(helm, tmp_path):
    project = tmp_path / "project"
    assert cli("init", EXAMPLE / "crd.yaml", "--out", project).returncode == 0
    flags = shlex.split(" ".join(re.findall(r"--set-file .*", (project / "values.yaml").read_text())))
    command = ["template", "r", CHART, "-f", "values.yaml", *flags]
    assert "set image.repository" in helm.run(*command, cwd=project, fails=True)
    rendered = objects(helm.run(*command, "--set", "image.repository=crdbridge", cwd=project))
    assert rule_for(one(rendered, "ClusterRole"), "crontabs")
    folder = mount(one(rendered, "ConfigMap"), tmp_path / "files")
    assert cli("convert", folder, EXAMPLE / "crontab.yaml", "--to", "v1").returncode == 0


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"image": {"repository": ""}}, "set image.repository"),
        ({"files": None}, "there are no converters"),
        ({"files": None, "apps": ["converters"]}, "found no CRD"),
        ({"files": {"crd": {"yaml": "x"}}}, "escape the dots"),
        ({"files": {"../a.py": ""}}, "not a plain file name"),
        ({"files": {"a.gz": "kind: x"}}, "must be gzip in base64"),
        ({"files": {"a.gz": "H4sIAAAA"}}, "list its CRD in crds.names"),
        ({"files": {"a.txt": '"' * 130 * 1024}}, "must stay under 254"),
        ({"crds": {"names": ["*.example.com"]}}, "is not a CRD's name"),
        ({"crds": {"mode": "both"}}, "mode"),
        ({"name": "Bridge"}, "cannot name the installation"),
        ({"release": "latest"}, "release"),
        ({"replica": 3}, "replica"),
        ({"wait": {"timeout": "4"}}, "timeout"),
        ({"uninstall": {"detach": "no"}}, "detach"),
        ({"port": 8080}, "must differ"),
        ({"service": {"port": 8080}}, "must differ"),
        ({"hostNetwork": True}, "10250 is the kubelet's"),
        ({"autoscaling": ON, "replicas": 7}, "less than replicas"),
        ({"certManager": {"issuerRef": {"kind": "Issuer"}}}, "needs a name"),
        ({"podLabels": {"crdbridge/name": "x"}}, "selects the pods"),
    ],
)
def test_wrong_values_fail_with_the_cause(helm, values, message):
    assert message in helm.run("template", "r", CHART, "-f", RULES_VALUES, values=values, fails=True)


def test_each_waiver_is_one_argument_of_serve(helm):
    def waivers(**values):
        return [arg for arg in args_of(one(helm.render(**values), "Deployment")) if arg.startswith("--allow")]

    allow = ["value-changes:spec.jobs[].timeout", 'value-disappears:metadata.labels["a.io/b: #c"]']
    assert waivers(allow=allow) == [f"--allow={waiver}" for waiver in allow]
    assert waivers() == []
