"""A release that loses no carried value is not held."""

import json

import pytest

from crdbridge import Resource
from crdbridge_converters.carry.entry import entries_in
from tests.support.release_histories import HARMLESS, definition, steps
from tests.support.schemas import widget
from tests.support.serving import write_app

pytestmark = pytest.mark.slow

SPEC = {"tier": "silver", "hooks": [{"run": "a", "shell": "sh"}, {"run": "b"}, {"run": "c", "shell": "bash"}]}


@pytest.fixture
def errors_of(run, tmp_path):
    first = Resource.from_crd(definition("first"))
    first.between("v1", "v2")
    first.between("v2", "v3")
    stored = [first.convert(widget(version, SPEC, name=version), "v1") for version in ("v2", "v3")]
    assert all(len(entries_in(obj)) == 3 for obj in stored)
    objects = tmp_path / "objects.yaml"
    objects.write_text("\n---\n".join(map(json.dumps, stored)))

    def errors_of(release):
        old, new = (write_app(tmp_path / each, definition(each), steps(each)) for each in ("first", release))
        status, output, errors = run(
            "check", "--app", new, "--old-app", old, "--objects", objects, "-o", "json"
        )
        assert output, errors
        found = [each for each in json.loads(output)["findings"] if each["severity"] == "error"]
        assert status == bool(found)
        return found

    return errors_of


@pytest.mark.parametrize("release", HARMLESS)
def test_harmless_release_gives_no_error(errors_of, release):
    assert errors_of(release) == []


def test_release_that_hides_a_carried_value_gives_an_error_on_the_same_objects(errors_of):
    assert "spec.tier" in [
        each["path"] for each in errors_of("narrowed") if each.get("object") in ("v2", "v3")
    ]
