"""Whatever arrives, the answer is a reply or a refusal."""

import asyncio
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crdbridge.loader.apps import load_app
from crdbridge.loader.resource import pipeline_of
from crdbridge.webhook.catalog import Catalog
from crdbridge.webhook.review import NotAReview, answer
from crdbridge_converters.carry.entry import kind_of, read
from crdbridge_converters.schema.paths import walk
from crdbridge_converters.values import clone, dig
from tests.support.serving import EXAMPLE, review

SEEDED = settings(derandomize=True, deadline=None, max_examples=300, database=None)
[CRONTAB] = load_app(str(EXAMPLE))
CATALOG = Catalog([pipeline_of(CRONTAB)])
KIND = kind_of("CronTab", "example.com")
MANAGED = [{"manager": "a", "fieldsV1": {"f:spec": {'k:{"name":"\u00e9"}': {}}}}]
NEW = {
    "apiVersion": "example.com/v1",
    "kind": "CronTab",
    "metadata": {"name": "a", "labels": {"a": "b"}, "managedFields": MANAGED},
    "spec": {"schedule": "* *", "timeZone": "UTC", "port": 1, "jobs": [{"name": "a", "timeoutSeconds": 90}]},
}
OLD = CRONTAB.convert(NEW, "v1alpha1")
REVIEWS = st.sampled_from([review([NEW], OLD["apiVersion"]), review([OLD], NEW["apiVersion"])])
VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.text(st.characters(exclude_categories=()), max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
    max_leaves=6,
)


def response_to(body):
    try:
        reply = json.loads(asyncio.run(answer(CATALOG, body)).decode(errors="replace"))
    except NotAReview as error:
        assert str(error)
        return None
    response = reply["response"]
    assert ("convertedObjects" in response) == (response["result"]["status"] == "Success")
    return response


def spliced(data, text, parts):
    at = data.draw(st.integers(0, len(text)))
    return text[:at] + data.draw(parts) + text[at + data.draw(st.integers(0, 4)) :]


def test_the_untouched_review_converts():
    assert response_to(json.dumps(review([OLD], NEW["apiVersion"])).encode())["convertedObjects"] == [NEW]


@pytest.mark.slow
@SEEDED
@given(REVIEWS, VALUES, st.data())
def test_any_value_anywhere_is_answered_or_refused(sound, value, data):
    body = clone(sound)
    place = data.draw(st.sampled_from([place for place, _ in walk(body) if place]))
    dig(body, *place[:-1])[place[-1]] = value
    if (response := response_to(json.dumps(body).encode())) is not None:
        assert response["uid"] == body["request"]["uid"]


@pytest.mark.slow
@SEEDED
@given(REVIEWS, st.data())
def test_damaged_bytes_are_answered_or_refused(sound, data):
    parts = st.binary(max_size=3) | st.sampled_from([b"{", b"[", b'"', b"\\ud800", b"1e999", b",", b" "])
    response = response_to(spliced(data, json.dumps(sound).encode(), parts))
    assert response is None or response["result"]["status"] in ("Success", "Failure")


@SEEDED
@given(st.data())
def test_damaged_annotation_is_ignored_or_restores_what_the_schema_accepts(data):
    [(key, text)] = OLD["metadata"]["annotations"].items()
    damaged = spliced(data, text, st.text('{}[]",:01-.ae\\', max_size=3))
    spec = CRONTAB.convert(OLD | {"metadata": {"annotations": {key: damaged}}}, "v1")["spec"]
    if "timeZone" in spec:
        assert isinstance(spec["timeZone"], str) and spec["timeZone"] == read(key, damaged, KIND).value
    assert spec | {"timeZone": "UTC"} == NEW["spec"]
