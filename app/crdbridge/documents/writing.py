"""Writing YAML that kubectl reads back to the same values."""

import re
from collections.abc import Iterable
from typing import Any

import yaml

from crdbridge.documents.parsing import TAG, plain

_BREAKS = re.compile("[\x85\u2028\u2029]")


class _Dumper(yaml.CSafeDumper):
    blocks = True

    def ignore_aliases(self, data: Any) -> bool:
        return True

    def text(self, text: str) -> yaml.ScalarNode:
        """PyYAML quotes what YAML 1.1 would misread. kubectl also misreads `y`, `1e3` and `0o7`."""
        style = None
        if _BREAKS.search(text) or not isinstance(plain(text), str):
            style = '"'
        elif "\n" in text:
            # A block that ends in blank lines would take in those that follow it.
            style = "|" if self.blocks and text.strip() and not text.endswith("\n\n") else '"'
        return self.represent_scalar(TAG + "str", text, style)


class _QuotingDumper(_Dumper):
    blocks = False


_Dumper.add_representer(str, _Dumper.text)


def dump_value(value: Any, *, flow: bool = False, blocks: bool = True) -> str:
    """Without `blocks`, every scalar is on one line."""
    return yaml.dump(
        value,
        Dumper=_Dumper if blocks else _QuotingDumper,
        default_flow_style=flow,
        sort_keys=False,
        allow_unicode=True,
        width=-1,
    )


def one_line(value: list[Any] | dict[str, Any]) -> str:
    """In brackets or braces."""
    return dump_value(value, flow=True, blocks=False).removesuffix("\n")


def dump_yaml(objects: Iterable[Any]) -> str:
    return "---\n".join(map(dump_value, objects))
