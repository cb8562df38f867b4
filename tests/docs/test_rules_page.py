"""The examples of docs/rules.md and docs/cel.md run, on a CRD whose schemas are those of their objects."""

import json
import re
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pytest
import yaml

from crdbridge import ConversionError
from crdbridge.loader.apps import load_app
from crdbridge.loader.rules_models import keys_of, rule_forms
from crdbridge.loader.rules_schema import json_schema
from crdbridge_converters.carry.entry import PREFIX
from tests.support.schemas import INTEGER, STRING, array, crd, fields, widget

DOCS = Path(__file__).resolve().parents[2] / "docs"
RULES_PAGE = (DOCS / "rules.md").read_text()
BOTH_PAGES = RULES_PAGE + (DOCS / "cel.md").read_text()
SCALARS = {str: "string", int: "integer", float: "number", bool: "boolean"}


def blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```", BOTH_PAGES, re.MULTILINE | re.DOTALL)


INCLUDED = {named[1]: text for text in blocks("yaml") if (named := re.match(r"# (\S+\.yaml)\n", text))}


class Example(NamedTuple):
    written: list | dict
    """A list of rules, or a whole rules file."""
    objects: dict
    """By the label of their comment, such as `v1` or `v2 from v1`."""

    def at(self, label):
        body = self.objects[label]
        metadata = {"name": "w"} | body.get("metadata", {})
        return body | {"apiVersion": f"test.io/{label[:2]}", "kind": "Widget", "metadata": metadata}

    def load(self, folder, written=None, carry=True):
        definition = crd(v1={}, v2={})
        for version in definition["spec"]["versions"]:
            body = {key: value for key, value in self.objects[version["name"]].items() if key != "metadata"}
            version["schema"]["openAPIV3Schema"] = schema_of([body])
        file = written or self.written
        if isinstance(file, list):
            file = {"crd": "crd.yaml", "carry": carry, "steps": [{"between": ["v1", "v2"], "rules": file}]}
        files = {"crd.yaml": json.dumps(definition), "rules.yaml": yaml.safe_dump(file), **INCLUDED}
        for name, text in files.items():
            (folder / name).write_text(text)
        (resource,) = load_app(str(folder))
        return resource


def example_in(text):
    comments = re.findall(r"^# (v\d(?: from v\d)?): (.*)", text, re.MULTILINE)
    return Example(yaml.safe_load(text), {label: yaml.safe_load(body) for label, body in comments})


EXAMPLES = [example_in(text) for text in blocks("yaml") if text not in INCLUDED.values()]


def schema_of(values):
    if isinstance(values[0], list):
        return array(schema_of([item for value in values for item in value]))
    if isinstance(values[0], dict):
        names = {name for value in values for name in value}
        return fields(**{name: schema_of([each[name] for each in values if name in each]) for name in names})
    return {"type": SCALARS[type(values[0])]}


def without_carry(obj):
    metadata = dict(obj["metadata"])
    annotations = metadata.pop("annotations", {})
    if others := {key: value for key, value in annotations.items() if not key.startswith(PREFIX)}:
        metadata["annotations"] = others
    return obj | {"metadata": metadata}


def first_example_of(name):
    lists = (example for example in EXAMPLES if isinstance(example.written, list))
    return next(example for example in lists if any(name in rule for rule in example.written))


@pytest.mark.parametrize(("source", "target"), [("v1", "v2"), ("v2", "v1")])
@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: str(example.written)[:40])
def test_an_example_gives_what_its_comments_say_and_comes_back(tmp_path, example, source, target):
    resource = example.load(tmp_path)
    converted = resource.convert(example.at(source), target)
    label = f"{target} from {source}"
    assert without_carry(converted) == example.at(label if label in example.objects else target)
    removes_annotation = example == first_example_of("inherit") and source == "v1"
    if not removes_annotation:
        assert resource.convert(converted, source) == example.at(source)


@pytest.mark.parametrize("name", [name for name, form in rule_forms().items() if "when" in form.hints])
def test_a_rule_runs_only_when_its_condition_holds(tmp_path, name):
    example = first_example_of(name)
    if name == "only":  # A field that v2 does not declare is pruned, whatever the condition says.
        example = example._replace(objects=dict.fromkeys(("v1", "v2"), example.objects["v1"]))

    def converted(rules):
        return example.load(tmp_path, rules, carry=False).convert(example.at("v1"), "v2")

    def given(when):
        return [{name: rule[name] | {"when": when}} if name in rule else rule for rule in example.written]

    always = converted(example.written)
    assert converted(given("object.kind == 'Widget'")) == converted(given({"down": "false"})) == always
    assert converted(given("object.kind == 'Other'")) == converted(given({"up": "false"})) != always


@pytest.mark.parametrize("name", rule_forms())
def test_a_rule_is_in_the_opening_table_and_its_section_names_its_options(name):
    assert f"[`{name}`](#{name}" in RULES_PAGE.partition("\n## ")[0]
    section = re.search(rf"^### `{name}\(.*?(?=^##)", RULES_PAGE, re.MULTILINE | re.DOTALL)[0]
    options = {keys_of(parameter)[0] for parameter in rule_forms()[name].model.model_fields}
    assert options - {"when"} <= set(re.findall(r"\w+", section))


def test_the_python_examples_run(tmp_path):
    old, middle = fields(cronSpec=STRING, timeout=STRING), fields(schedule=STRING, timeoutSeconds=INTEGER)
    new = fields(**middle["properties"], port=INTEGER)
    old["properties"]["port"] = middle["properties"]["port"] = STRING
    (tmp_path / "crd.yaml").write_text(json.dumps(crd(v1alpha1=old, v1beta1=middle, v1=new)))
    (tmp_path / "rules_page.py").write_text("".join(blocks("python")))
    (resource,) = load_app(str(tmp_path / "rules_page.py"))
    obj = widget("v1alpha1", {"cronSpec": "@daily", "timeout": "90s", "port": "80"})
    converted = resource.convert(obj, "v1")
    assert converted["spec"] == {"schedule": "@daily", "timeoutSeconds": 90, "port": 80}
    assert resource.convert(converted, "v1alpha1") == obj
    with pytest.raises(ConversionError, match="is not a number"):
        resource.convert(widget("v1beta1", {"port": "http"}), "v1")


def test_the_command_copies_the_editor_schema(tmp_path):
    (command,) = blocks("sh")
    subprocess.run(command.replace("python", sys.executable, 1), shell=True, cwd=tmp_path, check=True)
    assert json.loads((tmp_path / "rules.schema.json").read_text()) == json_schema()
