"""The labels and annotations that a conversion writes."""

import pytest

from crdbridge import ConversionError
from crdbridge.rules import move
from crdbridge.testing import verify
from crdbridge_converters.carry.entry import FORMAT, Entry
from tests.support.api import connect
from tests.support.schemas import STRING, fields, two_versions, widget

SPEC = fields(a=STRING)
LIMIT = 256 * 1024
KEYS = [
    *("a", "A.b_c-9", "", "-a", "a.", "a b", "a\n", "é", "\u212a", "\u0130", "a" * 63, "a" * 64),
    *("x.io/a", "X.io/a", "/a", "x.io/", "x/y/a", "x_y/a", "x..io/a", "x-.io/a", "x\n/a"),
    *("x" * 253 + "/a", "x" * 254 + "/a"),
]
VALUES = ["", "A.b_c-9", "not valid!", "-a", "a_", "a\n", "a/b", "é", "a" * 63, "a" * 64]
CASES = [
    *((part, key, "v") for part in ("labels", "annotations") for key in KEYS),
    *((part, "k", value) for part in ("labels", "annotations") for value in VALUES),
    *(("annotations", "k", value) for value in ("a" * (LIMIT - 1), "a" * LIMIT, "é" * (LIMIT // 2))),
]


def writing(part, key, value, carry=False):
    resource = two_versions(SPEC, SPEC, carry=carry)

    @resource.converter("v1", "v2")
    def write(obj):
        obj["metadata"].setdefault(part, {})[key] = value

    return resource


def test_verdicts_are_the_apiservers(control_plane):
    with connect(control_plane) as api:
        for part, key, value in CASES:
            body = {"metadata": {"name": "verdict", part: {key: value}}}
            status = api.post("/api/v1/namespaces/default/configmaps?dryRun=All", json=body).status_code
            try:
                writing(part, key, value).convert(widget("v1", {}), "v2")
                ours = 201
            except ConversionError:
                ours = 422
            assert ours == status, (part, key, value[:70])


def test_error_names_the_key_at_run_time_and_in_verify():
    resource = writing("labels", "from", "not valid!", carry=True)
    with pytest.raises(ConversionError, match=r"v1 -> v2, metadata\.labels\.from: .*test_metadata\.py"):
        resource.convert(widget("v1", {}), "v2")
    with pytest.raises(AssertionError, match='the label "from" cannot be "not valid!"'):
        verify(resource)


def test_bad_label_is_refused_from_a_rule_and_on_the_way_back():
    resource = two_versions(fields(), SPEC, move("metadata.labels.a", "spec.a"), storage="v2")
    assert resource.convert(widget("v2", {"a": "fine"}), "v1")["metadata"]["labels"] == {"a": "fine"}
    with pytest.raises(ConversionError, match='the label "a"'):
        resource.convert(widget("v2", {"a": "not valid!"}), "v1")

    resource = two_versions(SPEC, SPEC, storage="v1")
    resource.converter("v1", "v2")(lambda obj: obj["metadata"].update(labels={"a": obj["spec"]["a"]}))
    with pytest.raises(ConversionError, match='would not convert back: the label "a"'):
        resource.convert(widget("v2", {"a": "not valid!"}), "v1")


def test_what_came_in_is_not_judged():
    converted = writing("labels", "new", "fine").convert(widget("v1", {}, labels={"old": "bad!"}), "v2")
    assert converted["metadata"]["labels"] == {"old": "bad!", "new": "fine"}


@pytest.mark.parametrize(("value", "labels"), [("fine", {"a": "fine"}), ("not valid!", None)])
def test_forged_carry_restores_no_bad_label(value, labels):
    entry = Entry(FORMAT, "v2", ("metadata", "labels", "a"), 1, value, homeless=True)
    forged = widget("v1", {}, annotations={entry.key: entry.text()})
    assert two_versions(SPEC, SPEC).convert(forged, "v2")["metadata"].get("labels") == labels
