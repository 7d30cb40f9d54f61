# SPDX-License-Identifier: Apache-2.0
"""Measures CorpoClaw beside the same work without it, and beside its peers."""

import argparse
import dataclasses
import importlib
import json
import multiprocessing
import os
import platform
import sys
from multiprocessing.connection import Connection
from pathlib import Path

from bench import plot, table
from bench.trial import Bench, Row
from rig import isolation

# Each names a module with a `measure(bench)`.
USUAL = {
    "network": "flows",
    "verdict": "verdict",
    "start": "start",
    "kill": "kill",
    "memory": "memory",
    "loop": "loop",
    "hooks": "hooks",
}
ON_REQUEST = {
    "broker": "broker",
    "emulated": "emulated",
    "enclave": "enclave",
    "log": "log",
    "query": "query",
    "soak": "soak",
    "tiers": "tiers",
    "vm": "machines",
}
SECTIONS = USUAL | ON_REQUEST


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    add = parser.add_argument
    add("--only", choices=SECTIONS, action="append", help=f"by default {', '.join(USUAL)}")
    add("--rounds", type=int, default=11)
    add("--repeats", type=int, help="of each trial in a round")
    add("--seconds", type=float, default=0.5, help="of each timed sample")
    add("--scale", type=float, default=1, help="of each trial's size: bytes, rules, sandboxes")
    add("--runtime", default="qemu", help="of `vm`")
    add("--accel", choices=("kvm", "tcg"), default="tcg", help="of virtual machines")
    add("--records", type=int, default=10_000_000, help="in the log of `query`")
    add("--minutes", type=float, default=30, help="of `soak`")
    add("--json", type=Path, metavar="FILE", help="keep the samples there, with other sections'")
    add("--plot", type=Path, metavar="FILE", help="draw the ratios as SVG")
    options = parser.parse_args()
    if options.rounds < 2:
        parser.error("quartiles need at least 2 rounds")
    if options.scale <= 0 or options.seconds <= 0:
        parser.error("--scale and --seconds must be above 0")
    return options


def measure(section: str, options: argparse.Namespace, answer: Connection) -> None:
    bench = Bench(isolation.enter(), options)
    importlib.import_module(f"bench.{SECTIONS[section]}").measure(bench)
    answer.send(bench.rows)


def measure_apart(section: str, options: argparse.Namespace) -> list[Row] | None:
    """In a rig of its own, so that no section meets what another has left."""
    ours, theirs = multiprocessing.Pipe(duplex=False)
    child = multiprocessing.Process(target=measure, args=(section, options, theirs))
    child.start()
    theirs.close()
    while child.is_alive() and not ours.poll(0.5):
        pass
    try:
        return ours.recv() if ours.poll() else None
    except EOFError:
        return None
    finally:
        child.join()


def load(path: Path | None) -> dict[str, list[Row]]:
    saved = json.loads(path.read_text())["sections"] if path and path.exists() else {}
    return {section: [Row(**row) for row in rows] for section, rows in saved.items()}


def main() -> int:
    options = parse_options()
    results, failed = load(options.json), []
    print(f"Linux {platform.release()}, {os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}")
    if options.accel == "kvm":
        os.environ["CORPOCLAW_KVM"] = "1"
    for section in options.only or USUAL:
        print(f"\n{section}", flush=True)
        rows = measure_apart(section, options)
        if rows is None:
            failed.append(section)
            continue
        print(table.render(rows), flush=True)
        results[section] = rows
        if options.json:
            saved = {"version": 1, "sections": results}
            options.json.write_text(json.dumps(saved, default=dataclasses.asdict))
    if options.plot:
        rows = [row for section in SECTIONS for row in results.get(section, [])]
        options.plot.write_text(plot.render(rows))
    if failed:
        print(f"not measured, for the error above: {', '.join(failed)}", file=sys.stderr)
    return 1 if failed else 0


sys.exit(main())
