"""A CRD as a cluster would show it, in a line."""

from crdbridge_converters.crd import Crd
from tests.support.schemas import STRING, crd, fields

NAME, OWNER = "widgets.test.io", "ns/us"
_WEBHOOK = {"strategy": "Webhook", "webhook": {"clientConfig": {"url": "https://here.test/convert"}}}


def live(versions="v1 v2", storage=None, unserved="", stored="", webhook=True, **records):
    """Lists of versions are separated by spaces. The last is stored, by default."""
    raw = crd(storage, unserved=unserved.split(), **dict.fromkeys(versions.split(), fields(a=STRING)))
    records = {"owner": OWNER, "release": "1.0.0"} | records
    annotations = {f"crdbridge/{key}": value for key, value in records.items() if value}
    raw["metadata"] |= {"uid": "first", "generation": 1, "annotations": annotations}
    raw["spec"]["conversion"] = _WEBHOOK if webhook else {"strategy": "None"}
    return Crd(raw | {"status": {"storedVersions": stored.split() or [Crd(raw).storage]}})
