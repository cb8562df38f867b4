"""Seeded histories of writes, made both to an object that is converted and to one that needs no webhook."""

import json
import random
from copy import deepcopy
from itertools import count
from typing import NamedTuple

from crdbridge_converters.carry.entry import PREFIX
from tests.support.schemas import INTEGER, STRING, array, crd, fields, keyed, widget

TURNS = 8
OK, CONFLICT, INVALID = 200, 409, 422
CAUSES = ("with a patch or an update", "`key` rule", "must be of type object")
"""A refusal must name one of those that docs/carry.md lists."""
DIFFERENT = "different"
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
        jobs=keyed(image=INTEGER, **only("v1", old=INTEGER), **only("v2", new=INTEGER)),
        steps=array(fields(run=STRING, image=STRING, **only("v1", user=STRING), **only("v2", shell=STRING))),
        bulk=keyed(**only("v2", n=INTEGER, text=STRING)),
    )
    status = fields(phase=STRING, **only("v1", seen=INTEGER), **only("v2", approved=INTEGER))
    return fields(spec=spec, status=status)


SCHEMAS = {version: schema_of(version) for version in ("v1", "v2")}
UNION = schema_of("v1", "v2")


def definition(group, storage, union=False):
    """With `union`, both versions have every field. A read gives only the storage version's defaults."""
    made = crd(storage, group, v1=None, v2=None)
    for version in made["spec"]["versions"]:
        schema = version["schema"]["openAPIV3Schema"] = deepcopy(UNION if union else SCHEMAS[version["name"]])
        if storage == "v2" and (union or version["storage"]):
            schema["properties"]["spec"]["properties"]["level"] = INTEGER | {"default": 1}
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
            self._known[version] = self.api.get(self.path(version)).raise_for_status().text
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
        self.api.delete(self.path("v2"))

    def _request(self, write, version):
        part, values, drop = write.part, write.values, write.drop
        if self.union:
            values, drop = renamed(values, "cron", "schedule"), drop.replace("cron", "schedule")
        else:
            values = part_of(SCHEMAS[version]["properties"][part], values)
        if write.verb in ("apply", "force"):
            labels = {"labels": write.labels} if write.labels else {}
            body = widget(version, None, self.group, name=self.name, **labels)
            del body["spec"]
            return "PATCH", "apply-patch+yaml", body | {part: values}
        values = {name: value for name, value in values.items() if name != "tags"}
        jobs = values.pop("jobs", None)
        if write.verb == "patch":
            return "PATCH", "merge-patch+json", {part: values | {drop: None}}
        obj = self.get(version)
        edited = obj[part] = obj.get(part) or {}
        for name, value in values.items():
            edited[name] = edited.get(name, {}) | value if isinstance(value, dict) else value
        if jobs:
            # Reorders, inserts and deletes, and keeps whatever else this version shows of an item.
            before = {job["name"]: job for job in edited.get("jobs", ())}
            edited["jobs"] = [before.get(job["name"], {}) | job for job in jobs]
        if write.verb == "overwrite":
            obj["metadata"]["annotations"] = {"team": write.manager}
        return "PUT", "json", obj


class Writes:
    """Makes up one history's writes. One in 100 has a large object, whose table has markers or checksums."""

    def __init__(self, seed):
        self._chance, self._numbers = random.Random(seed), count()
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
        # docs/carry.md has a limit of /status, so no manager there changes its version.
        manager = f"{chance.choice('abc')}-{version}"
        return Write(verb, version, manager, self._value(schema), drop, "status")

    def _of_spec(self, verb, version, steps):
        chance, known = self._chance, SCHEMAS[version]["properties"]["spec"]["properties"]
        values = self._value(fields(**{k: v for k, v in known.items() if k not in ("steps", "bulk")}))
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
        """One edit, that both versions show: the list is owned whole, by a manager that may be at either."""
        chance, steps = self._chance, [dict(step) for step in steps]
        if not steps:
            return [self._step(version) for _ in range(chance.randint(1, 4))]
        at = chance.randrange(len(steps))
        edit = chance.choice(["run", "image", "insert", *(["remove", "shuffle"] if len(steps) > 1 else [])])
        if edit == "insert":
            steps.insert(chance.randint(0, len(steps)), self._step(version))
        elif edit == "remove":
            del steps[at]
        elif edit == "shuffle":
            chance.shuffle(steps)
        else:
            other = self._step(version)
            hidden = other.keys() - {"run", "image"}
            steps[at] |= {name: other[name] for name in hidden} | {edit: f"{edit}{next(self._numbers)}"}
        return steps

    def _step(self, version):
        chance = self._chance
        own = {"user" if version == "v1" else "shell": chance.choice("xyz")} if chance.random() < 0.7 else {}
        return {"run": f"run{next(self._numbers)}", "image": chance.choice(["go", "py", "js"]), **own}


class Ending(NamedTuple):
    kind: str
    story: str = ""
    """The writes and the difference, if there is one."""


class History:
    """The same writes to a converted object and to one with no webhook, compared after each."""

    def __init__(self, api, groups, seed):
        storage = storage_of(seed)
        self._api, self._union, self._seed = api, groups[f"union-{storage}"], seed
        self._subject = Subject(api, groups[storage], f"h{seed}")
        self._reference = Subject(api, self._union, f"h{seed}-{storage}", union=True, single=True)
        self._made = []
        self._refusals = []

    def run(self):
        writes = Writes(self._seed)
        try:
            self._make(writes.first())
            for _ in range(TURNS - 1):
                self._make(writes.next((self._reference.get("v2").get("spec") or {}).get("steps", [])))
        except AssertionError as error:
            return Ending(DIFFERENT, str(error))
        finally:
            self._subject.delete()
            self._reference.delete()
        if self._refusals:
            return Ending(f"refused: {self._refusals[0]}")
        return Ending("as on one version" if self._reference.single else "as on two versions with no webhook")

    def _make(self, write):
        expected = self._reference.write(write)
        if expected.status_code == INVALID and '\\"null\\"' in expected.text:
            return  # The apiserver makes a null and refuses it, with one version too. No result is right.
        assert expected.is_success or expected.status_code == CONFLICT, expected.text[:1000]
        response = self._subject.write(write)
        if response.is_error and (cause := next((each for each in CAUSES if each in response.text), None)):
            self._refusals.append(cause)
            self._replay(self._reference.single)
            assert self._subject.views() == self._reference.views(), self._told()
            return
        self._made.append(write)
        got = _code(response), self._subject.views()
        if self._reference.single and got != (_code(expected), self._reference.views()):
            # The apiserver prunes differently across versions, even equal ones. Expect just that.
            expected = self._replay(single=False)
        assert got == (_code(expected), self._reference.views()), self._told(response, expected)

    def _replay(self, single):
        """Starts the reference anew. Returns its response to the last write."""
        self._reference.delete()
        self._reference = Subject(self._api, self._union, self._reference.name, union=True, single=single)
        return [self._reference.write(write) for write in self._made][-1]

    def _told(self, *responses):
        writes = [str(write)[:700] for write in self._made]
        errors = [response.text[:700] for response in responses if response.is_error]
        views = zip(SCHEMAS, self._subject.views(), self._reference.views(), strict=True)
        differences = [
            f"{at}: {got!s:.900}\nnot {wanted!s:.900}" for at, got, wanted in views if got != wanted
        ]
        return "\n".join([f"seed {self._seed}", *writes, *errors, *differences])


def _code(response):
    return OK if response.is_success else response.status_code
