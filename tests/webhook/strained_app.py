"""What test_strain.py serves. An object's spec says how its conversion behaves."""

import asyncio
import time
from pathlib import Path

from crdbridge import Resource
from crdbridge.rules import move
from crdbridge.webhook import endpoint, watchdog
from tests.support.schemas import FREE, crd

watchdog.LOG_SECONDS, watchdog.UNREADY_SECONDS, watchdog.UNHEALTHY_SECONDS = 1, 4, 4
endpoint.MOST_WAITING = 16
ERRORS = (SystemExit, KeyboardInterrupt, GeneratorExit, asyncio.CancelledError, BaseException)


def fail(name):
    raise next(error for error in ERRORS if error.__name__ == name)


widgets = Resource.from_crd(crd(v1=FREE, v2=FREE))
widgets.between("v1", "v2", move("spec.raiseInRule", "spec.moved", up=fail, down=str))


@widgets.converter("v1", "v2")
def up(obj):
    spec = obj["spec"]
    if "tally" in spec:
        with open(spec["tally"], "a") as tally:
            tally.write(".")
        time.sleep(0.1)
    if "raise" in spec:
        fail(spec["raise"])
    if "number" in spec:
        int(spec["number"])
    if "until" in spec:
        while not Path(spec["until"]).exists(): pass  # fmt: skip  # noqa: E701
    if "grow" in spec:
        spec["grown"] = "x" * spec["grow"]


@widgets.converter("v2", "v1")
def down(obj):
    obj["spec"].pop("grown", None)
    if "raiseGoingBack" in obj["spec"]:
        fail(obj["spec"]["raiseGoingBack"])
