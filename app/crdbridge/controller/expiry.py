"""When the certificates in service expire, as metrics. Each is absent while there is none."""

from collections.abc import Iterator

from prometheus_client.core import GaugeMetricFamily

from crdbridge.controller.trust import OwnTrust, Trust
from crdbridge.webhook.tls import Tls
from crdbridge_certs.inspecting import expires


class Expiry:
    def __init__(self, tls: Tls, trust: Trust | None) -> None:
        self._tls, self._trust = tls, trust

    def collect(self) -> Iterator[GaugeMetricFamily]:
        if self._tls.chain:
            yield _gauge("certificate", self._tls.expires)
        if isinstance(self._trust, OwnTrust) and (authority := self._trust.rotator.authority):
            yield _gauge("ca", expires(authority.certificate))


def _gauge(what: str, time: float) -> GaugeMetricFamily:
    return GaugeMetricFamily(f"crdbridge_{what}_expiry_timestamp_seconds", f"When the {what} expires.", time)
