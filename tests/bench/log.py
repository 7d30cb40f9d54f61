# SPDX-License-Identifier: Apache-2.0
"""Appending to the log and verifying it, against tools that only hash the same bytes."""

import shutil
import time
from pathlib import Path

from bench import PROGRAMS
from bench.kafka import kafka_trials
from bench.trial import Bench, Trial
from rig import BUILD
from rig.kafka.broker import Broker
from rig.machine import Machine, Word

APPEND = PROGRAMS / "bench-append"


def log_trials(machine: Machine, records: int = 500_000) -> list[Trial]:
    folder = machine.make_folder()
    plain, packed, scratch = folder / "plain", folder / "packed", folder / "scratch"
    machine.run(APPEND, "chained", plain, records).check()
    shutil.copytree(plain, packed)
    machine.run(BUILD / "tests/tidy-log", packed).check()
    segments = sorted(plain.glob("log/*.log"))
    megabytes = sum(segment.stat().st_size for segment in segments) / 1e6

    def append(*arguments: Word) -> float:
        scratch.mkdir()
        machine.run("sync", "--file-system", scratch).check()
        rate = float(machine.run(APPEND, *arguments).check().stdout)
        shutil.rmtree(scratch)
        return rate

    def read(*command: Word) -> float:
        began = time.perf_counter()
        machine.run(*command).check()
        return megabytes / (time.perf_counter() - began)

    def verify(title: str, state: Path) -> Trial:
        return Trial(
            title,
            "MB/s",
            lambda: read(machine.corpoclaw, "log", "verify", "--state-dir", state),
            lambda: read("sha256sum", *segments),
            at_least=0.5,
        )

    return [
        Trial(
            "durable appends, against a bare loop",
            "records/s",
            lambda: append("chained", scratch, records),
            lambda: append("bare", plain, scratch),
            at_least=0.5,
        ),
        verify("log verify, against sha256sum", plain),
        verify("the same, compressed", packed),
    ]


def measure(bench: Bench) -> None:
    records = int(500_000 * bench.options.scale)
    broker = Broker(bench.machine, quick_start=False)
    bench.compare(log_trials(bench.machine, records) + kafka_trials(broker, records))
