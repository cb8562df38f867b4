"""Each server's own CPU time, for the same reviews."""

import random
import time
from collections import defaultdict
from contextlib import ExitStack, closing
from itertools import cycle, islice
from statistics import median

from bench.objects import backup, review
from bench.servers import BASELINE

DISTINCT = 2000
ONE_CORE = "Go, GOMAXPROCS=1"
OURS = ("rules", "cel", "functions")
"""Each is a file in apps/."""


def workloads(reference):
    """By name: the reviews, the objects in each, and the targets as shares of the baseline."""
    plain, rich = ([backup(number, carried) for number in range(DISTINCT)] for carried in (False, True))
    older, carrying = (reference.converted(review(objects, "v1")) for objects in (plain, rich))

    def both_ways(size):
        sides = ((plain, "v1"), (older, "v2"))
        return [review(each[at : at + size], to) for at in range(0, DISTINCT, size) for each, to in sides]

    return {
        "1 object, nothing to carry": (both_ways(1), 1, (0.7, 0.9, 0.9)),
        "1 object, 3 fields carried out": ([review([obj], "v1") for obj in rich], 1, (1.3, 1.3, 1.3)),
        "1 object, 3 fields restored": ([review([obj], "v2") for obj in carrying], 1, (1.3, 1.3, 1.3)),
        "an object in reviews of 500": (both_ways(500), 500, (0.35, 0.45, 0.45)),
    }


def expect_agreement(servers, bodies):
    for body in bodies:
        first, *rest = (server.converted(body) for server in servers)
        if any(other != first for other in rest):
            raise RuntimeError(f"the servers disagree on {body[:3000]}")


def microseconds(server, bodies, objects, seconds):
    with closing(server.connect()) as connection:
        before, count, deadline = server.cpu_seconds(), 0, time.monotonic() + seconds
        while time.monotonic() < deadline:
            for body in islice(bodies, 2):  # Both ways, where there are two.
                connection.post(body)
                count += objects
        return (server.cpu_seconds() - before) / count * 1e6


def measure(workshop, rounds, seconds):
    """For each workload, its targets and each server's median."""
    with ExitStack() as stack:
        servers = {name: stack.enter_context(workshop.start(name)) for name in (BASELINE, *OURS)}
        servers[ONE_CORE] = stack.enter_context(workshop.start(BASELINE, GOMAXPROCS="1"))
        results, order = {}, random.Random(0)
        for name, (bodies, objects, target) in workloads(servers[BASELINE]).items():
            expect_agreement(servers.values(), bodies[:20])
            runs, endless = defaultdict(list), cycle(bodies)
            for _ in range(rounds):
                # What ran just before changes a server's time, so no server always follows the same one.
                for server in order.sample(list(servers), len(servers)):
                    runs[server].append(microseconds(servers[server], endless, objects, seconds))
            medians = {server: median(values) for server, values in runs.items()}
            results[name] = (target, medians)
        return results
