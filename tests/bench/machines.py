# SPDX-License-Identifier: Apache-2.0
"""A virtual machine's start, from `run` to the command's first output, and what a clone costs."""

import dataclasses
import re
import subprocess
import time
from pathlib import Path
from typing import Self

from bench.trial import SETTLE_SECONDS, Bench, Trial
from rig.agent import Agent
from rig.busybox import busybox_root
from rig.errands import listener_pid

TEMPLATE = "bench"
MEMORY_MIB = 512
POOLED_TENANT = "pooled"
MARK = "first"


def family_of(pid: int) -> list[int]:
    tasks = Path(f"/proc/{pid}/task").iterdir()
    children = [int(child) for task in tasks for child in (task / "children").read_text().split()]
    return [pid, *(member for child in children for member in family_of(child))]


def kibibytes_of(pid: int) -> int:
    """Its proportional share of memory, and its page tables."""
    text = "".join(Path(f"/proc/{pid}/{name}").read_text() for name in ("smaps_rollup", "status"))
    return sum(map(int, re.findall(r"^(?:Pss|VmPTE):\s+(\d+)", text, re.MULTILINE)))


class Starts:
    """One template, started in each of the three ways."""

    def __init__(self, agent: Agent, runtime: str, accel: str) -> None:
        self._agent = agent
        self._machine = ("--runtime", runtime, "--accel", accel)

    def __enter__(self) -> Self:
        root = busybox_root(self._agent.folder / "root")
        shape = ("--folder", root, "--memory", f"{MEMORY_MIB}MiB", "--warm-up", f"/bin/echo {MARK}")
        self._agent.start("pool: {memory: 16GiB}")
        self._agent.cli("template", "build", TEMPLATE, *self._machine, *shape).check()
        self._fill_pool(1)
        return self

    def __exit__(self, *_: object) -> None:
        self._agent.stop()

    def _fill_pool(self, size: int) -> None:
        shape = ("--size", str(size), "--tenant", POOLED_TENANT, "--wait")
        self._agent.cli("pool", "set", TEMPLATE, *shape).check()

    def _milliseconds(self, boot: str, *options: str) -> float:
        agent = self._agent
        options = (*self._machine, "--template", TEMPLATE, *options)
        argv = agent.run_argv("", "echo", MARK, options=options)
        agent.cli("pool", "status", "--wait").check()
        time.sleep(SETTLE_SECONDS)

        began = time.perf_counter()
        with subprocess.Popen(
            argv,
            cwd=agent.workspace,
            env=agent.env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        ) as run:
            assert run.stdout
            line, elapsed = run.stdout.readline(), time.perf_counter() - began
            complaints = run.communicate()[1]
        assert (line, run.returncode) == (f"{MARK}\n", 0), complaints
        assert agent.events("start")[-1]["boot"] == boot
        return elapsed * 1000

    def trials(self) -> list[Trial]:
        def cold() -> float:
            return self._milliseconds("cold", "--cold")

        def restored() -> float:
            return self._milliseconds("restored")

        def pooled() -> float:
            return self._milliseconds("pool", "--tenant", POOLED_TENANT)

        return [
            Trial("against a restore", "ms", cold, restored, at_least=5),
            Trial("against a hand-out from the pool", "ms", cold, pooled, at_least=30),
        ]

    def _mebibytes_with(self, clones: int) -> float:
        self._fill_pool(clones)
        time.sleep(1)
        agent = listener_pid(self._agent.state_dir / "agent.sock")
        return sum(map(kibibytes_of, family_of(agent))) / 1024

    def describe_memory(self, added: int = 8) -> str:
        few, many = self._mebibytes_with(2), self._mebibytes_with(2 + added)
        each = (many - few) / added
        return f"each added clone: {each:.1f} MiB, {each / MEMORY_MIB:.3f} of its guest's memory"


def measure(bench: Bench) -> None:
    with Starts(Agent(bench.machine), bench.options.runtime, bench.options.accel) as starts:
        bench.compare([dataclasses.replace(trial, beside="warm") for trial in starts.trials()])
        bench.remark("memory", starts.describe_memory())
