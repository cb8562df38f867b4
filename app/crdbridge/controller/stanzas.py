"""Keeping `spec.conversion` in the CRDs that are ours."""

import base64
import time

from crdbridge import logs
from crdbridge.cluster import urls
from crdbridge.cluster.api_errors import ApiError, Unreachable
from crdbridge.cluster.client import Cluster
from crdbridge.controller.holds import Holds
from crdbridge.controller.ownership import address_for, is_kept
from crdbridge.controller.roster import Roster
from crdbridge.controller.settings import Settings
from crdbridge.controller.watched import Watched
from crdbridge.upgrade import stanza
from crdbridge.upgrade.member import Hold
from crdbridge.upgrade.records import OWNER
from crdbridge_converters.crd import Crd
from crdbridge_converters.values import Object, dig

_REVIEW_VERSIONS = ["v1", "v1beta1"]
_BETWEEN_WRITES = 0.3
"""Bounds the harm of a fight with a writer that we do not recognise."""
_FAILS_OPEN = Hold(
    "attach",
    "the CRD had no webhook stanza, and until it has one a write at another version loses fields. "
    "With --crds attach, put the stanza in your manifest, without caBundle",
)


class Stanzas:
    """Wherever `authorities` is None, the caBundle is someone else's and stays as it is."""

    def __init__(self, cluster: Cluster, roster: Roster, holds: Holds, settings: Settings) -> None:
        self._cluster, self._roster, self._holds, self._settings = cluster, roster, holds, settings
        self._written: dict[str, float] = {}
        self.annotations = {**settings.annotations, OWNER: settings.owner}

    def kept(self, watched: list[Watched]) -> dict[str, Crd]:
        return {
            each.name: live
            for each in watched
            if (live := each.live) and is_kept(live, each.was_ours, self._roster.me, self._settings)
        }

    def is_intact(self, live: Crd) -> bool:
        reviews = dig(live.spec, "conversion", "webhook", "conversionReviewVersions") or ()
        return (
            stanza.client_config(live) == self._address(live)
            and any(version in reviews for version in _REVIEW_VERSIONS)
            and self.annotations.items() <= live.annotations.items()
        )

    def conversion(self, live: Crd | None, authorities: frozenset[bytes] | None) -> Object:
        theirs = stanza.ca_bundle(live) if live else b""
        bundle = theirs if authorities is None else b"".join(sorted(authorities))
        config = self._address(live) | ({"caBundle": base64.b64encode(bundle).decode()} if bundle else {})
        listed = live and dig(live.spec, "conversion", "webhook", "conversionReviewVersions")
        # A manifest's own list stays, or whoever applies the manifest would write it back for ever.
        reviews = listed if listed and set(listed) & set(_REVIEW_VERSIONS) else _REVIEW_VERSIONS
        return {
            "strategy": "Webhook",
            "webhook": {"clientConfig": config, "conversionReviewVersions": reviews},
        }

    def write(self, live: Crd, authorities: frozenset[bytes] | None) -> None:
        conversion = self.conversion(live, authorities)
        webhook = conversion["webhook"]
        webhook["clientConfig"] = {"url": None, "service": None} | webhook["clientConfig"]
        uninjected = {} if authorities is None else dict.fromkeys(stanza.INJECTORS)
        metadata = {"resourceVersion": live.revision, "annotations": {**uninjected, **self.annotations}}
        self._cluster.merge(
            urls.crds(live.name), {"metadata": metadata, "spec": {"conversion": conversion}}, timeout=10
        )
        logs.info("wrote the stanza", crd=live.name, authorities=len(authorities or ()))
        if self._settings.attach and not live.has_webhook:
            self._holds.warn(live.name, _FAILS_OPEN, "stanza missing")

    def repair(self, live: Crd, authorities: frozenset[bytes] | None) -> None:
        """Does not raise: the next round tries again."""
        time.sleep(max(0, self._written.get(live.name, 0) + _BETWEEN_WRITES - time.monotonic()))
        self._written[live.name] = time.monotonic()
        try:
            self.write(live, authorities)
        except ApiError as error:
            if error.code not in (404, 409):
                self._holds.set(live.name, "stanza", Hold("refused", f"cannot write the stanza: {error}"))
        except Unreachable:
            pass

    def all_repaired(self, watched: list[Watched]) -> None:
        for each in watched:
            self._holds.set(each.name, "stanza", None)

    def _address(self, live: Crd | None) -> Object:
        return address_for(live, self._roster.me, self._roster.watched())
