"""What a new schema refuses, drops or treats differently, at any depth."""

from collections.abc import Iterator

from crdbridge_converters.schema.cel_text import new_rules, rules_of
from crdbridge_converters.schema.comparison.change import Change, Kind
from crdbridge_converters.schema.comparison.constraints import Guarantees, newly_required, tightenings, unmet
from crdbridge_converters.schema.node import (
    ANYTHING,
    INT_OR_STRING,
    LIST_TYPE,
    MAP_TYPE,
    TYPES,
    Schema,
    types_of,
)
from crdbridge_converters.schema.paths import Every, Path
from crdbridge_converters.values import clone, dig, same, show


def changes(old: Schema, new: Schema) -> list[Change]:
    """Pruning is named once, where it starts."""
    found = list(_compare(Guarantees(old, ({"type": "object"},)), new, ()))
    pruned = {change.path for change in found if change.kind == Kind.PRUNING_ENABLED}
    return [
        change
        for change in found
        if change.kind != Kind.PRUNING_ENABLED
        or not any(change.path[:depth] in pruned for depth in range(len(change.path)))
    ]


def field_changes(old: Schema, new: Schema) -> list[Change]:
    """For two fields of any type. Paths start at the field, and pruning is named wherever it applies."""
    return list(_compare(Guarantees(old), new, ()))


def _compare(old: Guarantees, new: Schema, path: Path) -> Iterator[Change]:
    if old.schema is ANYTHING and new is ANYTHING:
        return
    if change := _type_change(old, new, path):
        yield change
        if change.total:
            return
        old = old.given({"type": new.type, INT_OR_STRING: new.raw.get(INT_OR_STRING)})
    if old.schema.raw.get("nullable") and not new.raw.get("nullable") and new is not ANYTHING:
        yield Change(Kind.NULLABLE_REMOVED, path, "null is no longer allowed, so it is dropped or refused")
    yield from tightenings(old, new.raw, path)
    yield from _required(old, new, path)
    for keyword in unmet(old, new.raw):
        yield Change(Kind.LOGIC_TIGHTENED, path, f"{keyword} may refuse values that were allowed")
    yield from _cel(old, new, path)
    yield from _default(old, new, path)
    yield from _merging(old, new, path)
    if "array" in old.types and (item := old.child(Every.ITEM)):
        yield from _compare(item, new.items or ANYTHING, (*path, Every.ITEM))
    if "object" in old.types:
        yield from _fields(old, new, path)


def _type_change(old: Guarantees, new: Schema, path: Path) -> Change | None:
    allowed = types_of(new.raw)
    if old.types <= allowed:
        return None
    if old.types == TYPES and allowed == {_implied_type(old.schema)}:
        return Change(Kind.TYPE_CHANGED, path, f"the type goes from untyped to {new.type_name}", "warning")
    message = f"the type goes from {old.schema.type_name} to {new.type_name}"
    return Change(Kind.TYPE_CHANGED, path, message, total=old.types.isdisjoint(allowed))


def _implied_type(schema: Schema) -> str | None:
    """A v1beta1 schema often leaves out a type that its properties or items make plain."""
    if schema.raw.get("properties"):
        return "object"
    return "array" if schema.items else None


def _cel(old: Guarantees, new: Schema, path: Path) -> Iterator[Change]:
    def is_absent(name: str) -> bool:
        return not old.child(name) and not _has_default(new, name)

    for rule in new_rules(rules_of(old.schema), rules_of(new), is_absent):
        yield Change(Kind.CEL_TIGHTENED, path, f"the rule {show(rule.text, 200)} is new")


def _has_default(parent: Schema, name: str) -> bool:
    return "default" in (parent.child(name) or ANYTHING).raw


def _required(old: Guarantees, new: Schema, path: Path) -> Iterator[Change]:
    for name in newly_required(old, new.raw):
        if not _has_default(new, name):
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


def _default(old: Guarantees, new: Schema, path: Path) -> Iterator[Change]:
    before, after = old.schema.raw.get("default"), new.raw.get("default")
    if not same(_filled(before, new), _filled(after, new)):
        message = f"the default goes from {_shown(before)} to {_shown(after)}"
        yield Change(Kind.DEFAULT_CHANGED, path, message)


def _shown(default: object) -> str:
    return "none" if default is None else show(default)


def _list_type(schema: Schema) -> str:
    keys = f" by {', '.join(sorted(map(str, schema.list_keys)))}" if schema.list_keys else ""
    return f"{schema.raw.get(LIST_TYPE) or 'atomic'}{keys}"


def _merging(old: Guarantees, new: Schema, path: Path) -> Iterator[Change]:
    if "array" in old.types and _list_type(old.schema) != _list_type(new):
        message = f"the list type goes from {_list_type(old.schema)} to {_list_type(new)}"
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


def _fields(old: Guarantees, new: Schema, path: Path) -> Iterator[Change]:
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
        yield from _compare(Guarantees(Schema(before), ({"type": "string"},)), Schema(after), (*path, name))
