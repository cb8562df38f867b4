"""Which CRDs an installation may detach when it is uninstalled, with nobody there to ask."""

from crdbridge.safety.manifests import undoes_unserving
from crdbridge.state import records, stanza
from crdbridge_converters.crd import Crd


def why_left_alone(live: Crd | None, owner: str) -> str | None:
    """`owner` is the installation's NAMESPACE/NAME, which the chart gives to its Service too."""
    if live is None:
        return "the cluster does not have it"
    recorded = live.annotations.get(records.OWNER)
    if recorded and recorded != owner:
        return f"it belongs to {recorded}"
    names_our_service = live.has_webhook and stanza.target(stanza.client_config(live)) == owner
    if not names_our_service and (not recorded or records.is_detached_for_good(live)):
        return f"it does not use the webhook of {owner}"
    if installer := undoes_unserving(live):
        return (
            f"{installer} installs it, and would serve its versions again. It still names this webhook, so "
            f"its objects cannot be applied. Reinstall, or once {installer} no longer applies it, run: "
            f"crdbridge detach {live.name} --unserve"
        )
    return None
