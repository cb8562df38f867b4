"""Seeded histories of writes, made both to an object that is converted and to one that needs no webhook."""

import json
import random
from copy import deepcopy
from functools import partial
from itertools import count, product
from typing import NamedTuple

from crdbridge_converters.carry.entry import PREFIX
from tests.support.schemas import INTEGER, STRING, array, crd, fields, keyed, widget

TURNS = 8
OK, CONFLICT, INVALID = 200, 409, 422
CAUSES = (
    "with a patch or an update",
    "`key` rule",
    "the status subresource cannot change carried values",
    "cannot tell whether this write is an empty apply",
)
"""A refusal must name one of those that docs/carry.md lists."""
LIKE = ONE_VERSION, TWO_VERSIONS, OWNERS_VERSION = (
    "as on one version",
    "as on two versions with no webhook",
    "as on those, where an owner whose version shows no change keeps its keyless list",
)
"""What a history must equal, at every write. It moves to the next only if it must, and never back."""
DIFFERENT = "different"
EMPTIED = "as on one version, until an apply emptied an object, which only the converted one accepts"
DEFAULTED = INTEGER | {"default": 1}
RULES = [{"between": ["v1", "v2"], "rules": [{"move": {"from": "spec.cron", "to": "spec.schedule"}}]}]


def schema_of(*versions):
    """With the fields of all these versions."""

    def only(version, **own):
        return own if version in versions else {}

    spec = fields(
        size=INTEGER,
        **{"schedule" if "v2" in versions else "cron": STRING},
        **only("v1", legacy=STRING),
        **only("v2", zone=STRING, level=INTEGER),
        **only("v2", opts=fields(a=INTEGER, b=INTEGER), tags=keyed(n=INTEGER)),
        tls=fields(secret=STRING, **only("v2", floor=INTEGER)),
        probe=fields(port=INTEGER, **only("v1", delay=INTEGER), **only("v2", period=INTEGER)),
        jobs=keyed(image=INTEGER, **only("v1", old=INTEGER), **only("v2", new=INTEGER)),
        steps=array(fields(run=STRING, image=STRING, **only("v1", user=STRING), **only("v2", shell=STRING))),
        bulk=keyed(**only("v2", n=INTEGER, text=STRING)),
    )
    status = fields(phase=STRING, **only("v1", seen=INTEGER), **only("v2", approved=INTEGER))
    return fields(spec=spec, status=status)


SCHEMAS = {version: schema_of(version) for version in ("v1", "v2")}
UNION = schema_of("v1", "v2")


def definition(group, storage, union=False):
    """With `union`, both versions have every field. Each version has a default that the other lacks."""
    made = crd(storage, group, v1=None, v2=None)
    for version in made["spec"]["versions"]:
        schema = version["schema"]["openAPIV3Schema"] = deepcopy(UNION if union else SCHEMAS[version["name"]])
        spec = schema["properties"]["spec"]["properties"]
        spec["probe"]["properties"]["delay" if version["name"] == "v1" else "period"] = DEFAULTED
        if storage == "v2" and (union or version["storage"]):
            spec["level"] = DEFAULTED
        if union:
            # An apply that empties a field leaves a null. This shows what it would give, were that allowed.
            parts = schema["properties"]
            for field in (parts["spec"], parts["status"], *spec.values()):
                if field["type"] in ("object", "array"):
                    field["nullable"] = True
        version["subresources"] = {"status": {}}
    return made


def part_of(schema, value):
    """What the schema has of the value."""
    if isinstance(value, list):
        return [part_of(schema["items"], item) for item in value]
    if isinstance(value, dict):
        known = schema["properties"]
        return {name: part_of(known[name], child) for name, child in value.items() if name in known}
    return value


def renamed(spec, old, new):
    return {new if key == old else key: value for key, value in spec.items()}


def storage_of(seed):
    return "v2" if seed % 2 else "v1"


class Write(NamedTuple):
    verb: str
    """apply, force, patch, update, or overwrite: an update that also assigns the annotations."""
    version: str
    manager: str
    values: dict
    """`steps` has the fields of both versions. A client sends those that it has."""
    drop: str = ""
    """The field that a patch removes."""
    part: str = "spec"
    labels: dict | None = None

    @property
    def is_apply(self):
        return self.verb in ("apply", "force")


