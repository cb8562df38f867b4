"""A user's program: every rule in Python, and functions that sort, drop and add list items."""

from crdbridge import ConversionError, Resource
from crdbridge.rules import duration, fill, key, move, only, split

gadget = Resource.from_crd("gadget-crd.json", carry=True)
gadget.between("v1", "v2", move(from_="spec.size", to="spec.size", up=str.upper, down=str.lower))
gadget.between(
    "v2",
    "v3",
    duration(from_="spec.timeout", to="spec.millis", unit="ms"),
    split(from_="spec.address", into=["spec.host", "spec.port"], sep=":", absent="*"),
    fill(path="spec.mode", version="v3", value="Fast"),
    only(path="spec.note", version="v2", carry=True),
    key("spec.ports", "name"),
)


@gadget.converter(source="v1", target="v2")
def tidy(obj):
    spec = obj.get("spec", {})
    if spec.get("size") == "":
        raise ConversionError(reason="is empty", path="spec.size")
    if "tags" in spec:
        spec["tags"] = sorted(set(spec["tags"]))


@gadget.converter("v2", "v1")
def add_the_admin_port(obj):
    ports = obj.get("spec", {}).get("ports")
    if ports is not None and {"name": "admin"} not in ports:
        ports.append({"name": "admin"})
    return obj
