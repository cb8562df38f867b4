"""Which leaves of a step's first version go with which of its second."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from crdbridge.learn.probing import KEY, Example, Observer, Probe, place_in, values_at
from crdbridge.verify.differing_fields import edited
from crdbridge.verify.field_values import valid
from crdbridge_converters.crd import Crd
from crdbridge_converters.schema.paths import Every, Path, common_start, select


@dataclass(eq=False)
class Link:
    """Mostly one leaf at each end. Where one end has several, they are the parts of the other's string."""

    lows: list[Path]
    highs: list[Path]
    up: list[Example]
    down: list[Example]
    is_copied: bool = False
    """The value is the same at both ends."""
    separator: str | None = None
    """Between the parts in the string."""

    @property
    def is_one_way(self) -> bool:
        return not any(select(each.answer, path) for each in self.down for path in self.lows)

    @property
    def is_changed(self) -> bool:
        return self.lows != self.highs or not self.is_copied


class Links:
    def __init__(self, observer: Observer, low: str, high: str) -> None:
        self.observer, self.low, self.high = observer, low, high
        ends = (each for each in observer.crd.spec["versions"] if each["name"] in (low, high))
        versions = [each | {"storage": each["name"] == low} for each in ends]
        self.crd = Crd(observer.crd.raw | {"spec": observer.crd.spec | {"versions": versions}})
        """With these two versions only."""
        self.up, self.down = observer.probes(low, high), observer.probes(high, low)
        self.all = list(self._links())

    def _links(self) -> Iterator[Link]:
        """In the order of the first version's schema."""
        targets = {path: dict.fromkeys(probe.effects) for path, probe in self.up.items()}
        for probe in self.down.values():
            for path in probe.effects:
                if not (path in self.up and self.up[path].is_copied):
                    targets.setdefault(path, {})[probe.path] = None
        targets = {
            low: highs for low, highs in targets.items() if not any(KEY in each for each in (low, *highs))
        }
        sources = defaultdict(list)
        for low, highs in targets.items():
            sources[tuple(highs)].append(low)
        gathered: dict[tuple[Path, ...], Link | None] = {
            highs: self._joined(lows, list(highs)) for highs, lows in sources.items() if len(highs) == 1
        }
        for low, highs in targets.items():
            if link := gathered.get(tuple(highs)):
                yield from [link] if low == sources[tuple(highs)][0] else []
            elif highs:
                yield self._joined([low], list(highs)) or self._link([low], list(highs))

    def _link(self, lows: list[Path], highs: list[Path]) -> Link:
        ups, downs = (
            [probes[path] for path in paths if path in probes]
            for probes, paths in ((self.up, lows), (self.down, highs))
        )

        def examples(there: list[Probe], back: list[Probe], paths: list[Path]) -> list[Example]:
            found = [each for probe in there for each in probe.examples]
            found += [each for probe in back for each in probe.returned]
            return [each for each in found if any(select(each.obj, path) for path in paths)]

        link = Link([*lows], [*highs], examples(ups, downs, lows), examples(downs, ups, highs))
        if len(lows) == len(highs) == 1:
            copies = (probe.is_copied or not probe.effects for probe in (*ups, *downs))
            link.is_copied = all(copies) and (bool(ups[0].effects) if ups else lows == highs)
            if (lows[0][-1] is Every.ITEM) != (highs[0][-1] is Every.ITEM):
                self._add_two_items(link)
        return link

    def _add_two_items(self, link: Link) -> None:
        """They show whether the other end holds the first item, or all of them in one string."""
        is_list_low = link.lows[0][-1] is Every.ITEM
        (path,), (other,) = (link.lows, link.highs) if is_list_low else (link.highs, link.lows)
        examples, probe = (link.up, self.up.get(path)) if is_list_low else (link.down, self.down.get(path))
        if probe and probe.examples and len(items := self._distinct([probe, probe])) == 2:
            first = probe.examples[0]
            obj = edited(first.obj, place_in(first.obj, path)[:-1], items)
            if example := self.observer.example(obj, first.target):
                examples.append(example)
                link.separator = _separator(items, select(example.answer, other))

    def _joined(self, lows: list[Path], highs: list[Path]) -> Link | None:
        """Several leaves that make the other end's string: as its parts, or as their object's JSON."""
        is_up = len(lows) > 1
        parts, (whole,) = (lows, highs) if is_up else (highs, lows)
        if len(parts) == 1:
            return None
        if found := self._parts(self.up if is_up else self.down, parts, whole):
            ordered, separator, example = found
            link = self._link(ordered, highs) if is_up else self._link(lows, ordered)
            link.separator = separator
            (link.up if is_up else link.down).append(example)
            return link
        link = self._link(lows, highs)
        parts, examples = (link.lows, link.up) if is_up else (link.highs, link.down)
        texts = [text for each in examples for text in values_at(each.answer, whole)]
        holder = common_start(parts)
        while holder[-1:] == (Every.ITEM,) and holder.count(Every.ITEM) > whole.count(Every.ITEM):
            holder = holder[:-1]
        if not holder or not texts or not all(isinstance(text, str) and text[0] in "[{" for text in texts):
            return None
        parts[:] = [holder]
        return link

    def _parts(
        self, probes: dict[Path, Probe], parts: list[Path], whole: Path
    ) -> tuple[list[Path], str, Example] | None:
        """The parts in the string's order, its separator, and the example that shows both."""
        if not all(path in probes and probes[path].examples for path in parts):
            return None
        values = dict(zip(parts, self._distinct([probes[path] for path in parts]), strict=False))
        first = probes[parts[0]].examples[0]
        if len(values) < len(parts):
            return None
        example = self.observer.holding(values, first.source, first.target)
        if example is None or not (texts := select(example.answer, whole)):
            return None
        ordered = sorted(parts, key=lambda path: str(texts[0]).find(str(values[path])))
        separator = _separator([values[path] for path in ordered], texts)
        return (ordered, separator, example) if separator else None

    def _distinct(self, probes: list[Probe]) -> list[Any]:
        """A value for each, such that none is a part of another. There are fewer if that cannot be done."""
        chosen: list[Any] = []
        for number, probe in enumerate(probes, 11):
            options = [str(number), number, f"p{chr(86 + number)}"]
            for value in valid(probe.node, [*options, *self.observer.field_values.of(probe.node)]):
                overlaps = any(str(value) in str(each) or str(each) in str(value) for each in chosen)
                if type(value) in (str, int) and value and not overlaps:
                    chosen.append(value)
                    break
        return chosen


def _separator(parts: list[Any], texts: list[Any]) -> str | None:
    if len(texts) != 1 or not isinstance(texts[0], str):
        return None
    separator = texts[0].removeprefix(str(parts[0])).partition(str(parts[1]))[0]
    return separator if separator and separator.join(map(str, parts)) == texts[0] else None
