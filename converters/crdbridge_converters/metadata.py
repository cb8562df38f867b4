"""Kubernetes' rules for labels and annotations, as apimachinery's validation package has them."""

import re
from collections.abc import Callable
from typing import Any

from crdbridge_converters.errors import ConverterBug, Origin
from crdbridge_converters.values import Object, show

PARTS = ("labels", "annotations")
ANNOTATIONS_LIMIT = 256 * 1024

_NAME = re.compile(r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?")
_NAME_RULE = 'at most 63 letters, digits, "-", "_" or ".", with a letter or a digit at each end'
_DNS_LABEL = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_SUBDOMAIN = re.compile(rf"{_DNS_LABEL}(\.{_DNS_LABEL})*")
_MAX_SUBDOMAIN = 253


def problem_with(part: str, key: str, value: Any, quote: Callable[[Any], str] = show) -> str | None:
    """Why the apiserver would refuse this entry of `labels` or `annotations`, if it would."""
    if type(value) is not str:
        return f"{part} map strings to strings, so it cannot be {quote(value)}"
    # Go lowers U+0130 to a plain i, where Python adds a combining dot.
    compared = key.replace("\u0130", "i").lower() if part == "annotations" else key
    prefix, slash, name = compared.rpartition("/")
    if slash and not (len(prefix) <= _MAX_SUBDOMAIN and _SUBDOMAIN.fullmatch(prefix)):
        return (
            f'the key {quote(key)} must have a lower-case DNS name of at most 253 characters before its "/"'
        )
    if not _NAME.fullmatch(name):
        return f"the name in the key {quote(key)} must be {_NAME_RULE}"
    if part == "labels" and value and not _NAME.fullmatch(value):
        return f"the label {quote(key)} cannot be {quote(value)}: a value is empty, or {_NAME_RULE}"
    return None


def size_of(annotations: dict[str, str]) -> int:
    return len("".join([*annotations, *annotations.values()]).encode())


def snapshot(metadata: Object) -> Object:
    """The labels and annotations, for `check_changes`."""
    labels, annotations = metadata.get("labels"), metadata.get("annotations")
    return {
        "labels": labels.copy() if type(labels) is dict else {},
        "annotations": annotations.copy() if type(annotations) is dict else {},
    }


def check_strings(metadata: Object, origin: Origin) -> None:
    for part in PARTS:
        entries = metadata.get(part)
        if not entries:
            continue
        if type(entries) is not dict:
            rule = f"{part} map strings to strings"
            reason = f"{rule}, so it cannot be {show(entries)}"
            raise ConverterBug(reason, f"metadata.{part}", public=rule, origin=origin)
        for key, value in entries.items():
            if type(value) is not str:
                _check_entry(part, key, value, origin)


def check_changes(before: Object, metadata: Object, origin: Origin) -> None:
    """Raises ConverterBug for a bad entry that is new or changed. What came in is not ours to refuse."""
    for part in PARTS:
        entries, earlier = metadata.get(part), before[part]
        if not entries or entries == earlier:
            continue
        changed = [key for key, value in entries.items() if earlier.get(key) != value]
        for key in changed:
            _check_entry(part, key, entries[key], origin)
        if part == "annotations" and changed and (size := size_of(entries)) > ANNOTATIONS_LIMIT:
            key = max(changed, key=lambda key: len(entries[key]))
            problem = f"the annotations take {size} bytes, and the limit is 256 KiB"
            bug = ConverterBug(f"with {show(key)} {problem}", public=problem, origin=origin)
            raise bug.at("metadata", part, key)


def _check_entry(part: str, key: str, value: Any, origin: Origin) -> None:
    if problem := problem_with(part, key, value):
        public = problem_with(part, key, value, quote=lambda _: "(not shown)")
        raise ConverterBug(problem, public=public, origin=origin).at("metadata", part, key)
