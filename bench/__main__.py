"""Prints the tables of docs/performance.md."""

import argparse
import os
import platform
import tempfile
from itertools import pairwise
from pathlib import Path

from bench import chart, cluster, cpu, memory, migration, restoring, scale, startup, verifying, views
from bench.servers import BASELINE, Workshop
from tests.support import forked
from tests.support.conversions import CASES
from tests.support.released import Released

BESIDE_GO = ("cpu", "scale", "memory", "cluster", "migration")


def table(*rows):
    head, *body = (f"| {' | '.join(row)} |" for row in rows)
    print("", head, "|" + "---|" * len(rows[0]), *body, sep="\n", flush=True)


def verdict(figure, limit):
    return " (missed)" if limit is not None and figure > limit else ""


def cpu_table(results):
    rows = [("CPU time", "Go", "rules", "rules with CEL", "functions", "targets", cpu.ONE_CORE)]
    for name, (targets, medians) in results.items():
        share = {server: value / medians[BASELINE] for server, value in medians.items()}
        cell = {server: f"{medians[server]:.0f} µs, {share[server]:.2f}" for server in medians}
        ours = (
            cell[each] + verdict(share[each], target) for each, target in zip(cpu.OURS, targets, strict=True)
        )
        rows.append(
            (name, f"{medians[BASELINE]:.0f} µs", *ours, ", ".join(map(str, targets)), cell[cpu.ONE_CORE])
        )
    table(*rows)


def migration_table(runs):
    plain = runs[migration.PLAIN].objects_a_second
    rows = (
        (way, f"{rate:.0f}", f"{rate / plain:.2f}", f"{client:.1f} ms", f"{apiserver:.1f} ms")
        for way, (rate, client, apiserver) in runs.items()
    )
    table(("rewriting", "objects a second", "share of the first", "client's CPU", "apiserver's CPU"), *rows)


def conversion_tables(workshop, args, released):
    print(workshop.go_version, flush=True)
    if args.only in (None, "cpu"):
        cpu_table(results := cpu.measure(workshop, args.rounds, seconds=0.12))
        if args.chart:
            args.chart.write_text(chart.svg(results))
    if args.only in (None, "scale"):
        rows = (
            (name, f"{figure:.1f} {unit}{verdict(figure, limit)}", str(limit or ""))
            for name, figure, unit, limit in scale.measure(workshop, 9, args.reviews, released)
        )
        table(("with rules", "measured", "at most"), *rows)
    if args.only in (None, "memory"):
        rows = ((name, f"{peak:.0f} MiB") for name, peak in memory.measure(workshop))
        table(("in flight", "peak memory"), *rows)
        rows = (
            (how, *(f"{each:.0f} MiB" for each in sizes)) for how, *sizes in memory.measure_stalls(workshop)
        )
        table((f"{memory.STALLED_CLIENTS:,} clients stall", "before", "peak", "after they leave"), *rows)
    if args.only in (None, "cluster"):
        names = cluster.CONVERTERS
        results = cluster.measure_calls(workshop, 10)
        fill = cluster.measure_cold_fill(workshop, 2, args.stored)
        results[f"cold cache fill of {args.stored:,} objects"] = fill
        rows = ((call, *(f"{each[name]:,.1f} ms" for name in names)) for call, each in results.items())
        table(("through the apiserver", *names), *rows)
    if args.only in (None, "migration"):
        migration_table(migration.measure(workshop, 3, args.stored // 10))


def startup_table(folder):
    starts = {count: startup.measure(folder / f"rules-{count}", count) for count in (10, 100)}
    head = (
        f"apiserver {startup.ROUND_TRIP * 1000:.0f} ms away",
        "ready after (at most 20 s)",
        "established by then",
        "most threads",
        "Lease writes until ready",
        f"in the next {startup.SECONDS_AFTER_READY} s",
    )
    rows = (
        (
            f"{count} CRDs",
            f"{start.seconds_to_ready:.1f} s{verdict(start.seconds_to_ready, 20)}",
            str(start.established_when_ready),
            str(start.most_threads),
            str(start.lease_writes_before_ready),
            str(start.lease_writes_after_ready),
        )
        for count, start in starts.items()
    )
    table(head, *rows)
    if any(start.established_when_ready != count for count, start in starts.items()):
        raise SystemExit("serve was ready before all its CRDs were established")


def views_table(environments):
    rollouts = views.measure((0, 1000, 10000), environments)
    rows = [("stored objects", "code", "ready after", "added", "peak memory", "slowest `/healthz`")]
    for (count, name), rollout in rollouts.items():
        rows.append(
            (
                f"{count:,}",
                name,
                f"{rollout.seconds_to_ready:.1f} s",
                f"{rollout.seconds_to_ready - rollouts[0, name].seconds_to_ready:.1f} s",
                f"{rollout.peak_mebibytes:.0f} MiB",
                f"{rollout.slowest_health_check * 1000:.0f} ms, of {rollout.health_checks}",
            )
        )
    table(*rows)


def verify_table(folder, environments):
    if not CASES.exists():
        print("\nverify is not measured, since the corpus is absent")
        return
    runs = {name: verifying.measure(folder, env) for name, env in environments.items()}
    everything = set().union(*(found for _, found in runs.values()))
    rows = (
        (name, f"{took:.1f} s", f"{len(found)} of {len(everything)}") for name, (took, found) in runs.items()
    )
    table((f"verify on {verifying.CASE}", "time", "findings"), *rows)


def restoring_table():
    limit = 12
    rows = [("CPU time to restore", *(f"{count:,} items" for count in restoring.COUNTS), "at most")]
    for shape in restoring.SHAPES:
        times = restoring.measure(shape, rounds=5)
        larger = (
            f"{now * 1000:,.0f} ms, {now / last:.1f} times{verdict(now / last, limit)}"
            for last, now in pairwise(times)
        )
        rows.append((shape, f"{times[0] * 1000:.1f} ms", *larger, f"{limit} times"))
    table(*rows)


def main():
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument("--only", choices=(*BESIDE_GO, "startup", "views", "verify", "restoring"))
    parser.add_argument("--reviews", type=int, default=1_000_000, help="how many to watch memory over")
    parser.add_argument("--rounds", type=int, default=41, help="how often the servers take turns, for CPU")
    parser.add_argument(
        "--stored", type=int, default=50_000, help="objects in the cache; a tenth are migrated"
    )
    parser.add_argument("--chart", type=Path, help="where to write the SVG")
    args = parser.parse_args()
    forked.is_enabled = False
    print(f"Python {platform.python_version()}, {os.cpu_count()} cores", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        environments = {"0.1.0": Released(Path(folder) / "released").env, "today": os.environ}
        if args.only in (None, *BESIDE_GO):
            conversion_tables(Workshop(Path(folder)), args, environments["0.1.0"])
        if args.only in (None, "startup"):
            startup_table(Path(folder))
        if args.only in (None, "views"):
            views_table(environments)
        if args.only in (None, "verify"):
            verify_table(Path(folder), environments)
    if args.only in (None, "restoring"):
        restoring_table()


main()
