"""Seeded structural schemas, and values that lie near what they allow."""

from crdbridge_converters.schema.node import EMBEDDED, INT_OR_STRING, LIST_KEYS, LIST_TYPE, PRESERVE
from tests.support.schemas import array, fields, mapping

NAMES = ["a", "b", "7", "kind", "metadata"]
LIMITS = [0, 1, -1, 3, 10, 0.5, 2.5, -1.5, 2**53 + 1, 2**63 - 1, -(2**63), 1e19]
FACTORS = [1, 2, 3, 0.5, 0.1, 2.5, 1e19]
INTEGERS = [0, 1, -1, 2, 3, 4, 5, 10, -2, 97, 2**53, 2**53 + 1, 2**63 - 1, -(2**63)]
FRACTIONS = [0.5, 1.5, -1.5, 2.5, 0.3, 0.7, -0.3, 7.5, 1e19, 2**63, 1e-7]
TEXTS = ["", "a", "ab", "abc", "é世", "a\n", "1", "7d", "2024-02-29", "YQ=="]
SCALARS = {"integer": INTEGERS, "number": INTEGERS + FRACTIONS, "string": TEXTS, "boolean": [True, False]}
# No whole numbers under `number`: the apiserver finds 1.5 in the enum [1], and we do not.
ENUMS = SCALARS | {"number": FRACTIONS[:8]}
OWNER = {"apiVersion": "v1", "kind": "A", "name": "a", "uid": "1"}
TIMES = ["2024-02-29T12:00:00Z", "2023-02-29T12:00:00Z", "0001-01-01T00:00:00Z", "soon"]
METADATA = {
    "name": ["a", "A b", "a/b", "..", "", 1],
    "generateName": ["a-", ".", "%"],
    "namespace": ["a", "a.b", ""],
    "uid": ["1", "", []],
    "generation": [1, 0, -1, "1", 1.5],
    "deletionGracePeriodSeconds": [0, -1, None],
    "creationTimestamp": [*TIMES, None],
    "deletionTimestamp": [TIMES[0], None],
    "labels": [
        {"a": "b"},
        {"a": ""},
        {"7": "b"},
        {},
        {"a": "b c"},
        {"a b": "c"},
        {"7": 1, "b": "c"},
        {"a": 0},
        [],
    ],
    "annotations": [{"A.io/b": "c d"}, {"a/b/c": ""}, None, "a"],
    "finalizers": [["a.io/b"], [], ["a b"], ["orphan", "foregroundDeletion"], [1]],
    "ownerReferences": [
        *([OWNER | more] for more in ({}, {"team": 1}, {"uid": ""}, {"kind": "Event"}, {"apiVersion": "a/"})),
        [OWNER | {"controller": False}],
        [OWNER | {"controller": True}] * 2,
        [{"name": "a"}],
    ],
    "managedFields": [[{"operation": "Apply", "fieldsV1": {"f:a": {}}}], [{"manager": "a"}]],
    "team": ["x", {}],
}


def some(random, chance, **choices):
    return {key: random.choice(values) for key, values in choices.items() if random.random() < chance}


def keywords(random, type):
    """Those that only validate, and so may also stand in allOf, anyOf, oneOf and not."""
    sizes = [0, 1, 2]
    if type in ("integer", "number"):
        found = some(random, 0.3, minimum=LIMITS, maximum=LIMITS, multipleOf=FACTORS)
        return found | some(random, 0.15, exclusiveMinimum=[True], exclusiveMaximum=[True])
    if type == "string":
        formats = ["date", "duration", "byte", "password", "unknown"]
        return some(
            random, 0.2, minLength=sizes, maxLength=sizes, pattern=["^a", "a$", r"^\w*$"], format=formats
        )
    if type == "array":
        return some(random, 0.2, minItems=sizes, maxItems=sizes)
    if type == "object":
        return some(random, 0.12, minProperties=sizes, maxProperties=sizes, required=[["a"], ["b"]])
    return {}


