"""Seeded histories with a second release partway through, against a plain model. No apiserver takes part."""

import copy
import os

import pytest

from crdbridge import Resource
from crdbridge.loader.resource import pipeline_of
from crdbridge.rules import fill
from crdbridge_converters.schema.pruning import as_stored
from tests.support.release_histories import SEQUENCES, History, definition, steps

HISTORIES = int(os.environ.get("HISTORIES", 20))


class Store:
    """Prunes, applies defaults and converts when the apiserver would."""

    def __init__(self):
        self._objects = {}
        self.install("first")

    def install(self, release):
        self._resource = Resource.from_crd(definition(release))
        for step in steps(release):
            fills = [rule["fill"] for rule in step.get("rules", ())]
            rules = [fill(each["path"], each["in"], each["value"]) for each in fills]
            self._resource.between(*step["between"], *rules)

    def read(self, name, version):
        return self._resource.convert(self._as_at("v1", self._objects[name]), version)

    def replace(self, obj):
        written = self._as_at(obj["apiVersion"].split("/")[1], obj)
        self._objects[obj["metadata"]["name"]] = self._as_at("v1", self._resource.convert(written, "v1"))

    create = replace

    def _as_at(self, version, obj):
        return as_stored(pipeline_of(self._resource).schemas[version], copy.deepcopy(obj))


@pytest.mark.slow
@pytest.mark.parametrize("change", SEQUENCES)
@pytest.mark.parametrize(("hooks", "seeds", "writes"), [(4, HISTORIES, 5), (300, 1, 2)])
def test_history_ends_as_the_model_does(change, hooks, seeds, writes):
    store = Store()
    histories = [History(store, f"{change}{seed}", hooks) for seed in range(seeds)]
    for release in SEQUENCES[change]:
        store.install(release)
        for history in histories:
            history.check(release)
            history.live_through(release, writes)
