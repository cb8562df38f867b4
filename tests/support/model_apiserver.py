"""What etcd holds and what clients read, modelled with none of crdbridge's code but the webhook's."""

from copy import deepcopy

from crdbridge import ConversionError
from crdbridge.loader.resource import registry_of
from crdbridge_converters.crd import Crd
from crdbridge_converters.pipeline import Pipeline


class ModelApiserver:
    def __init__(self, release):
        self.crd = Crd(release.definition())
        self.webhook = Pipeline(registry_of(release.resource()), self.crd)
        self._storage = release.storage
        self._specs = {name: {"properties": each} for name, each in release.schemas.items()}

    def write(self, obj):
        """What etcd then holds, or None. A converted object does not get the storage version's defaults."""
        return self._converted(self._decoded(obj), self._storage)

    def read(self, stored):
        """Its views. The defaults are those of the version that it is stored at."""
        views = {name: self._converted(self._decoded(stored), name) for name in self._specs}
        return {name: view for name, view in views.items() if view}

    def only_defaults(self):
        return self._decoded({"apiVersion": self._storage, "spec": {}})

    def _decoded(self, obj):
        schema = self._specs[obj["apiVersion"].rpartition("/")[2]]
        defaults = {name: node["default"] for name, node in schema["properties"].items() if "default" in node}
        return deepcopy(obj) | {"spec": defaults | _pruned(obj["spec"], schema)}

    def _converted(self, obj, version):
        try:
            converted = self.webhook.convert(obj, version)
        except ConversionError:
            return None
        return converted | {"spec": _pruned(converted.get("spec", {}), self._specs[version])}


def _pruned(value, schema):
    if isinstance(value, list):
        return [_pruned(item, schema["items"]) for item in value]
    if isinstance(value, dict):
        declared = schema["properties"]
        return {name: _pruned(each, declared[name]) for name, each in value.items() if name in declared}
    return value


def values_in(views):
    """Every leaf of every view's spec, with its version and place. Each view counts as a value too."""
    return {(name, *leaf) for name, view in views.items() for leaf in ((), *_leaves(view["spec"]))}


def _leaves(value):
    if isinstance(value, dict | list):
        children = value.items() if isinstance(value, dict) else enumerate(value)
        return [(key, *leaf) for key, child in children for leaf in _leaves(child)]
    return [(repr(value),)]
