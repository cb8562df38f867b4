"""A release with three versions, and changes to it at random. Some of them change values, and some do not."""

from copy import deepcopy
from dataclasses import dataclass, field
from random import Random

from crdbridge import Resource
from crdbridge.rules import duration, move, only
from tests.support.schemas import BOOLEAN, INTEGER, STRING, crd, fields, keyed, widget

TIERS = ["gold", "silver", "bronze"]


def _schemas():
    shared = {"note": STRING, "mode": STRING | {"default": "safe"}}
    newer = {"schedule": STRING, "seconds": INTEGER, "tier": STRING | {"enum": TIERS}, **shared}
    ports = keyed(port=INTEGER, protocol=STRING)
    versions = {
        "v1": {"cron": STRING, "timeout": STRING, "legacy": STRING, "ports": keyed(port=INTEGER), **shared},
        "v2": newer | {"minutes": INTEGER, "ports": ports, "retries": INTEGER | {"default": 3}},
        "v3": newer | {"delay": INTEGER, "ports": ports, "paused": BOOLEAN},
    }
    return {name: {key: deepcopy(node) for key, node in each.items()} for name, each in versions.items()}


@dataclass
class Release:
    storage: str
    carry: bool
    group: str = "test.io"
    schemas: dict = field(default_factory=_schemas)
    """By version, the fields of `spec`."""
    moved_to: str | None = "spec.schedule"
    unit: str = "s"
    uncarried: tuple = ()
    up: object = lambda minutes: minutes * 60
    down: object = lambda delay: delay // 60
    adds_note: bool = False
    has_shortcut: bool = False

    def definition(self):
        specs = {name: fields(**each) for name, each in self.schemas.items()}
        return crd(self.storage, self.group, **deepcopy(specs))

    def resource(self):
        resource = Resource.from_crd(self.definition(), carry=self.carry)
        rules = [duration("spec.timeout", "spec.seconds", self.unit)]
        if self.moved_to:
            rules.append(move("spec.cron", self.moved_to))
        uncarried = [only(path, version, carry=False) for path, version in self.uncarried]
        resource.between("v1", "v2", *rules, *uncarried)
        if self.has_shortcut:
            resource.between(
                "v1", "v3", duration("spec.timeout", "spec.seconds"), move("spec.cron", "spec.schedule")
            )

        @resource.converter("v2", "v3")
        def up(obj):
            if "minutes" in obj["spec"]:
                obj["spec"]["delay"] = self.up(obj["spec"].pop("minutes"))

        @resource.converter("v3", "v2")
        def down(obj):
            if "delay" in obj["spec"]:
                obj["spec"]["minutes"] = self.down(obj["spec"].pop("delay"))
            if self.adds_note:
                obj["spec"].setdefault("note", "converted")

        return resource


_VALUES = {
    "cron": ["@daily"],
    "schedule": ["@hourly"],
    "timeout": ["90s", "2m0s"],
    "seconds": [0, 90],
    "legacy": ["kept"],
    "note": ["", "hello"],
    "mode": ["safe", "fast"],
    "tier": TIERS,
    "minutes": [0, 2, 7],
    "delay": [0, 120, 421],
    "retries": [3, 5],
    "paused": [True, False],
}


def random_object(random, release, name):
    version = random.choice(list(release.schemas))
    declared = release.schemas[version]
    spec = {key: random.choice(_VALUES[key]) for key in declared if key in _VALUES and random.random() < 0.4}
    if random.random() < 0.4:
        spec["ports"] = [{"name": "a", "port": 80}, {"name": "b", "port": 80}]
        if version != "v1":
            spec["ports"][1]["protocol"] = "UDP"
    return widget(version, spec, release.group, name=name, namespace="default")


def _any_field(random, release, *names):
    """The fields of one version, and one of these names among them."""
    choices = [(each, name) for each in release.schemas.values() for name in names if name in each]
    return random.choice(choices)


def remove_field(random, release):
    holder, name = _any_field(random, release, "note", "mode", "retries", "paused", "ports")
    del holder[name]


def add_field(random, release):
    name, node = random.choice([("extra", STRING), ("tier", STRING), ("legacy", STRING), ("paused", BOOLEAN)])
    random.choice(list(release.schemas.values())).setdefault(name, dict(node))


def change_type(random, release):
    holder, name = _any_field(random, release, "retries", "paused")
    holder[name] = dict(STRING)


def add_bound(random, release):
    holder, name = _any_field(random, release, "legacy", "tier")
    holder[name]["maxLength"] = random.choice([3, 4, 20])


def change_enum(random, release):
    holder, name = _any_field(random, release, "tier")
    holder[name]["enum"] = random.choice([["gold"], TIERS[::-1], [*TIERS, "iron"]])


def change_default(random, release):
    holder, name = _any_field(random, release, "mode", "retries", "note", "tier", "seconds")
    if holder[name].pop("default", None) is None or random.random() < 0.6:
        holder[name]["default"] = "gold" if holder[name]["type"] == "string" else 5


def change_list_key(random, release):
    holder, name = _any_field(random, release, "ports")
    holder[name].pop("x-kubernetes-list-map-keys", None)
    holder[name]["x-kubernetes-list-type"] = "atomic"


def add_step(random, release):
    release.has_shortcut = True


def change_rule(random, release):
    name, value = random.choice(
        [
            ("moved_to", None),
            ("unit", "ms"),
            ("uncarried", (("spec.legacy", "v1"),)),
            ("uncarried", (("spec.tier", "v2"),)),
        ]
    )
    setattr(release, name, value)


def change_function(random, release):
    name, value = random.choice(
        [
            ("up", lambda minutes: minutes * 6),
            ("up", lambda minutes: minutes * 6 * 10),
            ("up", lambda minutes: minutes * minutes * 60 // minutes),
            ("down", lambda delay: delay // 6),
            ("down", lambda delay: -(-delay // 60)),
            ("down", lambda delay: delay * delay // delay // 60),
            ("adds_note", True),
        ]
    )
    setattr(release, name, value)


def move_storage(random, release):
    release.storage = random.choice([name for name in release.schemas if name != release.storage])


def switch_carry(random, release):
    release.carry = not release.carry


MUTATIONS = [
    remove_field,
    add_field,
    change_type,
    add_bound,
    change_enum,
    change_default,
    change_list_key,
    add_step,
    change_rule,
    change_function,
    move_storage,
    switch_carry,
]


def random_case(seed, group="test.io", objects=12):
    """A release, objects to write through it, its mutant, and the names of the mutations."""
    random = Random(seed)
    old = Release(random.choice(["v1", "v2", "v3"]), random.random() < 0.8, group)
    new = deepcopy(old)
    mutations = random.sample(MUTATIONS, random.choice([1, 1, 2]))
    for mutation in mutations:
        mutation(random, new)
    written = [random_object(random, old, f"w{number}") for number in range(objects)]
    return old, written, new, [mutation.__name__ for mutation in mutations]
