# SPDX-License-Identifier: Apache-2.0
"""What the agent's processes and BPF objects take, idle and for each sandbox."""

import math
from collections import defaultdict

from bench.footprint import Footprint, wait_until_quiet
from bench.trial import Bench, Row
from rig.agent import Agent
from rig.internet.client import Internet
from rig.machine import wait_for

SANDBOXES = 10
IDLE_MIB = 30
EACH_KIB = 256
POLICY = "egress: {allow: [{name: files.example.com}]}"
FETCH_AND_STAY = "curl -fsS --cacert ca.pem https://files.example.com/hello && exec sleep infinity"


def parts(agent: Agent, sandboxes: int, spares: int = 2) -> dict[str, float]:
    """In KiB, by the name of a process or a map."""
    wait_until_quiet(agent, sandboxes, spares)
    ours = Footprint.take(agent)
    sizes: dict[str, float] = defaultdict(float)
    for process in ours.processes:
        sizes[process.name] += process.kibibytes
    for each in ours.maps:
        sizes[f"map {each.name}"] += each.kibibytes
    sizes["BPF programs"] = sum(ours.program_kibibytes)
    return sizes


def largest(sizes: dict[str, float]) -> str:
    names = sorted(sizes, key=lambda name: -sizes[name])
    return ", ".join(f"{name} {sizes[name]:.0f}" for name in names[:7])


def measure(bench: Bench) -> None:
    internet = Internet(bench.machine, capture=False)
    agent, added = Agent(bench.machine), math.ceil(SANDBOXES * bench.options.scale)

    def detach(count: int) -> None:
        internet.forget()
        for _ in range(count):
            agent.run(POLICY, "sh", "-c", FETCH_AND_STAY, options=["--detach"]).check()
        wait_for(lambda: len(internet.seen().requests) == count, "each sandbox's request")

    (agent.workspace / "ca.pem").write_text(internet.ca)
    try:
        agent.start("")
        agent.run(POLICY, "true").check()
        idle = parts(agent, 0)
        detach(1)  # what the first one brings into memory, the others share
        few = parts(agent, 1)
        detach(added)
        each = {name: (size - few[name]) / added for name, size in parts(agent, 1 + added).items()}
        agent.cli("kill", "--all").check()
        agent.configure("spare_slots: 32")
        agent.cli("agent", "reload").check()
        bloated = parts(agent, 0, 32)
    finally:
        agent.cli("kill", "--all")
        agent.stop()

    bench.rows += [
        Row("the agent's memory, idle", "MiB", [sum(idle.values()) / 1024], at_most=IDLE_MIB),
        Row("more for each sandbox", "KiB", [sum(each.values())], at_most=EACH_KIB),
        Row(
            "control: idle with 32 spare slots",
            "MiB",
            [sum(bloated.values()) / 1024],
            at_most=IDLE_MIB,
            control=True,
        ),
    ]
    bench.remark("idle, KiB", largest(idle))
    bench.remark("each sandbox, KiB", largest(each))
