"""What a new schema refuses, drops or treats differently, at any depth."""

from collections.abc import Iterator

from crdbridge_converters.schema.comparison.cel_rules import new_rules
from crdbridge_converters.schema.comparison.change import Change, Kind
from crdbridge_converters.schema.comparison.constraints import tightenings
from crdbridge_converters.schema.comparison.guarantees import Known
from crdbridge_converters.schema.comparison.logic import newly_required, unmet
from crdbridge_converters.schema.node import (
    ANYTHING,
    CEL,
    INT_OR_STRING,
    LIST_TYPE,
    MAP_TYPE,
    TYPES,
    Schema,
    types_of,
)
from crdbridge_converters.schema.paths import Every, Path
from crdbridge_converters.schema.similar_fields import type_of
from crdbridge_converters.values import clone, dig, same, show


def changes(old: Schema, new: Schema) -> list[Change]:
    """Pruning is named once, where it starts."""
    found = list(_compare(Known(old, ({"type": "object"},)), new, ()))
    pruned = {change.path for change in found if change.kind == Kind.PRUNING_ENABLED}
    return [
        change
        for change in found
        if change.kind != Kind.PRUNING_ENABLED
        or not any(change.path[:depth] in pruned for depth in range(len(change.path)))
    ]


def _compare(old: Known, new: Schema, path: Path) -> Iterator[Change]:
    before, after = old.schema, types_of(new.raw)
    if before is ANYTHING and new is ANYTHING:
        return
    if not old.types <= after:
        # A v1beta1 schema often leaves out a type that its properties or items make plain.
        implied = "object" if before.raw.get("properties") else "array" if before.items else None
        plain, total = old.types == TYPES and after == {implied}, not old.types & after
        message = f"the type goes from {'untyped' if plain else type_of(before)} to {type_of(new)}"
        yield Change(Kind.TYPE_CHANGED, path, message, "warning" if plain else "error", total)
        if total:
            return
        old = old.given({"type": new.type, INT_OR_STRING: new.raw.get(INT_OR_STRING)})
    if before.raw.get("nullable") and not new.raw.get("nullable") and new is not ANYTHING:
        yield Change(Kind.NULLABLE_REMOVED, path, "null is no longer allowed, so it is dropped or refused")
    yield from tightenings(old, new.raw, path)
    yield from _required(old, new, path)
    for keyword in unmet(old, new.raw):
        yield Change(Kind.LOGIC_TIGHTENED, path, f"{keyword} may refuse values that were allowed")
    rules = new_rules(
        before.raw.get(CEL) or (),
        new.raw.get(CEL) or (),
        lambda name: not old.child(name) and "default" not in (new.child(name) or ANYTHING).raw,
    )
    for rule in rules:
        yield Change(Kind.CEL_TIGHTENED, path, f"the rule {show(rule, 200)} is new")
    yield from _behaviour(old, new, path)
    if "array" in old.types and (item := old.child(Every.ITEM)):
        yield from _compare(item, new.items or ANYTHING, (*path, Every.ITEM))
    if "object" in old.types:
        yield from _fields(old, new, path)


def _required(old: Known, new: Schema, path: Path) -> Iterator[Change]:
    for name in newly_required(old, new.raw):
        if "default" not in (new.child(name) or ANYTHING).raw:
            yield Change(Kind.REQUIRED_ADDED, (*path, name), "is newly required")
            continue
        message = "is newly required. The apiserver fills in its default, but clients that validate do not"
        existed = name in old.schema.properties
        yield Change(Kind.REQUIRED_ADDED, (*path, name), message, "error" if existed else "warning")
    if new.is_resource and not old.schema.is_resource:
        for name in newly_required(old, {"required": ["apiVersion", "kind"]}):
            yield Change(
                Kind.REQUIRED_ADDED, (*path, name), "is required, now that this is an embedded resource"
            )


def _merging(schema: Schema) -> str:
    keys = f" by {', '.join(sorted(map(str, schema.list_keys)))}" if schema.list_keys else ""
    return f"{schema.raw.get(LIST_TYPE) or 'atomic'}{keys}"


def _behaviour(old: Known, new: Schema, path: Path) -> Iterator[Change]:
    defaults = [each.raw.get("default") for each in (old.schema, new)]
    if not same(*(_filled(each, new) for each in defaults)):
        before, after = ("none" if each is None else show(each) for each in defaults)
        yield Change(Kind.DEFAULT_CHANGED, path, f"the default goes from {before} to {after}")
    if "array" in old.types and _merging(old.schema) != _merging(new):
        message = f"the list type goes from {_merging(old.schema)} to {_merging(new)}"
        yield Change(Kind.LIST_TYPE_CHANGED, path, f"{message}, which changes what server-side apply merges")
    before, after = (each.raw.get(MAP_TYPE) or "granular" for each in (old.schema, new))
    if "object" in old.types and before != after:
        message = f"the map type goes from {before} to {after}, which changes what server-side apply merges"
        yield Change(Kind.MAP_TYPE_CHANGED, path, message)


def _filled(default: object, schema: Schema) -> object:
    """`{}` with defaults under it, and the same written out, fill in the same."""
    value = clone(default)
    schema.apply_defaults(value)
    return value


def _fields(old: Known, new: Schema, path: Path) -> Iterator[Change]:
    before = old.schema
    if before.open and not before.values and not new.open and not new.values:
        yield Change(Kind.PRUNING_ENABLED, path, "fields that the schema does not declare are now pruned")
    for segment in {**before.children, **new.children}:
        was, now, below = old.child(segment), new.child(segment), (*path, segment)
        if segment is Every.ITEM or was is None:
            continue
        if now is None:
            yield Change(Kind.FIELD_REMOVED, below, "is no longer declared, so its values are pruned")
        elif segment == "metadata" and new.is_resource:
            yield from _names(before, new, below)
        elif was.schema is not ANYTHING or segment is Every.VALUE:
            yield from _compare(was, now, below)
        elif any(_compare(was, now, below)):
            yield Change(Kind.FIELD_DECLARED, below, "was free-form, and now has a schema to meet", "warning")


def _names(old: Schema, new: Schema, path: Path) -> Iterator[Change]:
    """All that a schema may restrict in metadata."""
    for name in ("name", "generateName"):
        before, after = (dig(each.raw, "properties", "metadata", "properties", name) for each in (old, new))
        yield from _compare(Known(Schema(before), ({"type": "string"},)), Schema(after), (*path, name))
