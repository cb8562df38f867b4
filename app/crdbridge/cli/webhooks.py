"""From the WEBHOOK that `init`, `verify` and `check` take, to something that converts."""

import shlex
from dataclasses import dataclass

from crdbridge.cli.progress import Display
from crdbridge.cluster.client import Cluster
from crdbridge.cluster.webhook_client import Webhook
from crdbridge.documents.reading import read_text
from crdbridge.state import stanza
from crdbridge.state.live_crds import read_crd
from crdbridge.verify.webhook_pipeline import WebhookPipeline
from crdbridge_converters.crd import Crd
from crdbridge_converters.errors import CrdbridgeError, InputError
from crdbridge_converters.registry import Registry
from crdbridge_converters.values import dig, show


@dataclass(frozen=True)
class Webhooks:
    address: str
    ca_file: str | None
    kubeconfig: str | None
    context: str | None
    display: Display

    def __post_init__(self) -> None:
        if self.address != "cluster" and "://" not in self.address:
            raise InputError(f"a WEBHOOK is an https:// URL or the word cluster, not {show(self.address)}")

    def as_arguments(self) -> str:
        flags = {"--webhook-ca": self.ca_file, "--kubeconfig": self.kubeconfig, "--context": self.context}
        return shlex.join(
            [self.address, *(word for flag, value in flags.items() if value for word in (flag, value))]
        )

    def pipeline(self, crd: Crd, like: Registry | None = None) -> WebhookPipeline:
        authority = read_text(self.ca_file).content.encode() if self.ca_file else None
        named_by = crd
        if self.address == "cluster":
            cluster = Cluster(self.kubeconfig, self.context)
            named_by = read_crd(cluster, crd.name)
            if not named_by.has_webhook:
                raise CrdbridgeError(f"the cluster's {crd.name} names no webhook: give the webhook's URL")
            if service := (config := stanza.client_config(named_by)).get("service"):
                webhook = Webhook.behind(cluster, service)
            else:
                webhook = Webhook.at(config["url"], authority or stanza.ca_bundle(named_by) or None)
        else:
            webhook = Webhook.at(self.address, authority)
        if dig(named_by.spec, "conversion", "webhook", "conversionReviewVersions", 0) == "v1beta1":
            webhook.review_version = "v1beta1"
        webhook.progress = self.display.advance
        self.display.say(f"{crd.name}: asking {webhook.name}")
        return WebhookPipeline(crd, webhook, like)
