"""Someone's running webhook, as one more thing that converts. Most are Go, so Go's habits are no fault."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from itertools import combinations, islice
from typing import TYPE_CHECKING, Any, TypeVar

from crdbridge.verify.differing_fields import ABSENT
from crdbridge.verify.field_values import FieldValues, valid
from crdbridge_converters.crd import Crd
from crdbridge_converters.durations import parse_duration
from crdbridge_converters.errors import ConversionError, ConverterBug, Origin
from crdbridge_converters.metadata import PARTS, check_changes, check_strings, snapshot
from crdbridge_converters.pipeline import Pipeline
from crdbridge_converters.quantity_text import parse_quantity
from crdbridge_converters.registry import Registry
from crdbridge_converters.schema.formats import format_of
from crdbridge_converters.schema.node import INT_OR_STRING, Schema
from crdbridge_converters.schema.pruning import as_decoded
from crdbridge_converters.values import INT32, Object, clone, decode, dig, encode, same

if TYPE_CHECKING:  # An offline command need not load the client libraries.
    from crdbridge.cluster.webhook_client import Answer, Webhook

_T = TypeVar("_T")
_R = TypeVar("_R")
NO_LINE = Origin("", 0)
_FIRST_BATCH, _LARGEST_BATCH = 4, 128
_QUANTITIES = ("0", "2", "250m", "2Gi", "1500M")


class _NotAskedYet(Exception):
    """Stops the work on one item of a batch until the webhook has answered."""


class WebhookPipeline(Pipeline):
    def __init__(self, crd: Crd, webhook: "Webhook", like: Registry | None = None) -> None:
        """The steps of `like` convert nothing here. They tell a generator which fields matter most."""
        registry = Registry(like.crd if like else crd, carry=False)
        registry.steps = like.steps if like else {}
        for first, second in () if like else combinations(registry.versions, 2):
            registry.add_rules(first, second, (), NO_LINE)
        super().__init__(registry, crd if like else None)
        self.webhook = webhook
        self.answers: dict[tuple[bytes, str], Answer] = {}
        """By the object's JSON and the target."""
        self._questions: dict[tuple[bytes, str], None] | None = None

    def convert(self, obj: Object, target: str, notes: list[str] | None = None) -> Object:
        if self.crd.version_of(obj) == target:
            return obj
        if (question := (encode(obj), target)) not in self.answers:
            if self._questions is not None:
                self._questions[question] = None
                raise _NotAskedYet
            self._ask([question])
        if isinstance(answer := self.answers[question], ConversionError):
            raise answer.with_traceback(None)
        converted: Object = clone(answer)
        return converted

    def map(self, work: Callable[[_T], _R], items: Iterable[_T]) -> Iterator[_R]:
        """Many items share each review. An item's work starts again whenever it has had to wait for one."""
        items, size = iter(items), _FIRST_BATCH
        while batch := list(islice(items, size)):
            results: dict[int, _R] = {}
            while len(results) < len(batch):
                self._questions = {}
                for index, item in enumerate(batch):
                    if index not in results:
                        with suppress(_NotAskedYet):
                            results[index] = work(item)
                questions, self._questions = list(self._questions), None
                self._ask(questions)
            yield from (results[index] for index in range(len(batch)))
            size = min(2 * size, _LARGEST_BATCH)

    def _ask(self, questions: list[tuple[bytes, str]]) -> None:
        for target in self.versions:
            texts = [text for text, wanted in questions if wanted == target]
            for start in range(0, len(texts), _LARGEST_BATCH):
                batch = texts[start : start + _LARGEST_BATCH]
                objects = [decode(text) for text in batch]
                answers = self.webhook.convert(objects, f"{self.crd.group}/{target}")
                for text, obj, answer in zip(batch, objects, answers, strict=True):
                    try:
                        self.answers[text, target] = _as_taken(obj, answer, self.schemas[target])
                    except ConversionError as error:
                        error.versions, error.origin = (str(self.crd.version_of(obj)), target), None
                        self.answers[text, target] = error


def _as_taken(obj: Object, answer: "Answer", schema: Schema) -> Object:
    """As the apiserver takes it. Fields that it would prune stay, to be reported, unless they are zero."""
    if isinstance(answer, ConversionError):
        raise answer
    for path in ("kind", "metadata.name", "metadata.namespace", "metadata.uid"):
        if (dig(answer, *path.split(".")) or "") != (dig(obj, *path.split(".")) or ""):
            raise ConverterBug(f"it changes {path}, which an apiserver refuses")
    before = obj.get("metadata") or {}
    metadata = {name: value for name, value in before.items() if name not in PARTS}
    metadata |= {part: entries for part in PARTS if (entries := dig(answer, "metadata", part))}
    check_strings(metadata, NO_LINE)
    check_changes(snapshot(before), metadata, NO_LINE)
    taken: Object = as_decoded(schema, answer | {"metadata": metadata})
    for place, holder in schema.undeclared(taken):
        if is_zero(holder[str(place[-1])]):
            del holder[str(place[-1])]
    return taken


def is_zero(value: Any) -> bool:
    """Go's structs do not tell such a value from an absent field."""
    return all(map(is_zero, value.values())) if isinstance(value, dict) else value is ABSENT or not value


def is_unset(value: Any) -> bool:
    """Zero, or how Go writes an unset duration, quantity or time: `0s`, `0` and the year 1."""
    return all(map(is_unset, value.values())) if isinstance(value, dict) else None in _meanings(value)


def without_zeros(value: Any, is_left_out: Callable[[Any], bool] = is_zero) -> Any:
    if isinstance(value, dict):
        return {
            name: without_zeros(each, is_left_out) for name, each in value.items() if not is_left_out(each)
        }
    return [without_zeros(each, is_left_out) for each in value] if isinstance(value, list) else value


def same_to_go(sent: Any, returned: Any) -> bool:
    """Go writes a duration, a quantity and a time in one way, however they were spelled."""
    is_respelled = isinstance(returned, str) and not _meanings(sent).isdisjoint(_meanings(returned))
    return same(sent, returned) or is_respelled or (is_unset(sent) and is_unset(returned))


def _meanings(value: Any) -> set[object]:
    """None stands for zero."""
    found: set[object] = {None} if is_zero(value) else set()
    for parse in (parse_duration, parse_quantity, _seconds) if type(value) in (str, int) else ():
        with suppress(ValueError, TypeError):
            found.add((parse, amount) if (amount := parse(str(value))) else None)
    return found


def _seconds(time: str) -> int:
    return int(
        (datetime.fromisoformat(time) - datetime.fromisoformat("0001-01-01T00:00:00Z")).total_seconds()
    )


class GoFieldValues(FieldValues):
    """Of Kubernetes' own types, only what Go keeps as it is, and nothing that is likely to stop a webhook.

    Go takes minutes to parse the quantity `1e999999999`, and a count of 2**31 - 1 can use up its memory.
    """

    def _of(self, node: Schema) -> list[Any]:
        values = [value for value in super()._of(node) if value != INT32[-1]]
        if "[KMGTPE]i" in str(node.raw.get("pattern")):
            return valid(node, _QUANTITIES) or values
        if node.raw.get(INT_OR_STRING):
            values = [value for value in values if type(value) is not int or value in INT32]
        if format_of(node.raw) == "datetime":
            values = [value for value in values if "." not in str(value)]
        return values
