# SPDX-License-Identifier: Apache-2.0
"""`events` with the index against the same query without, on a large compressed log."""

import resource
from functools import cache, partial
from pathlib import Path

from bench.trial import Bench, Trial
from rig import BUILD
from rig.machine import Machine

PATIENCE = 3600
START_NS = 1_767_225_600 * 10**9  # of 2026, with a record each millisecond from there
QUERIES = {
    "a sandbox of 5,000": ("--sandbox", f"{77:012x}"),
    "a task of 5,000": ("--task", "task-4321"),
    "a tenant of 1,000": ("--tenant", "tenant-77"),
    "one second": ("--since", "2026-01-01T00:01:00Z", "--until", "2026-01-01T00:01:01Z"),
}


def processor_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def query_trials(machine: Machine, records: int) -> list[Trial]:
    """All sandboxes take turns throughout, which is the worst case for an index."""
    indexed, bare = machine.make_folder(), machine.make_folder()
    shape = f"--sandboxes 5000 --tenants 1000 --start-ns {START_NS} --step-ns 1000000".split()
    machine.run(BUILD / "tests/fill-log", indexed, records, *shape, timeout=PATIENCE).check()
    machine.run(BUILD / "tests/tidy-log", indexed, timeout=PATIENCE).check()
    (bare / "log").symlink_to(indexed / "log")
    print(f"{records} records:", *machine.sh(f"cd {indexed} && du -sh log index").split())

    def ask(state: Path, query: tuple[str, ...]) -> tuple[float, str]:
        before = processor_seconds()
        found = (
            machine.run(machine.corpoclaw, "events", "--state-dir", state, *query, timeout=PATIENCE)
            .check()
            .stdout
        )
        return 1000 * (processor_seconds() - before), found

    scan = cache(partial(ask, bare))  # once is enough for what takes this long

    def with_index(query: tuple[str, ...]) -> float:
        time, found = ask(indexed, query)
        assert found
        assert found == scan(query)[1]
        return time

    def without(query: tuple[str, ...]) -> float:
        return scan(query)[0]

    return [
        Trial(f"events of {title}", "CPU ms", partial(with_index, query), partial(without, query))
        for title, query in QUERIES.items()
    ]


def measure(bench: Bench) -> None:
    bench.compare(query_trials(bench.machine, bench.options.records))
