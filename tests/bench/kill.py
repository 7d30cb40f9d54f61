# SPDX-License-Identifier: Apache-2.0
"""From a violation to the last process's end, beside a write to `cgroup.kill`."""

import math
import os
import select
import shutil
import signal
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from subprocess import DEVNULL, PIPE, Popen

from bench import PROGRAMS
from bench.footprint import members, numbers, our_pids, unified, wait_until_asleep
from bench.network import POLICY
from bench.trial import Bench, Row
from rig.agent import KILLED, Agent
from rig.internet import ECHO
from rig.internet.client import Internet
from rig.machine import wait_for

PROCESSES = 10
KILLS = 1000
CONTROL_KILLS = 20
TARGET = 2


def parent_of(pid: int) -> int:
    return numbers(Path(f"/proc/{pid}/status").read_text())["PPid"]


class Tree:
    """Started and waiting. Both sides are timed by `end`, from outside."""

    def __init__(self, agent: Agent, argv: list[str], pids: Callable[[], list[int]]) -> None:
        self.process = Popen(
            argv, cwd=agent.workspace, env=agent.env, stdin=DEVNULL, stdout=PIPE, stderr=DEVNULL
        )
        assert self.process.stdout and self.process.stdout.readline(), f"{argv} did not start"
        self.pids = pids()

    def end(self, meanwhile: Callable[[], None] = lambda: None) -> float:
        """In milliseconds, from the root's own reading of the clock."""
        [root] = (pid for pid in self.pids if self._is_root(pid))
        with ExitStack() as stack:
            stamp = stack.enter_context(open(f"/proc/{root}/fd/3", "rb"))
            pidfds = [os.pidfd_open(pid) for pid in self.pids]
            for pidfd in pidfds:
                stack.callback(os.close, pidfd)
            os.kill(root, signal.SIGUSR1)
            meanwhile()
            for pidfd in pidfds:
                waiter = select.poll()
                waiter.register(pidfd, select.POLLIN)
                assert waiter.poll(60_000), "a process outlived the kill"
            elapsed = time.monotonic_ns() - int.from_bytes(stamp.read(), sys.byteorder)
        self.process.communicate()
        assert self.process.returncode in (KILLED, -signal.SIGKILL)
        return elapsed / 1e6

    @staticmethod
    def _is_root(pid: int) -> bool:
        with suppress(OSError):
            return "memfd:stamp" in os.readlink(f"/proc/{pid}/fd/3")
        return False


class Kills:
    def __init__(self, agent: Agent, processes: int) -> None:
        self._agent = agent
        self._cgroup = cgroup = unified() / "bare"
        program = shutil.copy(PROGRAMS / "bench-tree", agent.workspace)
        self._sandbox = agent.run_argv(POLICY, program, processes, ECHO)
        # The shell stays, and stands for the sandbox's init.
        self._script = (
            f"echo 0 >{cgroup}/cgroup.procs; {program} {processes} {cgroup}/cgroup.kill;:"
        )

    def _start_ours(self) -> tuple[Tree, int]:
        """Also returns the supervisor, which adopts the tree when the runtime has left."""
        tree = Tree(self._agent, self._sandbox, lambda: members(unified(), "/workload"))

        def adopter() -> set[int]:
            return set(map(parent_of, tree.pids)).intersection(our_pids()).difference(tree.pids)

        [supervisor] = wait_for(adopter, "the runtime to leave", pause=0.001)
        return tree, supervisor

    def pair(self) -> tuple[float, float]:
        """Both are up before either ends. Ours goes last, lest its teardown slow the other."""
        ours, _ = self._start_ours()
        self._cgroup.mkdir()
        bare = Tree(self._agent, ["sh", "-ec", self._script], lambda: members(self._cgroup))
        wait_until_asleep()
        bare_time = bare.end()
        our_time = ours.end()
        self._cgroup.rmdir()
        return our_time, bare_time

    def slowed(self, milliseconds: float) -> float:
        """With a supervisor that wakes so much later."""
        tree, supervisor = self._start_ours()

        def wake() -> None:
            time.sleep(milliseconds / 1000)
            os.kill(supervisor, signal.SIGCONT)

        wait_until_asleep()
        os.kill(supervisor, signal.SIGSTOP)
        return tree.end(wake)


def p99(values: list[float]) -> float:
    return sorted(values)[math.ceil(len(values) * 0.99) - 1]


def measure(bench: Bench) -> None:
    Internet(bench.machine, capture=False)
    agent = Agent(bench.machine)
    count = bench.options.rounds * bench.options.repeats if bench.options.repeats else KILLS
    kills = Kills(agent, math.ceil(PROCESSES * bench.options.scale))
    try:
        agent.start("")
        ours, bare = map(list, zip(*(kills.pair() for _ in range(count)), strict=True))
        slowed = [kills.slowed(2.5 * p99(bare)) for _ in range(min(count, CONTROL_KILLS))]
        logged = [int(kill["latency_ns"]) / 1e6 for kill in agent.events("kill")[:count]]
    finally:
        agent.stop()

    def tail(title: str, times: list[float], control: bool = False) -> Row:
        return Row(title, "ms", [p99(times)], [p99(bare)], None, TARGET, "cgroup.kill", control)

    bench.rows += [
        tail(f"violation to last process gone, p99 of {count}", ours),
        Row("the same, median", "ms", ours, bare, beside="cgroup.kill"),
        Row("as the log has it", "ms", logged),
        tail("control: with the supervisor held up", slowed, control=True),
    ]
