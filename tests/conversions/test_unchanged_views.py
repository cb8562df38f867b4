"""A false alarm teaches users to waive everything, so an unchanged release must give no finding."""

import os
from functools import cache
from random import Random

import pytest

from crdbridge.documents.reading import read_objects
from crdbridge.loader.resource import pipeline_of, registry_of
from crdbridge.safety.proposal import Evidence, Proposal
from crdbridge.safety.views.changed_views import changed_views
from crdbridge.safety.views.todays_views import views_once_written
from crdbridge.verify.valid_objects import examples
from crdbridge_converters.crd import Crd
from crdbridge_converters.pipeline import Pipeline
from tests.support.conversions import CASES, CONVERTERS, resource_of
from tests.support.corpus import needs_corpus

pytestmark = [needs_corpus, pytest.mark.slow]

GENERATED = int(os.environ.get("GENERATED", "75"))


@cache
def objects_of(case):
    pipeline = pipeline_of(resource_of(case, carry=True))
    files = [*(CASES / case).glob("samples/*"), *(CASES / case).glob("golden/*/*")]
    generated = [
        obj for obj, _ in examples(stored_at(pipeline.crd, pipeline.storage, pipeline.versions), pipeline, [])
    ]
    chosen = Random(case).sample(generated, min(GENERATED, len(generated)))
    return [each.value for each in read_objects(sorted(files))] + chosen


def stored_at(crd, storage, served):
    versions = [
        each | {"served": each["name"] in served, "storage": each["name"] == storage}
        for each in crd.spec["versions"]
    ]
    return Crd(crd.raw | {"spec": crd.spec | {"versions": versions}, "status": {}})


@pytest.mark.parametrize("carry", [True, False], ids=["carry", "no-carry"])
@pytest.mark.parametrize("case", CONVERTERS)
def test_unchanged_release_gives_no_finding_at_any_storage_version(case, carry):
    objects, registry = objects_of(case), registry_of(resource_of(case, carry=carry))
    found = []
    for storage in registry.versions:
        crd = stored_at(registry.crd, storage, registry.versions)
        pipeline = Pipeline(registry, crd)
        today = [(obj, views_once_written(crd, pipeline, obj)) for obj in objects]
        assert sum(len(views) > 1 for _, views in today) > len(objects) / 3
        proposal = Proposal(crd, crd, pipeline.registry, offline=True)
        evidence = Evidence(shows_values=True, offline_views=today, old_converters_carry=carry)
        found += [f"stored at {storage}: {each}\n{each.object}" for each in changed_views(proposal, evidence)]
    assert not found, "\n".join(found)
