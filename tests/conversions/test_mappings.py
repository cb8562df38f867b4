"""What each case's mapping says and no golden shows. The expected values are written from the mapping."""

import pytest

from crdbridge.loader.resource import registry_of
from tests.support.conversions import resource_of
from tests.support.corpus import needs_corpus

pytestmark = needs_corpus

SELECTOR = {"selector": {"app": "gateway"}}
TEMPLATE = {"apiVersion": "a/v1", "kind": "T", "name": "t"}
OLD, NEW = [{"type": "Old", "status": "True"}], [{"type": "New", "status": "False"}]
ZEROS = {"expectedMachines": 0, "currentHealthy": 0, "remediationsAllowed": 0}


def resources(container, cpu=None):
    return {"container": container} | ({"limits": {"cpu": cpu}} if cpu else {})


def routes(top, child, grandchild, **extra):
    deepest = {"matchers": [{"name": "c", **grandchild}], **extra}
    middle = {"matchers": [{"name": "b", **child}], "routes": [deepest], **extra}
    return {"route": {"matchers": [{"name": "a", **top}], "routes": [middle]}}


def receivers(**optional):
    secret = {"name": "s", "key": "k"}
    return {
        "receivers": [
            {
                "name": "r",
                "slackConfigs": [{"apiURL": secret | optional}],
                "discordConfigs": [
                    {
                        "apiURL": secret | {"optional": True},
                        "httpConfig": {"bearerTokenSecret": secret | optional},
                    }
                ],
            }
        ]
    }


MAPPINGS = {
    "cert-manager-certificate v1alpha2 v1 key fields and renamed lists": (
        {"spec": {"keyAlgorithm": "rsa", "keyEncoding": "pkcs8", "keySize": 2048, "uriSANs": ["u"]}},
        {"spec": {"privateKey": {"algorithm": "RSA", "encoding": "PKCS8", "size": 2048}, "uris": ["u"]}},
    ),
    "kubebuilder-cronjob v1 v2 all stars": ({"spec": {"schedule": "* * * * *"}}, {"spec": {"schedule": {}}}),
    "kubebuilder-cronjob v2 v1 explicit star": (
        {"spec": {"schedule": {"minute": "*", "hour": "3"}}, "status": {"conditions": NEW}},
        {"spec": {"schedule": "* 3 * * *"}, "status": {"conditions": NEW}},
    ),
    "osm-meshconfig v1alpha2 v1alpha1 emptied parents stay": (
        {"spec": {"sidecar": {"cipherSuites": ["c"]}, "traffic": {"networkInterfaceExclusionList": ["n"]}}},
        {"spec": {"sidecar": {}, "traffic": {}}},
    ),
    "metallb-bgppeer v1beta2 v1beta1 required fields and timers": (
        {"spec": {"holdTime": "180s", "vrf": "red"}},
        {"spec": {"holdTime": "3m0s", "keepaliveTime": "0s", "peerASN": 0, "peerAddress": ""}},
    ),
    "cluster-api-machinehealthcheck v1beta1 v1beta2 conditions swap and seconds are capped": (
        {
            "spec": {
                "nodeStartupTimeout": "700000h",
                "remediationTemplate": TEMPLATE | {"uid": "u"},
            },
            "status": {"conditions": OLD, "v1beta2": {"conditions": NEW}, "currentHealthy": 0},
        },
        {
            "spec": {
                "checks": {"nodeStartupTimeoutSeconds": 2**31 - 1},
                "remediation": {"templateRef": TEMPLATE},
            },
            "status": {"conditions": NEW, "deprecated": {"v1beta1": {"conditions": OLD}}},
        },
    ),
    "cluster-api-machinehealthcheck v1beta2 v1beta1 absent values are filled": (
        {
            "spec": {"checks": {"unhealthyNodeConditions": OLD}, "remediation": {"templateRef": TEMPLATE}},
            "status": {"currentHealthy": 0},
        },
        {
            "spec": {
                "unhealthyConditions": [OLD[0] | {"timeout": "0s"}],
                "remediationTemplate": TEMPLATE | {"namespace": "ns"},
            },
            "status": ZEROS,
        },
    ),
    "prometheus-alertmanagerconfig v1alpha1 v1beta1 matchers at every depth": (
        {"spec": routes({"regex": True, "matchType": "!="}, {}, {"regex": True})},
        {"spec": routes({"matchType": "!="}, {"matchType": "="}, {"matchType": "=~"})},
    ),
    "prometheus-alertmanagerconfig v1beta1 v1alpha1 unknown keys at every depth": (
        {"spec": routes(*[{"matchType": "="}] * 3, stray=1)},
        {"spec": routes(*[{"matchType": "="}] * 3)},
    ),
    "prometheus-alertmanagerconfig v1alpha1 v1beta1 some secrets lose optional": (
        {"spec": receivers(optional=False)},
        {"spec": receivers()},
    ),
    "knative-serving v1alpha1 v1beta1 keyed merge": (
        {
            "spec": {
                "resources": [resources(name, "1") for name in "abcd"],
                "deployments": [
                    {"name": "b"},
                    {"name": "c", "resources": [resources("c")]},
                    {"name": "d", "resources": [resources("d", "2")]},
                ],
            }
        },
        {
            "spec": {
                "deployments": [
                    {"name": name, "resources": [resources(name, cpu)]}
                    for name, cpu in zip("bcda", "1121", strict=True)
                ]
            }
        },
    ),
    "knative-serving v1alpha1 v1beta1 gateway moves under ingress": (
        {"spec": {"cluster-local-gateway": SELECTOR, "ingress": {}}},
        {"spec": {"ingress": {"istio": {"knative-local-gateway": SELECTOR}}}},
    ),
    "strimzi-kafka v1beta1 v1beta2 overrides": (
        {
            "spec": {
                "kafka": {
                    "listeners": {
                        "external": {
                            "type": "nodeport",
                            "overrides": {
                                "bootstrap": {"address": "a", "host": "unused"},
                                "brokers": [{"broker": 0, "nodePort": 1, "dnsAnnotations": {"k": "v"}}],
                            },
                        }
                    }
                }
            }
        },
        {
            "spec": {
                "kafka": {
                    "listeners": [
                        {
                            "name": "external",
                            "port": 9094,
                            "type": "nodeport",
                            "tls": True,
                            "configuration": {
                                "bootstrap": {"alternativeNames": ["a"]},
                                "brokers": [{"broker": 0, "nodePort": 1, "annotations": {"k": "v"}}],
                            },
                        }
                    ]
                }
            }
        },
    ),
    "strimzi-kafka v1beta1 v1beta2 emptied topic operator stays": (
        {"spec": {"topicOperator": {"tlsSidecar": {"image": "i"}}}},
        {"spec": {"entityOperator": {"topicOperator": {}, "tlsSidecar": {"image": "i"}}}},
    ),
}


@pytest.mark.parametrize("name", MAPPINGS)
def test_mapping_holds_and_carry_undoes_it(name):
    case, source, target, *_ = name.split()
    plain, carrying = resource_of(case, carry=False), resource_of(case, carry=True)
    crd = registry_of(plain).crd
    head = {"kind": crd.kind, "metadata": {"name": "n", "namespace": "ns"}}
    given, expected = (
        {"apiVersion": f"{crd.group}/{version}", **head, **body}
        for version, body in zip((source, target), MAPPINGS[name], strict=True)
    )
    assert plain.convert(given, target) == expected
    assert carrying.convert(carrying.convert(given, target), source) == given
