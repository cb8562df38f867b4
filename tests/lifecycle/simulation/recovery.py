"""A user who knows only what crdbridge prints, and does as it says until the cluster is healthy."""

import re
from dataclasses import replace

from crdbridge.cluster.api_errors import ConversionFailed
from crdbridge.controller.turns import LONGEST_PAUSE
from crdbridge.findings import ALLOW, Finding
from crdbridge.lifecycle.goals.migration import Retirement, is_retired, storage_after
from crdbridge.safety import fixes
from crdbridge.state import records, versions
from crdbridge.state.holds import Reason
from crdbridge.state.replicas import DRAINING, READY
from crdbridge_converters.errors import CrdbridgeError
from tests.lifecycle.simulation.processes import SETTLE, command
from tests.lifecycle.simulation.promises import Broken
from tests.lifecycle.simulation.releases import Image
from tests.lifecycle.simulation.tasks import Task
from tests.lifecycle.simulation.world import USER

MOST_FIXES = 10


def roll_out(world, image):
    """As a Deployment does: the old replicas go once a new one is ready. Then all work runs to its end."""
    world.wanted = image
    for name, pod in list(world.pods.items()):
        if pod.lease.state == DRAINING or (pod.image != image and pod.lease.state != READY):
            world.stop(name)
    if all(pod.image != image for pod in world.pods.values()):
        world.start(image)
    quiet_rounds = 0
    while quiet_rounds < 2:
        before = world.api.crd, world.leases()
        world.pass_time(LONGEST_PAUSE + 1)
        for _ in range(len(world.api.etcd) + 8):
            for task in list(world.tasks):
                world.advance(task)
        if any(pod.image == image and pod.lease.state == READY for pod in world.pods.values()):
            for name in [name for name, pod in world.pods.items() if pod.image != image]:
                world.stop(name)
        quiet_rounds = quiet_rounds + 1 if before == (world.api.crd, world.leases()) else 0
        if world.now > 10_000_000:
            raise Broken("recovers", "the replicas never come to rest")


def recover(world):
    world.cut_off(USER)
    _reach(world, world.wanted)


def _reach(world, wanted):
    for _ in range(MOST_FIXES):
        roll_out(world, wanted)
        advice = _advice(world)
        if advice is None:
            _expect_health(world)
            return
        wanted = _follow(world, advice, wanted)
    raise Broken("recovers", f"still told: {advice}")


def _advice(world):
    """The wanted release's holds, and else what `doctor` says of a retirement that was cut off."""
    pods = [pod for pod in world.pods.values() if pod.image == world.wanted]
    holds = [pod.holds.get("readiness") for pod in pods] + [
        pod.lease.held(world.api.crd.name) for pod in world.pods.values()
    ]
    for hold in holds:
        if hold and hold.reason != Reason.ROLLOUT:
            return hold.message
    unfinished = fixes.finishing_retirement(world.api.crd)
    return str(unfinished) if unfinished else None


def _follow(world, advice, wanted):
    """Returns the release to roll out next."""
    world.note(f"told: {advice}")
    if both := re.search(r"release that has both (.*?), and converts", advice):
        names = tuple(sorted({*re.findall(r"v\d", both[1]), *wanted.versions}))
        bridge = _published(world, Image(0, names, wanted.storage))
        _reach(world, bridge)
        return _published(world, wanted)
    if retirements := re.findall(r"crdbridge retire \S+ (v\d)(?: --storage (v\d))?", advice):
        _run_a_release_that_can(world)
        for version, storage in retirements:
            if refusal := _retire(world, version, storage or None):
                return _follow(world, refusal, wanted)
    elif waivers := re.search(rf"{ALLOW}=([\w:.,-]*\w)", advice):
        world.annotate(ALLOW, waivers[1])
    elif f"{records.DETACHED}-" in advice:
        world.annotate(records.DETACHED, None)
    elif "higher --release" in advice:
        return _published(world, wanted)
    else:
        raise Broken("recovers", f"there is nothing to do in: {advice}")
    return wanted


def _published(world, image):
    world.images.append(replace(image, number=world.images[-1].number + 1))
    return world.images[-1]


def _run_a_release_that_can(world):
    """The one that wrote the CRD has all of its versions."""
    needed = set(world.api.crd.versions)
    serving = [pod.image for pod in world.pods.values() if pod.takes_requests]
    if not serving or any(needed - set(image.versions) for image in serving):
        release = world.api.crd.annotations[records.RELEASE]
        roll_out(world, next(image for image in world.images if image.file.release == release))


def _retire(world, version, storage, allow=()):
    """Returns what it printed, if it refused."""
    crd = world.api.crd
    if is_retired(crd, version):
        return None
    try:
        goal = Retirement(version, storage_after(crd, version, storage), SETTLE)
    except CrdbridgeError as error:
        return _expect_news(world, str(error))
    task = Task(USER, lambda: command(world, goal, allow))
    while not task.is_done:
        task.advance()
        world.promises.check_replicas()
    refusals = task.result
    if not refusals:
        return None
    first = refusals[0]
    printed = f"{first.message}. {first.fix}" if isinstance(first, Finding) else str(first)
    if "--allow carried-only" in printed and not allow:
        return _retire(world, version, storage, ["carried-only"])
    return _expect_news(world, printed)


def _expect_news(world, refusal):
    if sum(line.endswith(refusal) for line in world.history) > 2:
        raise Broken("recovers", f"refused again: {refusal}")
    return refusal


def _expect_health(world):
    api, crd, file = world.api, world.api.crd, world.wanted.file
    problems = {
        "a replica is unready, old or held": any(
            (pod.image, pod.lease.state, pod.lease.held(crd.name)) != (world.wanted, READY, None)
            for pod in world.pods.values()
        ),
        "the CRD has no webhook": not crd.has_webhook,
        "the CRD is of an earlier release": records.rank(crd.annotations[records.RELEASE]) < file.release,
        "a migration is due": versions.needs_migration(crd),
    }
    for problem, is_so in problems.items():
        if is_so:
            raise Broken("recovers", f"nothing says what to do, yet {problem}")
    try:
        for obj in api.etcd.values():
            for version in crd.served:
                api.converted(obj, version)
    except ConversionFailed:
        raise Broken("recovers", "nothing says what to do, yet objects cannot be read") from None
    world.promises.check_values()
