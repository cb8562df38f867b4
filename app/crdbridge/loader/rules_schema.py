"""The JSON Schema of a rules file, for editors. Run this module to write `rules.schema.json` anew."""

import inspect
import json
from pathlib import Path
from typing import Any

from pydantic.json_schema import GenerateJsonSchema

from crdbridge.loader.rules_models import USE, FileModel, Model, RuleForm, StepModel, keys_of, rule_forms
from crdbridge_converters.rules.base import Rule

SHIPPED = Path(__file__).with_name("rules.schema.json")


class _Generator(GenerateJsonSchema):
    ignored_warning_kinds = {"non-serializable-default"}  # noqa: RUF012

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def json_schema() -> dict[str, Any]:
    """One document of a rules file. It cannot check paths or CEL, which need the CRD."""
    file, step = _schema_of(FileModel), _schema_of(StepModel)
    _choice(file["properties"]["steps"], "array")["items"] = _reference("step")
    _choice(file["properties"]["define"], "object")["additionalProperties"]["items"] = _reference("rule")
    _choice(step["properties"]["rules"], "array")["items"] = _reference("rule")
    required = file.pop("required")
    rules = {name: _options(form) for name, form in rule_forms().items()}
    rules[USE] = {"type": "string", "description": "The rules that `define` gives this name."}
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "crdbridge rules file",
        **file,
        # A document without any of these holds only definitions.
        "dependencies": {name: list(required) for name in (*required, "carry")},
        "minProperties": 1,
        "definitions": {
            "step": step,
            "rule": {
                "type": "object",
                "minProperties": 1,
                "maxProperties": 1,
                "additionalProperties": False,
                "properties": rules,
            },
        },
    }


def _options(form: RuleForm) -> dict[str, Any]:
    schema = {"description": inspect.getdoc(form.function), **_schema_of(form.model)}
    properties = schema["properties"]
    for parameter in form.model.model_fields:
        usual, *others = keys_of(parameter)
        if form.hints[parameter] is Rule:
            properties[usual]["items"] = _reference("rule")
        if others:
            properties |= dict.fromkeys(others, properties[usual])
        if others and usual in schema["required"]:
            schema["required"].remove(usual)
            schema["oneOf"] = [{"required": [key]} for key in keys_of(parameter)]
    if "when" in properties:
        _choice(properties["when"], "object").update(
            properties={"up": {"type": "string"}, "down": {"type": "string"}},
            additionalProperties=False,
            minProperties=1,
        )
    return schema


def _schema_of(model: type[Model]) -> dict[str, Any]:
    schema = model.model_json_schema(schema_generator=_Generator)
    del schema["title"]
    return schema


def _choice(schema: dict[str, Any], type: str) -> dict[str, Any]:
    choices: list[dict[str, Any]] = schema["anyOf"]
    return next(choice for choice in choices if choice["type"] == type)


def _reference(name: str) -> dict[str, str]:
    return {"$ref": f"#/definitions/{name}"}


if __name__ == "__main__":
    SHIPPED.write_text(json.dumps(json_schema(), indent=2) + "\n", encoding="utf-8")
