"""The way out when versions are in the way. Holds, `check`, `detach` and `doctor` all print these."""

import shlex
from collections.abc import Collection
from typing import NamedTuple

from crdbridge.state import records, versions
from crdbridge_converters.crd import Crd, in_version_order

Command = tuple[str, ...]


def command(name: str, crd: Crd, *arguments: str) -> Command:
    return ("crdbridge", name, crd.name, *arguments)


def as_shell(*commands: Command) -> str:
    return " && ".join(map(shlex.join, commands))


class WayOut(NamedTuple):
    advice: str
    commands: tuple[Command, ...] = ()
    """Empty where it takes another release, and no command will do."""

    def __str__(self) -> str:
        return f"{self.advice}: {as_shell(*self.commands)}" if self.commands else self.advice

    def as_fix(self) -> str:
        return as_shell(*self.commands) or self.advice


def without(live: Crd, going: Collection[str], keeping: Collection[str]) -> WayOut:
    """How to get to a CRD that has the versions in `keeping`, and none of `going`, with every object."""
    shared = in_version_order(name for name in live.versions if name in keeping and name not in going)
    if not shared:
        return WayOut(release_with_both(going, keeping))
    storage = ("--storage", shared[-1]) if live.storage in going else ()
    commands = tuple(command("retire", live, name, *storage) for name in going)
    return WayOut("While a release that converts it is running", commands)


def out_of_use(live: Crd, going: Collection[str]) -> WayOut:
    """How to get to where versions can stay in the CRD with no step."""
    if not set(going) <= set(versions.idle(live)):
        return WayOut("First roll out a release that converts it and has it with served: false")
    advice = "While a release that converts it is running, rewrite the objects that name it"
    return WayOut(advice, (command("migrate", live),))


def release_with_both(old: Collection[str], new: Collection[str]) -> str:
    both = f"{', '.join(old)} and {', '.join(new)}"
    return f"First roll out a release that has both {both}, and converts between them"


def bringing_a_webhook_back(live: Crd) -> str:
    """For a CRD that has objects which only a webhook can read."""
    stored = " and ".join(versions.stored(live))
    problem = f"objects may be stored at {stored}, so only a webhook can read them all"
    if installation := records.installation(live):
        namespace, name = installation
        place = f"as {name} in the namespace {namespace}"
        return f"{problem}. Install crdbridge again with the same converters, {place}"
    return f"{problem}. Install its webhook again, or serve converters for it with `crdbridge serve --adopt`"


def being_deleted(live: Crd) -> WayOut:
    listing = ("kubectl", "get", live.name, "--all-namespaces", "--output=yaml")
    advice = (
        "it is being deleted, which cannot be undone, and goes once no finalizer keeps one of its objects. "
        "To save those, and see their finalizers"
    )
    return WayOut(advice, (listing,))


def finishing_retirement(live: Crd) -> WayOut | None:
    """None unless a `retire` is under way, or was cut off."""
    record, unfinished = records.retired(live), records.unfinished_retirement(live)
    if record is None or not unfinished:
        return None
    storage = ("--storage", record.storage) if record.storage in live.versions else ()
    commands = tuple(command("retire", live, name, *storage) for name in unfinished)
    advice = f"the retirement of {', '.join(unfinished)} is unfinished. If it was cut off, run"
    return WayOut(advice, commands)
