"""Releases of one CRD that differ in one thing, and seeded histories of an object that lives through them."""

import random
from itertools import count

from tests.support.schemas import STRING, array, crd, fields, widget

VERSIONS = ("v1", "v2", "v3")
TIERS = ("gold", "silver", "bronze")
HARMLESS = ("default", "fill", "direct step")
SEQUENCES = {change: ("first", change, change) for change in HARMLESS} | {
    "narrowed": ("first", "narrowed", "first")
}
"""The releases that a history goes through, in turn."""


def definition(release, group="test.io"):
    """v1 is stored. It lacks `tier` and each hook's `shell`, and `hooks` has no key."""
    added = {"default": {"mode": STRING | {"default": "fast"}}, "fill": {"mode": STRING}}.get(release, {})
    tier = STRING | {"enum": ["gold"]} if release == "narrowed" else STRING
    poor = fields(hooks=array(fields(run=STRING, **added)))
    rich = fields(hooks=array(fields(run=STRING, shell=STRING, **added)), tier=tier)
    return crd("v1", group, v1=poor, v2=rich, v3=rich)


def steps(release):
    """As in a rules file."""
    fill = {"fill": {"path": "spec.hooks[].mode", "in": "v2", "value": "fast"}}
    chain = [
        {"between": ["v1", "v2"], "rules": [fill] if release == "fill" else []},
        {"between": ["v2", "v3"]},
    ]
    return [*chain, {"between": ["v1", "v3"]}] if release == "direct step" else chain


class History:
    """Makes each edit to an object and to a plain model of it, and requires that they agree.

    `store` has `create(obj)`, `read(name, version)` and `replace(obj)`.
    """

    def __init__(self, store, seed, hooks, group="test.io"):
        self._store, self._chance, self._name = store, random.Random(seed), f"h{seed}"
        self._numbers, self._log = count(), []
        self._tier = self._chance.choice(TIERS)
        self._hooks = [self._new_hook("v3") for _ in range(hooks)]
        version = self._chance.choice(["v2", "v3"])
        store.create(widget(version, self._expected("first", version), group, name=self._name))

    def live_through(self, release, writes):
        for _ in range(writes):
            version = self._chance.choice(VERSIONS)
            obj = self._store.read(self._name, version)
            edits = [self._insert, self._delete, self._shuffle, self._edit_run]
            if version != "v1":
                edits += [self._edit_shell, self._edit_tier]
            edit = self._chance.choice(edits)
            self._log.append((release, version, edit.__name__))
            edit(obj["spec"], release, version)
            self._store.replace(obj)
            self.check(release)

    def check(self, release):
        for version in VERSIONS:
            spec = self._store.read(self._name, version)["spec"]
            hooks = [{key: value for key, value in hook.items() if key != "mode"} for hook in spec["hooks"]]
            assert spec | {"hooks": hooks} == self._expected(release, version), (
                self._name,
                version,
                self._log,
            )

    def _expected(self, release, version):
        if version == "v1":
            return {"hooks": [{"run": hook["run"]} for hook in self._hooks]}
        tier = {"tier": self._tier} if self._tier in _tiers_of(release) else {}
        return {"hooks": [dict(hook) for hook in self._hooks]} | tier

    def _new_hook(self, version):
        hook = {"run": f"job{next(self._numbers)}"}
        if version != "v1" and self._chance.random() < 0.8:
            hook["shell"] = self._chance.choice(["sh", "bash"])
        return hook

    def _some_positions(self):
        """Last first. At least one, and up to half."""
        positions = range(len(self._hooks))
        return sorted(self._chance.sample(positions, self._chance.randint(1, len(positions) // 2 or 1)))[::-1]

    def _insert(self, spec, release, version):
        for at in self._some_positions():
            hook = self._new_hook(version)
            for hooks in (spec["hooks"], self._hooks):
                hooks.insert(at, dict(hook))

    def _delete(self, spec, release, version):
        if len(self._hooks) > 1:
            for at in self._some_positions():
                del spec["hooks"][at], self._hooks[at]

    def _shuffle(self, spec, release, version):
        order = self._chance.sample(range(len(self._hooks)), len(self._hooks))
        for hooks in (spec["hooks"], self._hooks):
            hooks[:] = [hooks[at] for at in order]

    def _edit_run(self, spec, release, version):
        for at in self._some_positions():
            spec["hooks"][at]["run"] = self._hooks[at]["run"] = f"job{next(self._numbers)}"
            if version == "v1":
                self._hooks[at].pop("shell", None)  # With no key, an edited item is a new one.

    def _edit_shell(self, spec, release, version):
        for at in self._some_positions():
            shell = self._chance.choice(["zsh", "fish", None])
            for hook in (spec["hooks"][at], self._hooks[at]):
                hook.pop("shell", None)
                if shell:
                    hook["shell"] = shell

    def _edit_tier(self, spec, release, version):
        if "tier" in spec and self._chance.random() < 0.5:
            del spec["tier"]
            self._tier = None
        else:
            spec["tier"] = self._tier = self._chance.choice(_tiers_of(release))


def _tiers_of(release):
    return ("gold",) if release == "narrowed" else TIERS
