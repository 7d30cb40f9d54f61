# SPDX-License-Identifier: Apache-2.0
"""Whether anything grows while sandboxes come and go, and one stays."""

import os
import time
from collections.abc import Callable
from itertools import count, cycle

from bench.footprint import Footprint, wait_until_quiet
from bench.trial import Bench, Row
from rig.agent import KILLED, Agent
from rig.census import folders
from rig.egress_cases import CURL, FILES, allow
from rig.internet import ECHO, GREETING
from rig.internet.client import Internet

SAMPLES = 30
STEPS_A_SECOND = 1
FETCH = f"{CURL} https://files.example.com/hello"
MEMORY_MARGIN = 1.01  # counts have none

Sample = dict[tuple[str, str], float]  # by title and unit


class Churn:
    """Takes turns at what a busy host sees. Each step checks its own outcome."""

    def __init__(self, agent: Agent) -> None:
        self._agent = agent
        self._ports = count()
        self._resident = self.detach()
        turn = (self._fetch, self._violate, self._apply, self._kill, self._use, self._end_detached)
        self.turn: tuple[Callable[[], None], ...] = turn

    def _new_policy(self) -> str:
        """No two are alike, so the kernel's cache of them has to evict."""
        return allow(FILES, f"cidr: {ECHO}, ports: [{1024 + next(self._ports) % 60000}]")

    def detach(self) -> str:
        started = self._agent.run(self._new_policy(), "sleep", "infinity", options=["--detach"])
        return started.check().stdout.strip()

    def _fetch(self) -> None:
        self._agent.run(self._new_policy(), "sh", "-c", f"{FETCH} >greeting").check()
        assert (self._agent.workspace / "greeting").read_text() == GREETING

    def _violate(self) -> None:
        script = f"echo >unfinished; {CURL} https://attacker.example.net/; sleep infinity"
        assert self._agent.run(allow(FILES), "sh", "-c", script).status == KILLED
        self._agent.cli("workspace", "drop").check()

    def _apply(self) -> None:
        path = self._agent.policy_file(self._new_policy())
        self._agent.cli("policy", "apply", path, "--sandbox", self._resident).check()

    def _kill(self) -> None:
        self._agent.cli("kill", self.detach()).check()

    def _use(self) -> None:
        fetched = self._agent.cli("exec", self._resident, "--", "sh", "-c", FETCH).check()
        assert fetched.stdout == GREETING

    def _end_detached(self) -> None:
        started = self._agent.run(allow(FILES), "true", options=["--detach"]).check()
        self._agent.cli("wait", started.stdout.strip()).check()


def state_files(agent: Agent) -> int:
    """Without the log, which is meant to grow, and the endings, which stop at 64 for each user."""
    tops = (path for path in agent.state_dir.iterdir() if path.name not in ("log", "ended"))
    return sum(1 + sum(1 for _ in path.rglob("*")) for path in tops)


def take_sample(agent: Agent, sandboxes: int) -> Sample:
    wait_until_quiet(agent, sandboxes)
    ours = Footprint.take(agent)
    processes = ours.processes
    own_mounts = agent.machine.sh("cat /proc/self/mountinfo").count("\n")
    return {
        # The share of a library changes with whoever else maps it.
        ("anonymous memory", "KiB"): sum(p.sizes["Anonymous"] + p.sizes["Swap"] for p in processes),
        ("BPF maps' memory", "KiB"): sum(each.kibibytes for each in ours.maps),
        ("processes", "count"): len(processes),
        ("threads", "count"): sum(p.sizes["Threads"] for p in processes),
        ("descriptors", "count"): sum(len(p.descriptors) for p in processes),
        ("BPF maps, programs and links", "count"): (
            len(ours.maps) + len(ours.program_kibibytes) + ours.links
        ),
        # A sandbox's ended flows are a ring, which takes 1,024 connections to fill.
        ("BPF maps' entries", "count"): sum(
            m.entries for m in ours.maps if m.name != "ended_flows"
        ),
        ("network links", "count"): len(os.listdir("/sys/class/net")),
        ("cgroups", "count"): len(folders("/sys/fs/cgroup")),
        ("mounts", "count"): own_mounts + sum(p.mounts for p in processes),
        ("state files", "count"): state_files(agent),
    }


def judge(samples: list[Sample], leaky: Sample) -> list[Row]:
    """The last third against the middle one. The first is for caches to fill."""
    third = len(samples) // 3
    rows = []
    for title, unit in leaky:
        values = [sample[title, unit] for sample in samples]
        late, earlier = values[-third:], values[-2 * third : -third]
        margin = MEMORY_MARGIN if unit == "KiB" else 1
        rows.append(Row(title, unit, late, earlier, at_most=margin, beside="earlier"))
    least = min(leaky, key=lambda gauge: leaky[gauge] / samples[-1][gauge])
    control = Row(
        f"control: one sandbox leaked, as seen by {least[0]}",
        least[1],
        [leaky[least]],
        [samples[-1][least]],
        at_most=MEMORY_MARGIN,
        beside="before",
        control=True,
    )
    return [*rows, control]


def measure(bench: Bench) -> None:
    internet, agent = Internet(bench.machine, capture=False), Agent(bench.machine)
    seconds, pause = bench.options.minutes * 60, 1 / (STEPS_A_SECOND * bench.options.scale)
    samples: list[Sample] = []
    try:
        (agent.workspace / "ca.pem").write_text(internet.ca)
        agent.start("")
        churn, steps, began = Churn(agent), 0, time.monotonic()
        for step in cycle(churn.turn):
            due = time.monotonic() + pause
            step()
            steps += 1
            # Always at the same point of a turn, so that samples compare.
            elapsed = (time.monotonic() - began) / seconds
            if step == churn.turn[-1] and elapsed * SAMPLES >= len(samples) + 1:
                samples.append(take_sample(agent, 1))
                print(f"{elapsed:4.0%}", *(f"{n:.0f}" for n in samples[-1].values()), flush=True)
                internet.forget()
                if elapsed >= 1 and len(samples) >= 3:
                    break
            time.sleep(max(due - time.monotonic(), 0))
        churn.detach()
        bench.rows += judge(samples, take_sample(agent, 2))
        starts, kills = (len(agent.events(kind)) for kind in ("start", "kill"))
        bench.remark("churn", f"{steps} steps: {starts} sandboxes, {kills} kills in the log")
    finally:
        agent.cli("kill", "--all")
        agent.stop()
