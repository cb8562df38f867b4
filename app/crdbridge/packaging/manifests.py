"""The forms that need no Helm: a kustomize base, and the parts of an OLM bundle.

Both are made from the chart, as `make manifests` has rendered it into `rendered/` with placeholders.
"""

import hashlib
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

from crdbridge.documents.reading import Text, documents_in
from crdbridge.documents.writing import dump_yaml
from crdbridge.packaging.config_map import ConfigMap
from crdbridge_converters.crd import Crd
from crdbridge_converters.values import Object, canonical

RENDERED = Path(__file__).parent / "rendered"
_OLM_CERTIFICATES = "/tmp/k8s-webhook-server/serving-certs"
_OF_THE_POD = {"CRDBRIDGE_NAMESPACE": "metadata.namespace", "CRDBRIDGE_NAME": "spec.serviceAccountName"}
_HOOK = "MutatingWebhookConfiguration"
_NAME_REFERENCES = {
    "nameReference": [
        {
            "kind": _HOOK,
            "fieldSpecs": [
                {"kind": "ClusterRole", "path": "rules/resourceNames"},
                {"kind": "Deployment", "path": "spec/template/spec/containers/env/value"},
            ],
        }
    ]
}


@dataclass(frozen=True)
class Manifests:
    crds: list[Crd]
    app: str
    """As a pod has it."""
    config_map: ConfigMap | None
    image: str
    release: str

    @property
    def name(self) -> str:
        return f"{self.crds[0].plural[:24].rstrip('-')}-crdbridge"

    def kustomize(self, mode: str) -> dict[str, bytes]:
        """An overlay renames objects and the references to them, but no flag."""
        objects = self._objects(mode, self.name, "--unready-if-held")
        # Empty. It is here so that an overlay renames it in the Role too.
        metadata = objects["Service"]["metadata"] | {"name": f"{self.name}-tls"}
        objects["Secret"] = {"apiVersion": "v1", "kind": "Secret", "metadata": metadata}
        own = self.config_map.files if self.config_map else {}
        files = {f"files/{name}": content for name, content in own.items()}
        generator = {
            "name": self.name,
            "namespace": "default",
            "files": sorted(files),
            "options": {"immutable": True, "labels": metadata["labels"]},
        }
        kustomization = {
            "apiVersion": "kustomize.config.k8s.io/v1beta1",
            "kind": "Kustomization",
            "resources": ["crdbridge.yaml"],
            "configurations": ["name-references.yaml"],
        } | ({"configMapGenerator": [generator]} if files else {})
        documents: dict[str, list[Object]] = {
            "kustomization.yaml": [kustomization],
            "name-references.yaml": [_NAME_REFERENCES],
            "crdbridge.yaml": list(objects.values()),
        }
        copies = {f"kustomize/{name}": content for name, content in files.items()}
        return _in_folder("kustomize", documents) | copies

    def olm(self) -> dict[str, bytes]:
        """OLM makes the Service, the certificate and the account, and names no namespace in advance."""
        data = self.config_map.as_values() if self.config_map else {}
        files_name = f"{self.name}-{hashlib.sha256(canonical(data)).hexdigest()[:10]}"
        certificate = (
            f"--tls-{flag}={_OLM_CERTIFICATES}/tls.{file}" for flag, file in (("cert", "crt"), ("key", "key"))
        )
        objects = self._objects("observe", files_name, *certificate, service_suffix="-service")
        del objects["PodDisruptionBudget"]["metadata"]["namespace"]
        documents = {f"{crd.name}.crd.yaml": [self._for_bundle(crd)] for crd in self.crds}
        documents["clusterserviceversion.yaml"] = [self._cluster_service_version(objects)]
        documents[f"{self.name}.poddisruptionbudget.yaml"] = [objects["PodDisruptionBudget"]]
        if data:
            config_map = {
                "apiVersion": "v1",
                "kind": "ConfigMap",
                "metadata": {"name": files_name},
                "immutable": True,
            }
            config_map["data"] = {name: text for name, text in data.items() if not name.endswith(".gz")}
            config_map["binaryData"] = {
                name: "".join(text.split()) for name, text in data.items() if name.endswith(".gz")
            }
            documents[f"{self.name}.configmap.yaml"] = [config_map]
        return _in_folder("olm", documents)

    def _objects(
        self, mode: str, files_name: str, *flags: str, service_suffix: str = ""
    ) -> dict[str, Object]:
        """By kind. A pod reads its own names from its spec, and those of the cluster's objects are plain."""
        text = (RENDERED / f"{mode}.yaml").read_text(encoding="utf-8")
        text = text.replace("crdbridge.default.the-name", f"{self.name}-admission").replace(
            "crdbridge:default:", ""
        )
        objects = {
            each.value["kind"]: each.value
            for each in documents_in(Text(mode, text.replace("the-name", self.name)))
        }
        del objects["ConfigMap"]
        objects["ClusterRole"]["rules"] = list(self._for_our_crds(objects["ClusterRole"]["rules"]))
        pod = objects["Deployment"]["spec"]["template"]["spec"]
        (container,) = pod["containers"]
        replaced = ("--name=", "--namespace=", "--service=", "--release=")
        kept = [each for each in container["args"] if not each.startswith(replaced)]
        own = [self.app if each == "the-app" else each for each in kept]
        service = f"--service=$(CRDBRIDGE_NAMESPACE)/$(CRDBRIDGE_NAME){service_suffix}"
        container |= {"image": self.image, "args": [*own, f"--release={self.release}", service, *flags]}
        container["env"] = [
            {"name": name, "valueFrom": {"fieldRef": {"fieldPath": path}}}
            for name, path in _OF_THE_POD.items()
        ]
        container["env"].append({"name": "CRDBRIDGE_ADMISSION_CONFIG", "value": f"{self.name}-admission"})
        pod["volumes"][0]["configMap"]["name"] = files_name
        if not self.config_map:
            del pod["volumes"], container["volumeMounts"]
        return objects

    def _for_our_crds(self, rules: list[Object]) -> Iterator[Object]:
        for rule in rules:
            if rule["apiGroups"] == ["the.group"]:
                yield from (rule | {"apiGroups": [crd.group], "resources": [crd.plural]} for crd in self.crds)
            elif rule.get("resourceNames") == ["the-plural.the.group"]:
                yield rule | {"resourceNames": [crd.name for crd in self.crds]}
            else:
                yield rule

    def _for_bundle(self, crd: Crd) -> Object:
        """OLM installs it as it is, and then corrects the stanza. With none, writes would lose fields."""
        service = {"namespace": "operators", "name": f"{self.name}-service", "path": "/convert"}
        webhook = {"conversionReviewVersions": ["v1"], "clientConfig": {"service": service}}
        return crd.raw | {"spec": crd.spec | {"conversion": {"strategy": "Webhook", "webhook": webhook}}}

    def _cluster_service_version(self, objects: dict[str, Object]) -> Object:
        deployment = objects["Deployment"]["spec"]
        rules = _without(objects["ClusterRole"]["rules"], ["compositeresourcedefinitions"])
        # A bundle cannot hold the hook's configuration, so the pods create it.
        for rule in rules:
            if rule.get("resourceNames") == [f"{self.name}-admission"]:
                rule["verbs"].append("create")
        strategy = {
            "deployments": [{"name": self.name, "spec": deployment}],
            "permissions": [
                {"serviceAccountName": self.name, "rules": _without(objects["Role"]["rules"], ["secrets"])}
            ],
            "clusterPermissions": [{"serviceAccountName": self.name, "rules": rules}],
        }
        webhook = {
            "type": "ConversionWebhook",
            "generateName": f"{self.name}.{self.crds[0].group}",
            "deploymentName": self.name,
            "containerPort": 443,
            "targetPort": deployment["template"]["spec"]["containers"][0]["ports"][0]["containerPort"],
            "webhookPath": "/convert",
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "conversionCRDs": [crd.name for crd in self.crds],
        }
        modes = ("OwnNamespace", "SingleNamespace", "MultiNamespace", "AllNamespaces")
        owned = [
            {"name": crd.name, "kind": crd.kind, "version": name} for crd in self.crds for name in crd.served
        ]
        return {
            "apiVersion": "operators.coreos.com/v1alpha1",
            "kind": "ClusterServiceVersion",
            "spec": {
                "installModes": [{"type": each, "supported": each == "AllNamespaces"} for each in modes],
                "customresourcedefinitions": {"owned": owned},
                "install": {"strategy": "deployment", "spec": strategy},
                "webhookdefinitions": [webhook],
            },
        }


def _without(rules: list[Object], resources: Collection[str]) -> list[Object]:
    return [rule for rule in rules if rule["resources"][0] not in resources]


def _in_folder(folder: str, documents: dict[str, list[Object]]) -> dict[str, bytes]:
    return {f"{folder}/{name}": dump_yaml(objects).encode() for name, objects in documents.items()}