class Subject:
    """With `union`, an object of the CRD that has every field, and with `single` only at its one version."""

    def __init__(self, api, group, name, union=False, single=False):
        self.api, self.group, self.name = api, group, name
        self.union, self.single = union, single
        self._known = {}
        """The object by version, as far as it has been read since the last write."""

    def path(self, version):
        return f"/apis/{self.group}/{version}/namespaces/default/widgets/{self.name}"

    def get(self, version):
        version = "v2" if self.single else version
        if version not in self._known:
            self._known[version] = _succeeded(self.api.request("GET", self.path(version))).text
        return json.loads(self._known[version])

    def view(self, version):
        """With keyed lists sorted, since server-side apply owns no order."""
        obj = self.get(version)
        spec = obj.get("spec") or {}
        spec = renamed(spec, "schedule", "cron") if version == "v1" else spec
        for name in spec.keys() & {"jobs", "tags", "bulk"}:
            spec[name].sort(key=lambda item: item["name"])
        annotations = obj["metadata"].get("annotations", {})
        return part_of(SCHEMAS[version], {"spec": spec, "status": obj.get("status") or {}}) | {
            "labels": obj["metadata"].get("labels", {}),
            "annotations": {key: text for key, text in annotations.items() if not key.startswith(PREFIX)},
        }

    def views(self):
        return [self.view(version) for version in SCHEMAS]

    def write(self, write):
        """Returns the response."""
        version = "v2" if self.single else write.version
        method, content_type, body = self._request(write, version)
        response = self.api.request(
            method,
            self.path(version) + ("/status" if write.part == "status" else ""),
            content=json.dumps(body),
            headers={"Content-Type": f"application/{content_type}"},
            params={"fieldManager": write.manager} | ({"force": "true"} if write.verb == "force" else {}),
        )
        self._known = {version: response.text} if response.is_success else {}
        return response

    def delete(self):
        self.api.request("DELETE", self.path("v2"))

    def _request(self, write, version):
        part, values, drop = write.part, write.values, write.drop
        if self.union:
            values, drop = renamed(values, "cron", "schedule"), drop.replace("cron", "schedule")
        else:
            values = part_of(SCHEMAS[version]["properties"][part], values)
        if write.is_apply:
            labels = {"labels": write.labels} if write.labels else {}
            body = widget(version, None, self.group, name=self.name, **labels)
            del body["spec"]
            return "PATCH", "apply-patch+yaml", body | {part: values}
        obj = self.get(version)
        edited = obj[part] = obj.get(part) or {}
        if "jobs" in values:
            # Reorders, inserts and deletes, and keeps whatever else this version shows of an item.
            before = {job["name"]: job for job in edited.get("jobs", ())}
            values = values | {"jobs": [before.get(job["name"], {}) | job for job in values["jobs"]]}
        if write.verb == "patch":
            return "PATCH", "merge-patch+json", {part: values | {drop: None}}
        for name, value in values.items():
            edited[name] = edited.get(name, {}) | value if isinstance(value, dict) else value
        if write.verb == "overwrite":
            obj["metadata"]["annotations"] = {"team": write.manager}
        return "PUT", "json", obj


