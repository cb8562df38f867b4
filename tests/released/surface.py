"""Describes what users' programs depend on, for whichever crdbridge is on the path."""

import inspect
import re
import sys
from importlib import import_module
from typing import Literal, get_args, get_origin, get_type_hints
from unittest.mock import patch

import typer
from prometheus_client.parser import text_string_to_metric_families

from crdbridge.cli import main

MODULES = ("crdbridge", "crdbridge.rules", "crdbridge.testing")


def python_names():
    """Each public name and member, with its parameters. A property has None."""
    names = {}
    for module in map(import_module, MODULES):
        for name in module.__all__:
            value = getattr(module, name)
            names[f"{module.__name__}.{name}"] = _parameters(value)
            if inspect.isclass(value):
                for member in dir(value):
                    if not member.startswith("_") and not hasattr(Exception, member):
                        names[f"{module.__name__}.{name}.{member}"] = _parameters(getattr(value, member))
    # Users make one with `from_crd`.
    names["crdbridge.Resource"] = None
    return names


def _parameters(value):
    if not callable(value):
        return None
    return [
        {
            "name": parameter.name,
            "kind": parameter.kind.name,
            "default": None if parameter.default is parameter.empty else repr(parameter.default),
        }
        for parameter in inspect.signature(value).parameters.values()
    ]


def commands():
    """Each command's arguments, and its flags by each of their spellings."""
    with (
        patch.object(sys, "argv", ["crdbridge"]),
        patch.object(typer.Typer, "__call__", autospec=True) as call,
    ):
        main()
    root = typer.main.get_command(call.call_args.args[0])
    return {name: _command(command) for name, command in {"crdbridge": root, **root.commands}.items()}


def _command(command):
    arguments, flags = [], {}
    hints = get_type_hints(command.callback)
    for parameter in command.params:
        described = {
            "required": parameter.required,
            "several": parameter.multiple or parameter.nargs == -1,
            "default": None if parameter.default is None else str(parameter.default),
            "choices": _choices(hints.get(parameter.name)),
            "env": parameter.envvar,
            "hidden": parameter.hidden,
        }
        if parameter.param_type_name == "argument":
            arguments.append(described)
        else:
            for spelling in parameter.opts + parameter.secondary_opts:
                flags[spelling] = described | {"takes_value": not parameter.is_flag}
    return {"arguments": arguments, "flags": flags}


def _choices(annotation):
    if get_origin(annotation) is Literal:
        return list(get_args(annotation))
    return [choice for part in get_args(annotation) for choice in _choices(part)]


def metrics(text):
    """The labels of each of crdbridge's series in a reply from /metrics."""
    return {
        sample.name: sorted(sample.labels)
        for family in text_string_to_metric_families(text)
        for sample in family.samples
        if sample.name.startswith("crdbridge_")
    }


def hold_reasons(root):
    section = (root / "docs" / "operating.md").read_text().split("\n| reason |")[1].split("\n\n")[0]
    return re.findall(r"^\| `([a-z-]+)` \|", section, re.MULTILINE)


def chart_values(schema, prefix=""):
    """The dotted name of each value in values.schema.json."""
    names = []
    for name, child in schema.get("properties", {}).items():
        names += [prefix + name, *chart_values(child, f"{prefix}{name}.")]
    return names
