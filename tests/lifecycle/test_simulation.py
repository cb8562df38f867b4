"""Seeded schedules of releases, faults and commands. SCHEDULES sets how many; a failure names its seed.

The loop, the reconcilers, the commands' runner, the gate and the converters are the real ones. The clock and
the cluster are not. `promises` has what must hold, and `recovery` ends each schedule.
"""

import os
from contextlib import suppress

import pytest

from crdbridge.lifecycle import readiness
from crdbridge.lifecycle.crd_bodies import ReleaseFile
from crdbridge.lifecycle.goals import migration, release
from crdbridge.lifecycle.goals.detachment import Detachment
from crdbridge.lifecycle.rewriting import all_objects
from crdbridge.safety import checks, fixes
from crdbridge.state import records
from crdbridge.state.replicas import DRAINING
from crdbridge_converters.errors import CrdbridgeError
from tests.lifecycle.simulation.processes import SETTLE, Pod, command, one_at_a_time
from tests.lifecycle.simulation.promises import Broken
from tests.lifecycle.simulation.recovery import recover, roll_out
from tests.lifecycle.simulation.releases import successor
from tests.lifecycle.simulation.tasks import Task
from tests.lifecycle.simulation.world import USER, World

SCHEDULES = int(os.environ.get("SCHEDULES", "60"))
EVENTS = 40
MOST_PODS = 4


pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def repeatable(monkeypatch):
    monkeypatch.setattr(all_objects, "several_at_once", one_at_a_time)


def publish(world):
    """One time in four, the release before this one is never deployed."""
    for _ in range(world.random.choice([1, 1, 1, 2])):
        world.images.append(successor(world.images[-1], world.random))
    world.wanted = world.images[-1]
    start(world)


def roll_back(world):
    world.wanted = world.random.choice(world.images[-3:])
    start(world)


def start(world):
    if len(world.pods) == MOST_PODS:
        kill(world)
    world.start(world.wanted)


def start_an_earlier_release(world):
    if len(world.pods) < MOST_PODS:
        world.start(world.random.choice(world.images[-3:]))


def finish_the_rollout(world):
    roll_out(world, world.wanted)


def drain(world):
    old = [pod for pod in world.pods.values() if pod.image != world.wanted]
    if not old:
        return
    pod = world.random.choice(old)
    if pod.lease.state == DRAINING:
        world.stop(pod.name)
    else:
        world.note(f"drain {pod.name}")
        pod.announce(state=DRAINING)


def kill(world):
    if world.pods:
        world.stop(world.random.choice(list(world.pods)))


def wait(world):
    world.pass_time(world.random.uniform(0, 2 * SETTLE))


def write(world):
    """The gate reads and then the CRD is written. Nothing can protect a value that comes between the two."""
    choose = world.random.choice
    is_too_late = any(pod.is_about_to_write for pod in world.pods.values())
    value = None if is_too_late else choose([None, f"at {world.now:.0f}"])
    world.write_object(choose(["a", "b"]), choose(world.api.crd.served), value)


def create_slowly(world):
    world.create_slowly(world.random.choice(world.api.crd.served))


def run(world, goal, allow=()):
    world.note(f"run {goal} {allow}")
    world.tasks.append(Task(USER, lambda: command(world, goal, allow)))


def migrate(world):
    run(world, migration.Migration(SETTLE))


def retire(world):
    crd, choose = world.api.crd, world.random.choice
    version, asked = choose(list(crd.versions)), choose([None, *crd.versions])
    with suppress(CrdbridgeError):
        goal = migration.Retirement(version, migration.storage_after(crd, version, asked), SETTLE)
        run(world, goal, choose([(), ("carried-only",)]))


def detach(world):
    run(world, Detachment())


def attach(world):
    if records.DETACHED in world.api.crd.annotations:
        world.annotate(records.DETACHED, None)


def cut_off_the_commands(world):
    world.note("cut off the commands")
    world.cut_off(USER)


WEIGHTS = {
    publish: 5,
    roll_back: 1,
    start: 1,
    start_an_earlier_release: 2,
    finish_the_rollout: 2,
    drain: 5,
    kill: 2,
    wait: 3,
    write: 4,
    create_slowly: 1,
    migrate: 1,
    retire: 3,
    detach: 1,
    attach: 1,
    cut_off_the_commands: 1,
}


def simulate(seed):
    world = World(seed)
    try:
        roll_out(world, world.wanted)
        for event in world.random.choices(list(WEIGHTS), list(WEIGHTS.values()), k=EVENTS):
            event(world)
            for _ in range(world.random.choice([0, 2, 6, 12])):
                if world.tasks:
                    world.advance(world.random.choice(world.tasks))
            world.promises.check_values()
        recover(world)
    except Broken as broken:
        broken.add_note("\n".join([f"simulate({seed})", *world.history]))
        raise
    finally:
        for task in world.tasks:
            task.kill()
    return world


def test_every_schedule_keeps_the_promises_and_can_be_brought_back_to_health():
    happened = "\n".join(line for seed in range(SCHEDULES) for line in simulate(seed).history)
    for rare in ("from the CRD", "the webhook is out", "has both", "is unfinished", "allow=carried-only"):
        assert rare in happened


def nothing(*arguments, **options):
    return ()


def reporting_no_needs(pod, crd, needs=(), report=Pod.report, **fields):
    report(pod, crd, **fields)


SKIPPED_PRECAUTIONS = {
    "a replica that lacks a version stalls": (readiness, "stalls", lambda *_: {}, "converts"),
    "old replicas stop first": (release.Release, "_other_files", lambda *_: None, "converts"),
    "a replica says what it will need": (Pod, "report", reporting_no_needs, "converts"),
    "a version in use is not removed": (release, "_lacking", lambda *_, **__: None, "kept"),
    "slow writes land first": (migration, "once_settled", lambda rewrite, *_: rewrite, "kept"),
    "a rollback leaves the CRD": (ReleaseFile, "is_behind", lambda *_: False, "forwards"),
    "the gate reads carried values": (checks, "carried_values", nothing, "values"),
    "the gate keeps a needed webhook": (checks, "webhook_still_needed", nothing, "values"),
    "disjoint releases are bridged": (fixes, "release_with_both", lambda *_: "Retire it", "recovers"),
}
FIRST_SEEDS = {"a replica says what it will need": 301, "slow writes land first": 506}
"""Few schedules have these races. Beginning at one that does only saves the search."""


@pytest.mark.parametrize("precaution", SKIPPED_PRECAUTIONS)
def test_skipping_one_precaution_breaks_its_promise(precaution, monkeypatch):
    owner, name, careless, promise = SKIPPED_PRECAUTIONS[precaution]
    monkeypatch.setattr(owner, name, careless)
    first = FIRST_SEEDS.get(precaution, 0)
    for seed in range(first, first + 1000):
        try:
            simulate(seed)
        except Broken as broken:
            if broken.promise == promise:
                return
    pytest.fail(f"no schedule broke the promise {promise!r}")