class Writes:
    """Makes up one history's writes. One in 100 has a large object, whose table has markers or checksums."""

    def __init__(self, seed):
        self._chance, self._numbers = random.Random(seed), count()
        # A default that is not stored soon parts a history from one version, with no webhook too.
        self._left_out = {"steps", "bulk"} | ({"probe"} if self._chance.random() < 0.7 else set())
        self._bulk = 0 if seed % 200 > 1 else (350, 500)[seed // 200 % 2]

    def first(self):
        return self._of_spec("force", "v2" if self._bulk else self._chance.choice(["v1", "v2"]), [])

    def next(self, steps):
        """`steps` is the keyless list as it is now."""
        chance = self._chance
        verb = chance.choice(["apply", "force", "force", "force", "patch", "update", "overwrite"])
        version = chance.choice(["v1", "v2"])
        if chance.random() < 0.8:
            return self._of_spec(verb, version, steps)
        schema = SCHEMAS[version]["properties"]["status"]
        drop = chance.choice(list(schema["properties"]))
        return Write(verb, version, chance.choice("abc"), self._value(schema), drop, "status")

    def _of_spec(self, verb, version, steps):
        chance, known = self._chance, SCHEMAS[version]["properties"]["spec"]["properties"]
        values = self._value(fields(**{k: v for k, v in known.items() if k not in self._left_out}))
        if chance.random() < 0.6:
            values["steps"] = self._edited(steps, version)
        if self._bulk and version == "v2" and verb in ("apply", "force"):
            length = chance.choice([self._bulk, self._bulk, self._bulk - 2, 3]) if steps else self._bulk
            values["bulk"] = [{"name": f"item-{n}", "n": n, "text": f"{n:480}"} for n in range(length)]
        labels = {"app": chance.choice("xy")} if chance.random() < 0.2 else None
        return Write(verb, version, chance.choice("abc"), values, chance.choice(list(known)), "spec", labels)

    def _value(self, schema):
        chance = self._chance
        if schema["type"] == "object":
            children = schema["properties"].items()
            return {k: self._value(child) for k, child in children if k != "name" and chance.random() < 0.55}
        if schema["type"] == "array":
            names = chance.sample("abc", chance.randint(1, 3))
            return [{"name": name, **self._value(schema["items"])} for name in names]
        return chance.randint(0, 2) if schema["type"] == "integer" else chance.choice("xyz")

    def _edited(self, steps, version):
        """One edit or none. Only this version shows an edit of its `own` field."""
        chance, steps = self._chance, [dict(step) for step in steps]
        if not steps:
            return [self._step(version) for _ in range(chance.randint(1, 4))]
        at = chance.randrange(len(steps))
        of_several = ["remove", "shuffle"] if len(steps) > 1 else []
        edit = chance.choice(["run", "image", "own", "insert", "none", *of_several])
        if edit == "insert":
            steps.insert(chance.randint(0, len(steps)), self._step(version))
        elif edit == "remove":
            del steps[at]
        elif edit == "shuffle":
            chance.shuffle(steps)
        elif edit == "own":
            steps[at].pop("user" if version == "v1" else "shell", None)
            steps[at] = self._step(version) | steps[at]
        elif edit != "none":
            other = self._step(version)
            hidden = other.keys() - {"run", "image"}
            steps[at] |= {name: other[name] for name in hidden} | {edit: f"{edit}{next(self._numbers)}"}
        return steps

    def _step(self, version):
        chance = self._chance
        own = {"user" if version == "v1" else "shell": chance.choice("xyz")} if chance.random() < 0.7 else {}
        return {"run": f"run{next(self._numbers)}", "image": chance.choice(["go", "py", "js"]), **own}


class Reference(Subject):
    """An object that needs no webhook. `like` is one of LIKE."""

    def __init__(self, api, group, name, storage, like):
        super().__init__(api, group, name, union=True, single=like == ONE_VERSION)
        self.like, self._storage, self._exists = like, storage, False

    def steps(self):
        return (self.get("v2").get("spec") or {}).get("steps", [])

    def write(self, write):
        spares_owners = self.like == OWNERS_VERSION and self._exists and self._hides_its_edit(write)
        self._exists = True
        if spares_owners:
            # Under another name, the list is out of the write's reach for the owners that see no change.
            self._rename_owned(write, "f:steps", "f:spared")
        response = super().write(write)
        if spares_owners:
            self._rename_owned(write, "f:spared", "f:steps")
        for path in _nulls(response.json()) if response.is_success else ():
            part, _, name = path.partition(".")
            self._patch({part: {name: None} if name else None}, "/status" if part == "status" else "")
        return response

    def _hides_its_edit(self, write):
        """From the other version."""
        if "steps" not in write.values or (write.verb, write.drop) == ("patch", "steps"):
            return False
        shown = SCHEMAS["v1" if write.version == "v2" else "v2"]["properties"]["spec"]["properties"]["steps"]
        return part_of(shown, write.values["steps"]) == part_of(shown, self.steps())

    def _rename_owned(self, write, old, new):
        entries = self.get(self._storage)["metadata"].get("managedFields", [])
        for entry in entries:
            is_replaced = write.is_apply and (entry["manager"], entry["operation"]) == (
                write.manager,
                "Apply",
            )
            owned = entry["fieldsV1"].get("f:spec", {})
            if old in owned and not is_replaced and not entry["apiVersion"].endswith(write.version):
                owned[new] = owned.pop(old)
        self._patch({"metadata": {"managedFields": entries}})

    def _patch(self, patch, subresource=""):
        """At the storage version, whose defaults the object has already."""
        path, headers = (
            self.path(self._storage) + subresource,
            {"Content-Type": "application/merge-patch+json"},
        )
        _succeeded(self.api.request("PATCH", path, content=json.dumps(patch), headers=headers))
        self._known = {}


class Ending(NamedTuple):
    kind: str
    story: str = ""
    """The writes and the difference, if there is one."""


class History:
    """The same writes to a converted object and to one with no webhook, compared after each."""

    def __init__(self, api, groups, seed):
        self._seed, storage = seed, storage_of(seed)
        self._subject = Subject(api, groups[storage], f"h{seed}")
        self._new_reference = partial(Reference, api, groups[f"union-{storage}"], f"h{seed}", storage)
        self._reference = self._new_reference(ONE_VERSION)
        self._made, self._refusals, self._emptied = [], [], set()

    def run(self):
        writes = Writes(self._seed)
        try:
            self._make(writes.first())
            for _ in range(TURNS - 1):
                if self._make(writes.next(self._reference.steps())) == EMPTIED:
                    return Ending(EMPTIED)
        except AssertionError as error:
            return Ending(DIFFERENT, f"seed {self._seed}\n{error}")
        finally:
            self._subject.delete()
            self._reference.delete()
        return Ending(f"refused: {self._refusals[0]}" if self._refusals else self._reference.like)

    def _make(self, write):
        """Gives EMPTIED if the two objects have parted ways, since only one took the write."""
        response = self._subject.write(write)
        if response.is_error and (cause := next((each for each in CAUSES if each in response.text), None)):
            self._refusals.append(cause)
            assert self._subject.views() == self._reference.views(), self._told(response)
            return None
        self._made.append(write)
        expected = self._reference.write(write)
        for like in LIKE[LIKE.index(self._reference.like) + 1 :]:
            if not self._agrees(response, expected):
                expected = self._replay(like)
        if not self._agrees(response, expected) and (
            self._differs_only_in_nulls(response, expected) or _fields_refused(response) <= self._emptied
        ):
            return EMPTIED
        if response.is_success and expected.is_success:
            self._emptied.update(_nulls(expected.json()))
        assert self._agrees(response, expected), self._told(response, expected)
        if response.is_error and expected.is_success:
            self._made.pop()
            self._replay(self._reference.like)
            assert self._subject.views() == self._reference.views(), self._told(response)
        return None

    def _agrees(self, response, expected):
        if response.status_code in (INVALID, CONFLICT) and expected.is_success:
            # The apiserver refuses a null of its own making, unless the field is nullable.
            return _fields_refused(response) <= set(_nulls(expected.json()))
        is_same_answer = _code(response) == _code(expected) in (OK, CONFLICT)
        return is_same_answer and self._subject.views() == self._reference.views()

    def _differs_only_in_nulls(self, response, expected):
        """With a field that is not nullable, the reference would have refused this write."""
        nulls = list(_nulls(expected.json())) if response.is_success and expected.is_success else []
        views = [self._subject.views(), self._reference.views()]
        for view, path in product(views[0] + views[1], nulls):
            part, _, name = path.partition(".")
            view[part] = {key: value for key, value in view[part].items() if name and key != name}
        return bool(nulls) and views[0] == views[1]

    def _replay(self, like):
        """Starts the reference anew. Returns its response to the last write."""
        self._reference.delete()
        self._reference = self._new_reference(like)
        return [self._reference.write(write) for write in self._made][-1]

    def _told(self, *responses):
        writes = [str(write)[:700] for write in self._made]
        errors = [
            response.json()["message"][:700] if response.is_error else "accepted" for response in responses
        ]
        views = zip(SCHEMAS, self._subject.views(), self._reference.views(), strict=True)
        differences = [
            f"{at}: {got!s:.900}\nnot {wanted!s:.900}" for at, got, wanted in views if got != wanted
        ]
        return "\n".join([*writes, *errors, *differences])


def _succeeded(response):
    assert response.is_success, response.text[:1000]
    return response


def _fields_refused(response):
    """`{""}` if it names none."""
    causes = response.json().get("details", {}).get("causes", [{}])
    return {cause.get("field", "").lstrip(".") for cause in causes}


def _code(response):
    return OK if response.is_success else response.status_code


def _nulls(obj):
    """Their paths. Only a part, or one of its fields, can be null here."""
    for part in ("spec", "status"):
        if obj.get(part, {}) is None:
            yield part
        yield from (f"{part}.{name}" for name, value in (obj.get(part) or {}).items() if value is None)
