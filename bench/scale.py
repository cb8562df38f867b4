"""Large reviews, many reviews and slow clients, on crdbridge alone."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from itertools import cycle, islice
from statistics import median

from bench.objects import backup, review
from bench.servers import HEAD

_AT_ONCE = 8
_STALLED = 50


def seconds(server, body):
    with closing(server.connect()) as connection:
        began = time.perf_counter()
        connection.post(body)
        return time.perf_counter() - began


def waits_during(server, body, busy):
    """How long each small review takes while `busy()` holds."""
    with closing(server.connect()) as connection:
        waits = []
        while busy(waits):
            began = time.perf_counter()
            connection.post(body)
            waits.append(time.perf_counter() - began)
            time.sleep(0.002)
        return waits


def share_waited(server, small, large):
    with ThreadPoolExecutor(1) as pool:
        whole = pool.submit(seconds, server, large)
        return max(waits_during(server, small, lambda _: not whole.done())) / whole.result()


def beside_stalled_clients(server, small, large):
    with ExitStack() as stack:
        for _ in range(_STALLED):
            stack.enter_context(closing(server.connect())).socket.sendall(HEAD % len(large) + large[:50000])
        return max(waits_during(server, small, lambda waits: len(waits) < 200))


def growth(server, reviews):
    """In MiB, after the first tenth."""
    bodies = cycle([review([backup(number, carried=True)], "v1") for number in range(5000)])
    with closing(server.connect()) as connection:
        for count, body in enumerate(islice(bodies, reviews)):
            connection.post(body)
            if count == reviews // 10:
                warm = server.mebibytes("VmRSS")
    return server.mebibytes("VmRSS") - warm


def measure(workshop, rounds, reviews, released):
    """Rows of what was measured, its figure, its unit and its limit."""
    objects = [backup(number) for number in range(10000)]
    small, medium, large = (review(objects[:count], "v1") for count in (1, 1000, 10000))
    heavy = review([backup(number, variables=115) for number in range(10000)], "v1")

    def time_ratio(server):
        return median(seconds(server, large) / seconds(server, medium) for _ in range(rounds))

    with workshop.start("rules", **released) as server:
        time_ratio(server)
        yield "peak memory at 10,000 objects, in 0.1.0", server.mebibytes("VmHWM"), "MiB", None
    with workshop.start("rules") as server:
        ratio = time_ratio(server)
        yield "time for 10,000 objects against 1,000", ratio, "times", 11
        yield "peak memory at 10,000 objects", server.mebibytes("VmHWM"), "MiB", 100
        share = median(share_waited(server, small, large) for _ in range(rounds))
        yield "longest wait of a 1-object review beside 10,000 objects", share * 100, "% of their time", 10
        with ThreadPoolExecutor(_AT_ONCE) as pool:
            list(pool.map(lambda _: seconds(server, large), range(_AT_ONCE)))
        yield f"peak memory with {_AT_ONCE} reviews of 10,000 at once", server.mebibytes("VmHWM"), "MiB", None
        wait = beside_stalled_clients(server, small, large)
        yield f"longest wait beside {_STALLED} stalled clients", wait * 1000, "ms", None
        size = f"10,000 objects of {len(heavy) / 1e7:.0f} KB"
        yield size, median(seconds(server, heavy) for _ in range(3)), "s", 6
        yield f"peak memory at {size}", server.mebibytes("VmHWM"), "MiB", None
    with workshop.start("rules") as server:
        yield f"growth of memory over {reviews:,} reviews", growth(server, reviews), "MiB", 1
