"""The CPU time to restore carried values in a list of which every second item was edited."""

import copy
import gc
import statistics
import time

from crdbridge import Resource
from tests.support.schemas import INTEGER, STRING, array, crd, fields, keyed, widget

COUNTS = (60, 600, 6000)
SHAPES = {"keyed": keyed, "keyless": lambda **disk: array(fields(name=STRING, **disk))}
_UNITS = {"Ki": 1024, None: 1}


def _resource(shape):
    old, new = SHAPES[shape](size=INTEGER, unit=STRING), SHAPES[shape](bytes=INTEGER)
    resource = Resource.from_crd(crd("v2", v1=fields(disks=old), v2=fields(disks=new)))

    @resource.converter("v1", "v2")
    def up(obj):
        for disk in obj["spec"]["disks"]:
            disk["bytes"] = disk.pop("size", 0) * _UNITS[disk.pop("unit", None)]

    @resource.converter("v2", "v1")
    def down(obj):
        for disk in obj["spec"]["disks"]:
            disk["size"] = disk.pop("bytes")

    return resource


def _edited(resource, count):
    """The object at v2, and the disks that it must have at v1."""
    disks = [{"name": f"d{n}", "size": 2, "unit": "Ki"} for n in range(count)]
    view = resource.convert(widget("v1", {"disks": copy.deepcopy(disks)}), "v2")
    for at in range(0, count, 2):
        view["spec"]["disks"][at]["bytes"] = 4097
        disks[at] = {"name": f"d{at}", "size": 4097}
    return view, disks


def _seconds(resource, view, expected):
    """Of one conversion. Smaller objects are converted more often, so that each sample is as long."""
    repeats = COUNTS[-1] // len(expected)
    gc.collect()
    began = time.process_time()
    for _ in range(repeats):
        restored = resource.convert(view, "v1")
    seconds = time.process_time() - began
    if restored["spec"]["disks"] != expected:
        raise RuntimeError(f"of {len(expected)} disks, some lost a value or an edit")
    return seconds / repeats


def measure(shape, rounds):
    """The median seconds for each of COUNTS. The sizes take turns, so that noise falls on all alike."""
    resource = _resource(shape)
    cases = [_edited(resource, count) for count in COUNTS]
    samples = [[_seconds(resource, *case) for case in cases] for _ in range(rounds)]
    return [statistics.median(each) for each in zip(*samples, strict=True)]
