"""YAML ends a plain value at `[` inside braces and brackets, and paths have that character."""

import pytest

from crdbridge.loader.apps import load_app
from crdbridge_converters.errors import InputError
from tests.support.widgets import write_app


def error_for(folder, rule):
    with pytest.raises(InputError) as raised:
        load_app(write_app(folder, f"crd: crd.json\nsteps:\n- between: [v1, v2]\n  rules:\n  - {rule}\n"))
    return str(raised.value)


@pytest.mark.parametrize(
    "rule",
    [
        "move: {from: spec.jobs[].a, to: spec.jobs[].b}",
        "move: {from: spec.a, to: status.conditions[type=Ready].reason}",
        'move: {from: spec.a, to: metadata.labels["a.b/c"]}',
        "only: {path: spec.route(.routes[])*.a, in: v1}",
        "only: {path: spec.pools.*.jobs[], in: v1}",
        "under: {paths: [spec.jobs[]], rules: []}",
        "move: {from: spec.a, to: spec.b, up: self[0]}",
        "move: {\n      from: spec.jobs[].a,\n      to: spec.b}",
    ],
)
def test_error_says_to_quote_the_path(tmp_path, rule):
    assert 'quote a value that has "["' in error_for(tmp_path, rule)


@pytest.mark.parametrize("rule", ['move: {from: "spec.jobs[].a" to: spec.b}', "only: path: spec.jobs[].a"])
def test_other_faults_of_syntax_get_no_such_hint(tmp_path, rule):
    message = error_for(tmp_path, rule)
    assert "not valid YAML" in message and "quote" not in message