def schema_from(random, depth=2):
    shapes = [
        *SCALARS,
        "either",
        "any",
        *(["array", "map", "object", "object", "resource"] * 2 if depth else []),
    ]
    shape = random.choice(shapes)
    if shape in SCALARS:
        raw = {"type": shape} | some(random, 0.15, enum=[random.sample([*ENUMS[shape], None], 2)])
    elif shape == "either":
        raw = {INT_OR_STRING: True} | keywords(random, "integer") | keywords(random, "string")
    elif shape == "any":
        raw = {PRESERVE: True} | keywords(random, random.choice(["number", "string", "array"]))
    elif shape == "array":
        raw = list_from(random, depth)
    elif shape == "map":
        raw = mapping(True if random.random() < 0.15 else schema_from(random, depth - 1))
    else:
        names = random.sample(NAMES[:3] if shape == "resource" else NAMES, 2)
        raw = fields(**{name: schema_from(random, depth - 1) for name in names})
        raw |= some(random, 0.3, **{PRESERVE: [True]})
    if shape == "resource":
        raw[EMBEDDED] = True
        metadata = fields(name={"type": "string", "maxLength": 1}, uid={"type": "string", "default": "2"})
        raw["properties"] |= some(
            random, 0.25, kind=[{"type": "string", "default": "B"}], metadata=[metadata]
        )
    type = raw.get("type")
    raw |= keywords(random, type) | some(random, 0.2, nullable=[True])
    if type and random.random() < 0.25:
        branches = [keywords(random, type), keywords(random, type)]
        if type in SCALARS:
            branches[0] |= some(random, 0.3, enum=[ENUMS[type][:2]])
        logic = random.choice(["allOf", "anyOf", "oneOf", "not"])
        raw[logic] = branches[0] if logic == "not" else branches
    return with_default(random, raw)


def list_from(random, depth):
    kind = random.choice([None, None, "set", "map"])
    if kind == "set":
        return array({"type": random.choice(list(SCALARS))}) | {LIST_TYPE: "set"}
    if kind == "map":
        items = fields(a={"type": "boolean", "default": True}, b=schema_from(random, depth - 1))
        return array(items) | {LIST_TYPE: "map", LIST_KEYS: ["a"]}
    return array(schema_from(random, depth - 1)) | some(random, 0.2, **{PRESERVE: [True]})


def with_default(random, raw):
    """Only where nothing could refuse it, since the apiserver would then refuse the CRD."""
    plain = {"type", "nullable", "properties", "items", "additionalProperties", PRESERVE}
    defaults = {"object": {}, "array": [], "string": "d", "integer": 0, "number": 1.5, "boolean": False}
    if raw.keys() <= plain and "type" in raw and random.random() < 0.5:
        return raw | {"default": defaults[raw["type"]]}
    return raw


def value_from(random, raw):
    if random.random() < 0.08:
        return None
    type = raw.get("type") if isinstance(raw, dict) and random.random() < 0.95 else None
    if type is None:
        others = [*random.choice(list(SCALARS.values())), {"a": None, "b": {"c": 1}}]
        # The apiserver takes a list for a string that has a format, and we do not.
        is_formatted = isinstance(raw, dict) and "format" in raw and PRESERVE not in raw
        return random.choice(others if is_formatted else [*others, [[{"a": 1}], {"a": 1}], []])
    if type in SCALARS:
        return random.choice(raw.get("enum", []) * 4 + SCALARS[type])
    if type == "array":
        return [value_from(random, raw["items"]) for _ in range(random.randrange(3))]
    children = {random.choice(NAMES): raw.get("additionalProperties")} | raw.get("properties", {})
    value = {name: value_from(random, child) for name, child in children.items() if random.random() < 0.7}
    if raw.get(EMBEDDED):
        value |= some(random, 0.95, apiVersion=["v1"] * 20 + ["a/b", "a/b/c", "", "/", 1])
        value |= some(random, 0.95, kind=["A"] * 20 + ["a-b", "1a", "", 0])
        value |= some(random, 0.9, metadata=[some(random, 0.12, **METADATA)] * 20 + [None, "a", ""])
    return value
